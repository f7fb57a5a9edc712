package origin

import (
	"encoding/json"
	"fmt"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	registrationv1 "k8s.io/kube-aggregator/pkg/apis/apiregistration/v1"

	"github.com/proa-project/proa/internal/kinds"
	"github.com/proa-project/proa/internal/object"
)

// callsOut reports whether an object would have the API call another program, and then says
// what a rehearsal lacks for leaving it out, if anything.
func callsOut(obj object.Object) (lack string, calls bool) {
	switch obj := obj.(type) {
	case *admissionv1.MutatingWebhookConfiguration:
		return fmt.Sprintf("The mutating webhooks of %s are not called.", obj.Name), true
	case *admissionv1.ValidatingWebhookConfiguration:
		return fmt.Sprintf("The validating webhooks of %s are not called.", obj.Name), true
	case *registrationv1.APIService:
		if obj.Spec.Service != nil && obj.Spec.Group != "metrics.k8s.io" {
			lack = fmt.Sprintf("The API %s/%s is not served.", obj.Spec.Group, obj.Spec.Version)
		}
		return lack, true
	}
	return "", false
}

// Confine is callsOut for a document. It returns the JSON to apply, in which a definition has
// lost its conversion webhook.
func Confine(d Document, kind *kinds.Kind) (confined []byte, lack string, calls bool) {
	switch kind {
	case kinds.CustomResourceDefinition:
		var fields map[string]any
		_ = utiljson.Unmarshal(d.JSON, &fields) // it has been parsed
		unstructured.RemoveNestedField(fields, "spec", "conversion")
		confined, _ = json.Marshal(fields)
		return confined, "", false
	case kinds.MutatingWebhookConfiguration, kinds.ValidatingWebhookConfiguration, kinds.APIService:
		obj := kind.New()
		_ = json.Unmarshal(d.JSON, obj) // the API tells of a mistake
		lack, calls = callsOut(obj)
	}
	return d.JSON, lack, calls
}
