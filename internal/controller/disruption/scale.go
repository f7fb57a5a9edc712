package disruption

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/proa-project/proa/internal/client"
	"github.com/proa-project/proa/internal/kinds"
	"github.com/proa-project/proa/internal/loop"
	"github.com/proa-project/proa/internal/object"
)

var (
	errNotSynced = errors.New("the controllers are still being read")
	errNoOwner   = errors.New("found no controllers")
)

// scales reads the sizes that controllers want. It watches a kind only once a budget needs it.
type scales struct {
	env     *loop.Env
	wake    func(budget object.Key)
	watches map[object.Resource]kindWatch
	// readers holds the budgets that depend on each controller, and waiting those that need a watch to sync.
	readers map[types.UID][]object.Key
	waiting []object.Key
}

type kindWatch struct {
	*loop.Subscription
	kind *kinds.Kind
}

// total adds up the sizes of the controllers of a budget's Pods, each once.
func (s *scales) total(budget object.Key, t *tally) (total int, err error) {
	counted := map[types.UID]bool{}
	for _, ref := range slices.SortedFunc(maps.Keys(t.controllers), func(a, b reference) int { return cmp.Compare(a.uid, b.uid) }) {
		if ref == (reference{}) {
			continue
		}
		kind, owner, err := s.topOf(budget, t, ref)
		if errors.Is(err, errNoOwner) {
			return 0, fmt.Errorf("%w for pod %q", err, firstPodOf(t, ref))
		} else if err != nil {
			return 0, err
		}
		if !counted[owner.GetUID()] {
			spec, _ := kind.Scale(owner)
			counted[owner.GetUID()], total = true, total+int(spec.Replicas)
		}
	}
	return total, nil
}

// topOf is find, but takes a Deployment in place of its ReplicaSet.
func (s *scales) topOf(budget object.Key, t *tally, ref reference) (*kinds.Kind, object.Object, error) {
	kind, owner, err := s.find(budget, t, ref)
	if err == nil && kind == kinds.ReplicaSet && controllerOf(owner).kind == kinds.Deployment.Kind {
		if kind, owner, err := s.find(budget, t, controllerOf(owner)); err == nil || errors.Is(err, errNotSynced) {
			return kind, owner, err
		}
	}
	return kind, owner, err
}

func firstPodOf(t *tally, ref reference) (first string) {
	for name, pod := range t.members {
		if pod.controller == ref && (first == "" || name < first) {
			first = name
		}
	}
	return first
}

func (s *scales) find(budget object.Key, t *tally, ref reference) (*kinds.Kind, object.Object, error) {
	kind, err := client.KindNamed(s.env, ref.apiVersion, ref.kind)
	if err != nil {
		return nil, nil, fmt.Errorf("no matches for kind %q in version %q", ref.kind, ref.apiVersion)
	}
	key := object.Key{Name: ref.name}
	if kind.Scale == nil {
		return nil, nil, fmt.Errorf("%s does not implement the scale subresource", kind.Resource())
	}
	if !s.watch(kind).Synced() {
		s.waiting = append(s.waiting, budget)
		return nil, nil, errNotSynced
	}
	if !slices.Contains(s.readers[ref.uid], budget) {
		s.readers[ref.uid], t.scaledBy = append(s.readers[ref.uid], budget), append(t.scaledBy, ref.uid)
	}
	if kind.Namespaced {
		key.Namespace = budget.Namespace
	}
	owner := s.env.Get(kind.Resource(), key)
	if owner == nil || owner.GetUID() != ref.uid {
		return nil, nil, errNoOwner
	}
	if kind.Custom != nil {
		return kind, owner, kind.Custom.CheckScale(owner)
	}
	return kind, owner, nil
}

// watch starts afresh when a definition has changed, since its collection may be a new one.
func (s *scales) watch(kind *kinds.Kind) *loop.Subscription {
	w, watched := s.watches[kind.Resource()]
	if w.kind == kind {
		return w.Subscription
	} else if watched {
		w.Cancel()
	}
	sub := s.env.Watch(kind.Resource(), client.Scope{}, func(old, obj object.Object) {
		if old == nil || obj == nil || old.GetGeneration() != obj.GetGeneration() || controllerOf(old) != controllerOf(obj) {
			for _, budget := range s.readers[loop.Latest(old, obj).GetUID()] {
				s.wake(budget)
			}
		}
	})
	sub.OnSynced(func() {
		for _, budget := range s.waiting {
			s.wake(budget)
		}
		s.waiting = nil
	})
	s.watches[kind.Resource()] = kindWatch{sub, kind}
	return sub
}

// forget ends what a budget depended on.
func (s *scales) forget(budget object.Key, t *tally) {
	for _, uid := range t.scaledBy {
		if s.readers[uid] = slices.DeleteFunc(s.readers[uid], func(key object.Key) bool { return key == budget }); len(s.readers[uid]) == 0 {
			delete(s.readers, uid)
		}
	}
	t.scaledBy = t.scaledBy[:0]
}

func (s *scales) stopWatching() {
	for _, w := range s.watches {
		w.Cancel()
	}
	clear(s.watches)
}
