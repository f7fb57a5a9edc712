package crd

import (
	"reflect"
	"slices"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"

	"github.com/proa-project/proa/internal/client"
	"github.com/proa-project/proa/internal/kinds"
	"github.com/proa-project/proa/internal/loop"
	"github.com/proa-project/proa/internal/object"
)

const finalizer = apiextensionsv1.CustomResourceCleanupFinalizer

// cleaner deletes the objects of each deleted definition, and then lets it go.
type cleaner struct {
	env    *loop.Env
	queue  *loop.Queue[string]
	sweeps map[string]*sweep
}

// sweep counts a definition's objects as they change, so that waiting for the last costs no listing.
type sweep struct {
	watch            *loop.Subscription
	total, undeleted int
	// failure is the last refusal of a delete.
	failure error
}

func newCleaner(env *loop.Env) *cleaner {
	c := &cleaner{env: env, sweeps: map[string]*sweep{}}
	c.queue = loop.NewQueue(env, c.decide)
	return c
}

func (c *cleaner) notice(d *definition) {
	if awaitsUs(d) || c.sweeps[d.Name] != nil {
		c.queue.Add(d.Name)
	}
}

func awaitsUs(d *definition) bool {
	return d != nil && d.DeletionTimestamp != nil && slices.Contains(d.Finalizers, finalizer)
}

func (c *cleaner) decide(name string) loop.Plan {
	d, s := client.Get[*definition](c.env, object.Key{Name: name}), c.sweeps[name]
	if !awaitsUs(d) {
		if s != nil {
			s.watch.Cancel()
			delete(c.sweeps, name)
		}
		return loop.Plan{}
	}
	resource := object.Resource{Group: d.Spec.Group, Resource: d.Spec.Names.Plural}
	known := c.env.Kinds()
	switch i := slices.IndexFunc(known, func(kind *kinds.Kind) bool { return kind.Resource() == resource }); {
	case i < 0:
		return c.release(d, "NeverEstablished", "resource was never established")
	case known[i].Custom == nil:
		return c.release(d, "OverlappingBuiltInResource", "instances overlap with built-in resources in storage")
	case s == nil:
		c.startSweep(name, resource)
		return loop.Plan{}
	case !s.watch.Synced():
		return loop.Plan{}
	case s.total == 0:
		return c.release(d, "InstanceDeletionCompleted", "removed all instances")
	}
	progress := condition{Type: apiextensionsv1.Terminating, Status: yes, Reason: "InstanceDeletionInProgress", Message: "CustomResource deletion is in progress"}
	if s.undeleted > 0 && s.failure != nil {
		progress.Reason, progress.Message = "InstanceDeletionFailed", "could not issue all deletes: "+s.failure.Error()
	}
	return loop.Do(append(c.report(d, progress), c.deletes(resource, s)...)...)
}

func (c *cleaner) startSweep(name string, resource object.Resource) {
	s, wake := &sweep{}, func() { c.queue.Add(name) }
	c.sweeps[name] = s
	s.watch = c.env.Watch(resource, client.Scope{}, func(old, obj object.Object) {
		s.count(old, -1)
		s.count(obj, +1)
		wake()
	})
	s.watch.OnSynced(wake)
}

func (s *sweep) count(obj object.Object, change int) {
	if obj == nil {
		return
	}
	if s.total += change; obj.GetDeletionTimestamp() == nil {
		s.undeleted += change
	}
}

func (c *cleaner) deletes(resource object.Resource, s *sweep) (steps []loop.Step) {
	if s.undeleted == 0 {
		return nil
	}
	done := func(result client.Result) {
		if result.Err != nil {
			s.failure = result.Err
		}
	}
	for _, obj := range c.env.List(resource, object.Query{}) {
		if obj.GetDeletionTimestamp() == nil {
			steps = append(steps, loop.Write(client.Delete(obj)).Done(done))
		}
	}
	return steps
}

// report returns the write that sets a condition, unless it is set.
func (c *cleaner) report(d *definition, terminating condition) []loop.Step {
	updated := withConditions(d, c.env.Now(), terminating)
	if reflect.DeepEqual(updated.Status, d.Status) {
		return nil
	}
	return []loop.Step{loop.Write(client.UpdateStatus(updated))}
}

// release says why nothing is left to delete, and once that is stored removes the finalizer.
func (c *cleaner) release(d *definition, reason, message string) loop.Plan {
	if steps := c.report(d, condition{Type: apiextensionsv1.Terminating, Status: no, Reason: reason, Message: message}); steps != nil {
		return loop.Do(steps...)
	}
	d = object.Shallow(d)
	d.Finalizers = slices.DeleteFunc(slices.Clone(d.Finalizers), func(f string) bool { return f == finalizer })
	return loop.Do(loop.Write(client.Update(d)))
}
