package rehearse

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/proa-project/proa/internal/api"
	"github.com/proa-project/proa/internal/client"
	"github.com/proa-project/proa/internal/kinds"
	"github.com/proa-project/proa/internal/nearest"
	"github.com/proa-project/proa/internal/object"
	"github.com/proa-project/proa/internal/rehearse/origin"
	"github.com/proa-project/proa/internal/rehearse/scenario"
	"github.com/proa-project/proa/internal/rehearse/standin"
)

// waves orders documents so that nothing comes before what it needs, whatever their files' order.
func waves(documents []origin.Document) (all [3][]origin.Document) {
	for _, d := range documents {
		switch kind := builtin(d.GroupVersionKind()); {
		case isOccasionalHook(d):
		case kind == kinds.Namespace || kind == kinds.CustomResourceDefinition:
			all[0] = append(all[0], d)
		case kind == kinds.Pod || kind == kinds.Job || kind == kinds.CronJob || slices.Contains(workloadKinds(), kind):
			all[2] = append(all[2], d)
		default:
			all[1] = append(all[1], d)
		}
	}
	return all
}

// isOccasionalHook picks out what `helm template` prints and no install or upgrade would make.
func isOccasionalHook(d origin.Document) bool {
	hook := d.Annotations["helm.sh/hook"]
	return hook != "" && !strings.Contains(hook, "-install") && !strings.Contains(hook, "-upgrade")
}

func builtin(name schema.GroupVersionKind) *kinds.Kind {
	if i := slices.IndexFunc(kinds.Builtin, func(kind *kinds.Kind) bool { return kind.GroupVersionKind() == name }); i >= 0 {
		return kinds.Builtin[i]
	}
	return nil
}

func (r *run) keyOf(d origin.Document, kind *kinds.Kind) object.Key {
	if kind.Namespaced {
		return object.Key{Namespace: cmp.Or(d.Namespace, r.Namespace), Name: d.Name}
	}
	return object.Key{Name: d.Name}
}

// apply takes a document through the API. At the start, its namespace is made if need be.
func (r *run) apply(d origin.Document, atStart bool) (err error) {
	defer func() {
		if err != nil {
			err = d.Blame(err)
		}
	}()
	kind := r.cluster.API.Catalog().Named(d.GroupVersionKind())
	if kind == nil {
		return r.passOver(d)
	}
	request := api.Request{
		Verb: api.Patch, Kind: kind, Key: r.keyOf(d, kind), PatchType: types.ApplyYAMLPatchType, Patch: d.JSON, Force: true,
		User: admin(), Manager: origin.Manager, FieldValidation: metav1.FieldValidationStrict,
	}
	lack, skip := "", false
	if request.Patch, lack, skip = origin.Confine(d, kind); lack != "" {
		r.notSimulated.Insert(lack)
	}
	request.DryRun = skip // so that its mistakes still show
	if namespace := request.Key.Namespace; atStart && namespace != "" && r.admin.Get(kinds.Namespace.Resource(), object.Key{Name: namespace}) == nil {
		if err := cmp.Or(r.write(client.Create(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: namespace}})), r.clock.Settle()); err != nil {
			return err
		}
	}
	if found := r.admin.Get(kind.Collection(), request.Key); standin.IsBlank(found) {
		err = r.write(client.Delete(found))
	} else if found != nil {
		request.Manager = applierOf(found)
	}
	result := r.cluster.API.Write(r.ctx, request)[0]
	for _, warning := range result.Warnings {
		r.notes.Insert(fmt.Sprintf("%s %s: %s", d.Kind, d.Name, warning))
	}
	if result.Err == nil && slices.Contains(workloadKinds(), kind) && shapeOf(result.Object).wanted > scenario.MostReplicas {
		return fmt.Errorf("a workload may have at most %d replicas", scenario.MostReplicas)
	}
	return cmp.Or(err, result.Err)
}

// applierOf returns whoever has applied most of an object, so that a field which a manifest drops goes.
func applierOf(obj object.Object) string {
	manager, most := origin.Manager, 0
	for _, entry := range obj.GetManagedFields() {
		if entry.Operation == metav1.ManagedFieldsOperationApply && entry.Subresource == "" && entry.FieldsV1 != nil && entry.FieldsV1.Size() > most {
			manager, most = entry.Manager, entry.FieldsV1.Size()
		}
	}
	return manager
}

// passOver lets a document be whose group is unknown here, as most charts have one. Any other is a mistake.
func (r *run) passOver(d origin.Document) error {
	wanted := d.GroupVersionKind()
	var inGroup, groups []string
	for _, kind := range r.cluster.API.Catalog().Served {
		switch groups = append(groups, kind.Group); {
		case kind.Kind == wanted.Kind && (kind.Group == wanted.Group || kind.Custom == nil && (!strings.Contains(wanted.Group, ".") || slices.Contains(nearest.Matches(wanted.Group, groups), kind.Group))):
			return fmt.Errorf("the apiVersion %s has no such kind: did you mean %s?", d.APIVersion, kind.GroupVersionKind().GroupVersion())
		case kind.Group == wanted.Group:
			inGroup = append(inGroup, kind.Kind)
		}
	}
	if len(inGroup) > 0 || !strings.Contains(wanted.Group, ".") {
		return fmt.Errorf("the apiVersion %s has no such kind%s", d.APIVersion, nearest.Hint(wanted.Kind, inGroup))
	}
	r.lacks("Nothing defines the kind %s, so its objects are left out.", wanted.GroupKind())
	return nil
}

// imagesIn returns those of the containers in a document, wherever its kind keeps them.
func imagesIn(d origin.Document) (images []string) {
	var walk func(name string, value any)
	walk = func(name string, value any) {
		switch value := value.(type) {
		case map[string]any:
			if image, has := value["image"].(string); has && (name == "containers" || name == "initContainers") {
				images = append(images, image)
			}
			for key, inner := range value {
				walk(key, inner)
			}
		case []any:
			for _, item := range value {
				walk(name, item)
			}
		}
	}
	var whole any
	_ = json.Unmarshal(d.JSON, &whole) // it has been parsed
	walk("", whole)
	return images
}
