package router

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/proa-project/proa/internal/client"
	"github.com/proa-project/proa/internal/loop"
	"github.com/proa-project/proa/internal/network/router/ingress"
	"github.com/proa-project/proa/internal/network/router/refs"
	"github.com/proa-project/proa/internal/object"
)

var ingressFront = task{Resource: services, Key: object.Key{Namespace: metav1.NamespaceSystem, Name: Name}}

func (r *router) watchIngresses() {
	r.reads.watch(ingresses)
	r.reads.watch(ingressClasses)
	r.queue.Add(task{Resource: ingressClasses})
	// The Service may be left from an Ingress that went while the router was away.
	scope := client.Scope{Namespace: ingressFront.Key.Namespace, Name: ingressFront.Key.Name}
	loop.Watch(r.env, scope, func(_, _ *corev1.Service) { r.queue.Add(ingressFront) })
}

func mendIngressClass(view *view) loop.Plan {
	switch class := ingress.MendClass(view); {
	case class == nil:
		return loop.Plan{}
	case class.UID == "":
		return loop.Do(loop.Write(client.Create(class)))
	default:
		return loop.Do(loop.Write(client.Update(class)))
	}
}

func (r *router) serveIngresses(view *view, resolver refs.Resolver) loop.Plan {
	decision := ingress.Decide(resolver)
	o := r.serve(view, front{key: ingressFront.Key, ports: decision.Ports})
	if o.failure != nil {
		for _, in := range decision.Served {
			decision.Warnings = append(decision.Warnings, refs.Warning{Object: in, Reason: "NotServed", Message: o.failure.Error()})
		}
	}
	r.warn(view, decision.Warnings)
	return o.plan
}

// addressIngress keeps the router's address in the status of its Ingresses, and takes it out
// of one that has gone over to another class.
func addressIngress(view *view) loop.Plan {
	in, _ := view.subject().(*networkingv1.Ingress)
	if in == nil {
		return loop.Plan{}
	}
	var points []networkingv1.IngressLoadBalancerIngress
	var service *corev1.Service
	if ingress.Ours(ingress.ClassOf(view, in)) {
		if service = refs.Get[*corev1.Service](view, ingressFront.Key); service != nil && !(front{}).made(service) {
			service = nil
		}
	} else if !slices.ContainsFunc(in.ManagedFields, func(entry metav1.ManagedFieldsEntry) bool { return entry.Manager == Name }) {
		return loop.Plan{}
	}
	for _, point := range ptr.Deref(service, corev1.Service{}).Status.LoadBalancer.Ingress {
		points = append(points, networkingv1.IngressLoadBalancerIngress{IP: point.IP, Hostname: point.Hostname})
	}
	if object.Equal(points, in.Status.LoadBalancer.Ingress) {
		return loop.Plan{}
	}
	in = object.Shallow(in)
	in.Status.LoadBalancer.Ingress = points
	plan := loop.Do(loop.Write(client.UpdateStatus(in)))
	if len(points) > 0 {
		return plan.Then(loop.Record(loop.Normal(in, "Served", "Served at %s", strings.Join(addressesOf(service), ", "))))
	}
	return plan
}
