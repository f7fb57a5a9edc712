package explain

import (
	"fmt"

	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"

	"github.com/proa-project/proa/internal/inspect"
	"github.com/proa-project/proa/internal/object"
)

func (q *inquiry) ingress(in *networkingv1.Ingress) (problems []Problem) {
	check := func(backend *networkingv1.IngressBackend, place string) {
		if backend == nil || backend.Service == nil {
			return
		}
		port := intstr.FromInt32(backend.Service.Port.Number)
		if name := backend.Service.Port.Name; name != "" {
			port = intstr.FromString(name)
		}
		problems = append(problems, q.backendAt(in, object.Key{Namespace: in.Namespace, Name: backend.Service.Name}, port, place+"/service/name", func(number int32) Command {
			return replace(in, place+"/service/port", tree{"number": number})
		})...)
	}
	check(in.Spec.DefaultBackend, "/spec/defaultBackend")
	for i, rule := range in.Spec.Rules {
		for j, path := range ptr.Deref(rule.HTTP, networkingv1.HTTPIngressRuleValue{}).Paths {
			check(&path.Backend, fmt.Sprintf("/spec/rules/%d/http/paths/%d/backend", i, j))
		}
	}
	for _, tls := range in.Spec.TLS {
		if key := (object.Key{Namespace: in.Namespace, Name: tls.SecretName}); key.Name != "" && q.longSince(lastChange(in)) && q.lacks(inspect.Secrets, key) {
			problems = append(problems, Problem{
				Cause: MissingConfiguration, Chain: absent("", "Secret", key), Summary: fmt.Sprintf("The Secret %s, with its certificate, does not exist.", key.Name),
				Fixes: []Fix{fix("Create it.", createNamed("secret tls", key, "--cert=<CERTIFICATE>", "--key=<KEY>")...)},
			})
		}
	}
	if len(in.Status.LoadBalancer.Ingress) == 0 {
		problems = append(problems, q.unclaimed(in)...)
	}
	return via(in, "does not serve all", problems)
}

// unclaimed is for an Ingress without an address, which some controllers never give.
func (q *inquiry) unclaimed(in *networkingv1.Ingress) []Problem {
	classes, key := networkingv1.Resource("ingressclasses"), object.Key{Name: ptr.Deref(in.Spec.IngressClassName, "")}
	problem := Problem{Cause: MissingClass, Summary: "The Ingress names no class, none is the default, and no controller has given it an address."}
	switch {
	case key.Name != "" && q.lacks(classes, key):
		problem.Chain, problem.Summary = absent(networkingv1.GroupName, "IngressClass", key), fmt.Sprintf("The IngressClass %s does not exist, and no controller has given the Ingress an address.", key.Name)
	case key.Name != "" || in.Annotations["kubernetes.io/ingress.class"] != "" || !q.longSince(lastChange(in)):
		q.note("No controller has given %v an address.", refTo(in))
		return nil
	}
	for _, name := range q.names(classes, "") {
		problem.Fixes = append(problem.Fixes, fix("Use the class "+name+".", patch(in, name, "spec", "ingressClassName")))
	}
	problem.Fixes = append(problem.Fixes, fix("Install an ingress controller for it."))
	return []Problem{problem}
}
