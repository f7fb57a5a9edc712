// Package crd establishes CustomResourceDefinitions whose names are free, and empties those
// that are deleted.
package crd

import (
	"reflect"
	"slices"
	"time"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/proa-project/proa/internal/client"
	"github.com/proa-project/proa/internal/loop"
	"github.com/proa-project/proa/internal/object"
)

type (
	definition = apiextensionsv1.CustomResourceDefinition
	condition  = apiextensionsv1.CustomResourceDefinitionCondition
)

// Run is the controller as a component.
func Run(env *loop.Env) {
	// Names are unique within a group, so a group is decided as a whole.
	members := map[string]sets.Set[string]{}
	groups := loop.NewQueue(env, func(group string) loop.Plan {
		var all []*definition
		for _, name := range sets.List(members[group]) {
			if d := client.Get[*definition](env, object.Key{Name: name}); d != nil {
				all = append(all, d)
			}
		}
		return establish(all, env.Now())
	})
	cleaner := newCleaner(env)
	loop.Watch(env, client.Scope{}, func(old, d *definition) {
		latest := loop.Latest(old, d)
		group := latest.Spec.Group
		switch {
		case d == nil:
			if members[group].Delete(latest.Name).Len() == 0 {
				delete(members, group)
			}
		case members[group] == nil:
			members[group] = sets.New(d.Name)
		default:
			members[group].Insert(d.Name)
		}
		groups.Add(group)
		cleaner.notice(latest)
	})
}

// establish brings up to date the status of a group's definitions, each in one write. Of
// two that want the same free name, the older gets it.
func establish(group []*definition, now time.Time) loop.Plan {
	slices.SortStableFunc(group, func(a, b *definition) int { return a.CreationTimestamp.Compare(b.CreationTimestamp.Time) })
	taken := holders{}
	for _, d := range group {
		taken.add(d.Name, d.Status.AcceptedNames)
	}
	var steps []loop.Step
	for _, d := range group {
		if d.DeletionTimestamp != nil {
			continue
		}
		names, accepted := taken.grant(d)
		taken.add(d.Name, names)
		conditions := []condition{accepted, established(d, accepted)}
		if approved, needed := approval(d); needed {
			conditions = append(conditions, approved)
		}
		updated := withConditions(d, now, conditions...)
		if updated.Status.AcceptedNames = names; !reflect.DeepEqual(updated.Status, d.Status) {
			steps = append(steps, loop.Write(client.UpdateStatus(updated)))
		}
	}
	return loop.Do(steps...)
}

// withConditions returns a shallow copy of d.
func withConditions(d *definition, now time.Time, conditions ...condition) *definition {
	d = object.Shallow(d)
	all := slices.Clone(d.Status.Conditions)
	for _, c := range conditions {
		c.LastTransitionTime = metav1.NewTime(now)
		i := slices.IndexFunc(all, func(other condition) bool { return other.Type == c.Type })
		if i < 0 {
			all = append(all, c)
			continue
		}
		if all[i].Status == c.Status {
			c.LastTransitionTime = all[i].LastTransitionTime
		}
		all[i] = c
	}
	d.Status.Conditions = all
	return d
}
