package kinds

import (
	"encoding/json"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/proa-project/proa/internal/kinds/check"
)

// ControllerRevision is one past state of a workload.
var ControllerRevision = define(Info{
	Group: "apps", Version: "v1", Kind: "ControllerRevision", Plural: "controllerrevisions", Namespaced: true,
}, Rules[*appsv1.ControllerRevision]{
	ValidateCreate: func(r *appsv1.ControllerRevision) field.ErrorList {
		errs := check.Errors{List: validateControllerRevision(r)}
		if at := field.NewPath("data"); r.Data.Raw == nil {
			errs.Required(at, "data is mandatory")
		} else if data := map[string]any(nil); json.Unmarshal(r.Data.Raw, &data) != nil || data == nil {
			errs.Required(at, "data must be a valid JSON object")
		}
		return errs.List
	},
	ValidateUpdate: revalidate(validateControllerRevision, func(errs *check.Errors, r, old *appsv1.ControllerRevision) {
		if !check.SameJSON(r.Data.Raw, old.Data.Raw) {
			errs.Invalid(field.NewPath("data"), r.Data, apivalidation.FieldImmutableErrorMsg)
		}
	}),
	Columns: columns{nameColumn, column("Controller", "The workload whose state it is."), column("Revision", "Its place in the history."), ageColumn},
	Row: func(r *appsv1.ControllerRevision, now time.Time) metav1.TableRow {
		controller := none
		if owner := metav1.GetControllerOfNoCopy(r); owner != nil {
			controller = strings.ToLower(schema.FromAPIVersionAndKind(owner.APIVersion, owner.Kind).GroupKind().String()) + "/" + owner.Name
		}
		return row(r.Name, controller, r.Revision, age(r.CreationTimestamp, now))
	},
})

func validateControllerRevision(r *appsv1.ControllerRevision) field.ErrorList {
	errs := checkCoreMeta(&r.ObjectMeta, namespaced, apivalidation.NameIsDNSSubdomain)
	check.NotNegative(&errs, field.NewPath("revision"), r.Revision)
	return errs.List
}
