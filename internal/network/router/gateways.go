package router

import (
	"fmt"
	"hash/crc32"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/proa-project/proa/internal/client"
	"github.com/proa-project/proa/internal/kinds"
	"github.com/proa-project/proa/internal/loop"
	"github.com/proa-project/proa/internal/network/router/gateway"
	"github.com/proa-project/proa/internal/network/router/refs"
	"github.com/proa-project/proa/internal/object"
)

var ownClass = task{Resource: gateway.Classes, Key: object.Key{Name: refs.Class}}

// watchDefinitions watches each resource of Gateway API while the cluster has it.
func (r *router) watchDefinitions() {
	for _, resource := range []object.Resource{gateway.Classes, gateway.Gateways, gateway.HTTPRoutes, gateway.GRPCRoutes, gateway.Grants} {
		r.env.Watch(kinds.CustomResourceDefinition.Resource(), client.Scope{Name: resource.String()}, func(_, _ object.Object) {
			if client.KindOf(r.env, resource) == nil {
				r.reads.unwatch(resource)
				clear(r.decoded)
				return
			}
			if r.reads.watch(resource); resource == gateway.Classes {
				r.queue.Add(ownClass)
			}
		})
	}
}

// judgeClass also makes the router's own class, unless its definition is on its way out.
func (r *router) judgeClass(view *view, world gateway.World) loop.Plan {
	if class := view.subject(); class != nil {
		return loop.Do(r.report(view, class, world.Class(class))...)
	}
	r.warn(view, nil)
	kind, definition := client.KindOf(r.env, gateway.Classes), r.env.Get(kinds.CustomResourceDefinition.Resource(), object.Key{Name: gateway.Classes.String()})
	if view.task != ownClass || kind == nil || definition == nil || definition.GetDeletionTimestamp() != nil {
		return loop.Plan{}
	}
	class := &object.Custom{
		ObjectMeta: metav1.ObjectMeta{Name: refs.Class}, Resource: gateway.Classes,
		Content: map[string]any{"spec": map[string]any{"controllerName": refs.Controller, "description": "Proa's built-in router"}},
	}
	class.SetGroupVersionKind(kind.GroupVersionKind())
	return loop.Do(loop.Write(client.Create(class)))
}

func (r *router) judgeRoute(view *view, world gateway.World) loop.Plan {
	route := view.subject()
	if route == nil {
		r.warn(view, nil)
		return loop.Plan{}
	}
	return loop.Do(r.report(view, route, world.Route(route))...)
}

func (r *router) serveGateway(view *view, world gateway.World) loop.Plan {
	key := view.task.Key
	f := front{
		key:   object.Key{Namespace: key.Namespace, Name: serviceName(key.Name)},
		owner: &metav1.OwnerReference{Kind: "Gateway", Name: key.Name, Controller: new(true)},
	}
	g := view.subject()
	if g == nil {
		r.warn(view, nil)
		return r.serve(view, f).plan
	}
	decision := world.Gateway(g)
	f.owner.APIVersion, f.owner.UID = g.GetObjectKind().GroupVersionKind().GroupVersion().String(), g.GetUID()
	// Deletion in the foreground waits for the Service to go.
	if !slices.Contains(g.GetFinalizers(), metav1.FinalizerDeleteDependents) || g.GetDeletionTimestamp() == nil {
		f.ports, f.address, f.labels, f.annotations = decision.Ports, decision.Address, decision.Labels, decision.Annotations
	}
	o := r.serve(view, f)
	if !o.known {
		return o.plan
	}
	report := decision.Report(gateway.Reach{Service: f.key.String(), Addresses: o.addresses, Failure: o.failure})
	if service := refs.Get[*corev1.Service](view, f.key); !decision.Ours() && service != nil && f.made(service) && service.DeletionTimestamp == nil {
		// It has gone over to another class. Only the Service tells that its status is the router's.
		report.Status = &struct{}{}
		return loop.Plan{Stages: append(loop.Do(r.report(view, g, report)...).Stages, o.plan.Stages...)}
	}
	return o.tell(r.report(view, g, report)...)
}

// serviceName is NAME-proa, unless that cannot be the name of a Service.
func serviceName(gateway string) string {
	name := gateway + "-" + refs.Class
	if len(validation.IsDNS1035Label(name)) == 0 {
		return name
	}
	const kept = 40
	return fmt.Sprintf("%s-%s-%08x", refs.Class, strings.ReplaceAll(gateway[:min(len(gateway), kept)], ".", "-"), crc32.ChecksumIEEE([]byte(gateway)))
}

// report records the warnings about a custom object, and returns the write of its status.
func (r *router) report(view *view, obj object.Object, report gateway.Report) []loop.Step {
	if r.warn(view, report.Warnings); report.Status == nil {
		return nil
	}
	status, err := runtime.DefaultUnstructuredConverter.ToUnstructured(report.Status)
	if err != nil {
		panic(err) // a status always encodes
	}
	custom := object.Shallow(obj.(*object.Custom))
	custom.Content = map[string]any{}
	maps.Copy(custom.Content, obj.(*object.Custom).Content)
	custom.Content["status"] = status
	return []loop.Step{loop.Write(client.UpdateStatus(custom))}
}
