// Package namespace empties each Terminating namespace, and then lets it go.
package namespace

import (
	"reflect"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	registrationv1 "k8s.io/kube-aggregator/pkg/apis/apiregistration/v1"

	"github.com/proa-project/proa/internal/client"
	"github.com/proa-project/proa/internal/loop"
	"github.com/proa-project/proa/internal/object"
)

var pods = corev1.Resource("pods")

type controller struct {
	env    *loop.Env
	queue  *loop.Queue[string]
	sweeps map[string]*sweep
}

// sweep follows the contents of one Terminating namespace. It counts them as they change,
// so that waiting for the last to go costs no listing.
type sweep struct {
	collections []*collection
	finalizers  map[string]int
	// failure is the last refusal of a delete.
	failure error
	// apis follows the APIServices, since one that is away may hold some of the contents.
	apis *loop.Subscription
}

type collection struct {
	resource         object.Resource
	watch            *loop.Subscription
	total, undeleted int
}

// Run is the controller as a component.
func Run(env *loop.Env) {
	c := &controller{env: env, sweeps: map[string]*sweep{}}
	c.queue = loop.NewQueue(env, c.decide)
	loop.Watch(env, client.Scope{}, func(old, ns *corev1.Namespace) {
		if name := loop.Latest(old, ns).Name; awaitsUs(ns) || c.sweeps[name] != nil {
			c.queue.Add(name)
		}
	})
}

func awaitsUs(ns *corev1.Namespace) bool {
	return ns != nil && ns.DeletionTimestamp != nil && slices.Contains(ns.Spec.Finalizers, corev1.FinalizerKubernetes)
}

func (c *controller) startSweep(namespace string) {
	s := &sweep{finalizers: map[string]int{}}
	c.sweeps[namespace] = s
	wake := func() { c.queue.Add(namespace) }
	s.apis = loop.Watch(c.env, client.Scope{}, func(_, _ *registrationv1.APIService) { wake() })
	s.apis.OnSynced(wake)
	for _, kind := range c.env.Kinds() {
		if !kind.Namespaced {
			continue
		}
		each := &collection{resource: kind.Resource()}
		each.watch = c.env.Watch(each.resource, client.Scope{Namespace: namespace}, func(old, obj object.Object) {
			s.count(each, old, -1)
			s.count(each, obj, +1)
			wake()
		})
		each.watch.OnSynced(wake)
		s.collections = append(s.collections, each)
	}
}

func (s *sweep) count(in *collection, obj object.Object, change int) {
	if obj == nil {
		return
	}
	if in.total += change; obj.GetDeletionTimestamp() == nil {
		in.undeleted += change
	}
	for _, finalizer := range obj.GetFinalizers() {
		s.finalizers[finalizer] += change
	}
}

func (c *controller) endSweep(namespace string) {
	if s := c.sweeps[namespace]; s != nil {
		for _, each := range s.collections {
			each.watch.Cancel()
		}
		s.apis.Cancel()
		delete(c.sweeps, namespace)
	}
}

func (c *controller) decide(name string) loop.Plan {
	ns, s := client.Get[*corev1.Namespace](c.env, object.Key{Name: name}), c.sweeps[name]
	switch {
	case !awaitsUs(ns):
		c.endSweep(name)
		return loop.Plan{}
	case s == nil:
		c.startSweep(name)
		return loop.Plan{}
	case !s.apis.Synced() || slices.ContainsFunc(s.collections, func(each *collection) bool { return !each.watch.Synced() }):
		return loop.Plan{}
	}

	steps := c.deletes(name, s)
	if len(steps) == 0 {
		s.failure = nil
	} else if s.failure == nil {
		return loop.Do(steps...)
	}
	left, silent := s.remaining(), c.silentAPIs()
	updated := object.Shallow(ns)
	updated.Status.Conditions = conditions(ns.Status.Conditions, left, s.finalizers, silent, s.failure, c.env.Now())
	if !reflect.DeepEqual(updated.Status, ns.Status) {
		return loop.Do(append(steps, loop.Write(client.UpdateStatus(updated)))...)
	}
	if len(left)+len(silent) > 0 {
		return loop.Do(steps...)
	}
	updated.Spec.Finalizers = slices.DeleteFunc(slices.Clone(ns.Spec.Finalizers), func(f corev1.FinalizerName) bool { return f == corev1.FinalizerKubernetes })
	return loop.Do(loop.Write(client.UpdateSubresource(updated, "finalize")))
}

// silentAPIs returns the aggregated group versions whose servers do not answer.
func (c *controller) silentAPIs() (versions []string) {
	for _, service := range client.List[*registrationv1.APIService](c.env, object.Query{}) {
		if service.Spec.Service != nil && slices.ContainsFunc(service.Status.Conditions, func(state registrationv1.APIServiceCondition) bool {
			return state.Type == registrationv1.Available && state.Status == registrationv1.ConditionFalse
		}) {
			versions = append(versions, service.Spec.Group+"/"+service.Spec.Version)
		}
	}
	return versions
}

// deletes waits for the Pods to go before it touches the rest, so that none outlives the
// policies and configuration that it runs under.
func (c *controller) deletes(namespace string, s *sweep) (steps []loop.Step) {
	podsRemain := s.remaining()[pods.Resource+"."] > 0
	background := metav1.DeleteOptions{PropagationPolicy: new(metav1.DeletePropagationBackground)}
	done := func(result client.Result) {
		if result.Err != nil && s.failure == nil {
			s.failure = result.Err
			c.queue.Add(namespace)
		}
	}
	for _, each := range s.collections {
		if each.undeleted == 0 || podsRemain && each.resource != pods {
			continue
		}
		for _, obj := range c.env.List(each.resource, object.Query{Namespace: namespace}) {
			if obj.GetDeletionTimestamp() == nil {
				steps = append(steps, loop.Write(client.DeleteWith(obj, background)).Done(done))
			}
		}
	}
	return steps
}

// remaining counts objects by "resource.group".
func (s *sweep) remaining() map[string]int {
	counts := map[string]int{}
	for _, each := range s.collections {
		if each.total > 0 {
			counts[each.resource.Resource+"."+each.resource.Group] = each.total
		}
	}
	return counts
}
