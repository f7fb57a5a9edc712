package dynamic

import (
	"fmt"
	"testing"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/proa-project/proa/internal/admission"
	"github.com/proa-project/proa/internal/kinds"
	"github.com/proa-project/proa/internal/object"
)

// configured has webhook configurations, and panics if asked for anything else.
type configured struct {
	admission.Cluster
	webhooks []object.Object
}

func (c configured) List(collection object.Resource, _ object.Query) []object.Object {
	if collection == kinds.ValidatingWebhookConfiguration.Resource() {
		return c.webhooks
	}
	return nil
}

func BenchmarkAWriteThatMatchesNothing(b *testing.B) {
	for _, count := range []int{0, 100} {
		b.Run(fmt.Sprint(count, " webhooks"), func(b *testing.B) {
			var cluster configured
			for range count {
				c := &admissionv1.ValidatingWebhookConfiguration{Webhooks: []admissionv1.ValidatingWebhook{{Rules: []admissionv1.RuleWithOperations{{
					Operations: []admissionv1.OperationType{"*"},
					Rule:       admissionv1.Rule{APIGroups: []string{"*"}, APIVersions: []string{"*"}, Resources: []string{"pods"}},
				}}}}}
				kinds.ValidatingWebhookConfiguration.Default(c)
				cluster.webhooks = append(cluster.webhooks, c)
			}
			request := &admission.Request{
				Operation: admission.Create, Kind: kinds.ConfigMap, Resource: kinds.ConfigMap.Resource(), Object: &corev1.ConfigMap{}, Cluster: cluster,
			}
			r, ctx := &chained{registry: &registry{}, mutating: switches{true, true}, validating: switches{true, true}}, b.Context()
			b.ReportAllocs()
			for b.Loop() {
				if r.mutate(ctx, request) != nil || r.validate(ctx, request) != nil {
					b.Fatal("refused")
				}
			}
		})
	}
}
