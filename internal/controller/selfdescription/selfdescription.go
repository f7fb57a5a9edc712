// Package selfdescription keeps the objects in which the API describes itself, and
// the others that even a bare API has.
package selfdescription

import (
	"maps"
	"net/netip"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/proa-project/proa/internal/auth"
	"github.com/proa-project/proa/internal/client"
	"github.com/proa-project/proa/internal/kinds"
	"github.com/proa-project/proa/internal/loop"
	"github.com/proa-project/proa/internal/object"
)

// Facts are what the objects tell.
type Facts struct {
	// ClientCA and FrontProxyCA are in PEM.
	ClientCA, FrontProxyCA []byte
	ServiceRanges          []netip.Prefix
	// Controllers and Scheduler say whether those run.
	Controllers, Scheduler bool
}

// Component returns the controller.
func Component(facts Facts) loop.Component {
	return func(env *loop.Env) {
		keepAuthentication(env, facts)
		keepServiceRanges(env, facts.ServiceRanges)
		keepStatus(env, "controller-manager", facts.Controllers)
		keepStatus(env, "etcd-0", true)
		keepStatus(env, "scheduler", facts.Scheduler)
		keepLocalServices(env)
		for _, class := range kinds.SystemPriorityClasses() {
			keep(env, class, func(*schedulingv1.PriorityClass) loop.Plan { return loop.Plan{} }) // its value cannot change
		}
	}
}

// keep makes an object if it is missing, and has mend say what to do about one that is there.
func keep[T interface {
	comparable
	object.Object
}](env *loop.Env, fresh T, mend func(found T) loop.Plan) {
	var missing T
	queue := loop.NewQueue(env, func(key object.Key) loop.Plan {
		if found := client.Get[T](env, key); found != missing {
			return mend(found)
		}
		return loop.Do(loop.Write(client.Create(fresh)))
	})
	key := object.KeyOf(fresh)
	loop.Watch(env, client.Scope{Namespace: key.Namespace, Name: key.Name}, func(_, _ T) { queue.Add(key) })
	queue.Add(key)
}

// keepAuthentication publishes what aggregated servers need in order to know their callers.
func keepAuthentication(env *loop.Env, facts Facts) {
	list := func(item string) string { return "[" + strconv.Quote(item) + "]" }
	want := &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceSystem, Name: "extension-apiserver-authentication"},
		Data: map[string]string{
			"client-ca-file":                     string(facts.ClientCA),
			"requestheader-client-ca-file":       string(facts.FrontProxyCA),
			"requestheader-allowed-names":        list(auth.ProxyName),
			"requestheader-username-headers":     list(auth.UserHeader),
			"requestheader-uid-headers":          list(auth.UIDHeader),
			"requestheader-group-headers":        list(auth.GroupHeader),
			"requestheader-extra-headers-prefix": list(auth.ExtraHeaderPrefix),
		},
	}
	keep(env, want, func(found *corev1.ConfigMap) loop.Plan {
		if maps.Equal(found.Data, want.Data) {
			return loop.Plan{}
		}
		mended := object.Shallow(found)
		mended.Data = want.Data
		return loop.Do(loop.Write(client.Update(mended)))
	})
}

func keepServiceRanges(env *loop.Env, ranges []netip.Prefix) {
	want := &networkingv1.ServiceCIDR{ObjectMeta: metav1.ObjectMeta{Name: "kubernetes"}}
	for _, r := range ranges {
		want.Spec.CIDRs = append(want.Spec.CIDRs, r.String())
	}
	keep(env, want, func(found *networkingv1.ServiceCIDR) loop.Plan {
		if len(found.Spec.CIDRs) == 1 && len(ranges) == 2 && found.Spec.CIDRs[0] == want.Spec.CIDRs[0] {
			widened := object.Shallow(found)
			widened.Spec = want.Spec
			return loop.Do(loop.Write(client.Update(widened)))
		}
		if len(found.Status.Conditions) > 0 {
			return loop.Plan{}
		}
		ready := object.Shallow(found)
		ready.Status.Conditions = []metav1.Condition{{
			Type: networkingv1.ServiceCIDRConditionReady, Status: metav1.ConditionTrue, Reason: "Ready",
			Message: "Kubernetes default Service CIDR is ready", LastTransitionTime: metav1.NewTime(env.Now()),
		}}
		return loop.Do(loop.Write(client.UpdateStatus(ready)))
	})
}

// keepStatus needs no probe: a part that is enabled runs in this process, for as long as the API does.
func keepStatus(env *loop.Env, name string, enabled bool) {
	condition := corev1.ComponentCondition{Type: corev1.ComponentHealthy, Status: corev1.ConditionTrue, Message: "ok"}
	if !enabled {
		condition = corev1.ComponentCondition{Type: corev1.ComponentHealthy, Status: corev1.ConditionFalse, Message: "disabled"}
	}
	want := &corev1.ComponentStatus{ObjectMeta: metav1.ObjectMeta{Name: name}, Conditions: []corev1.ComponentCondition{condition}}
	keep(env, want, func(found *corev1.ComponentStatus) loop.Plan {
		if slices.Equal(found.Conditions, want.Conditions) {
			return loop.Plan{}
		}
		return loop.Do(loop.Write(client.Update(want)))
	})
}
