package store

import (
	"sync"

	"k8s.io/apimachinery/pkg/types"

	"github.com/proa-project/proa/internal/object"
)

// rememberedOwners is several times as many as a controller works for at once.
const rememberedOwners = 1024

// siblings remembers a recent object of each owner, as the likeliest twin of the next.
type siblings struct {
	mu sync.Mutex
	// Owners are forgotten a generation at a time.
	recent, older map[types.UID]object.Object
}

func (s *siblings) remember(obj object.Object) {
	owners := obj.GetOwnerReferences()
	if len(owners) == 0 {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.recent == nil || len(s.recent) == rememberedOwners {
		s.recent, s.older = map[types.UID]object.Object{}, s.recent
	}
	s.recent[owners[0].UID] = obj
}

func (s *siblings) of(obj object.Object) object.Object {
	owners := obj.GetOwnerReferences()
	if len(owners) == 0 {
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if sibling, found := s.recent[owners[0].UID]; found {
		return sibling
	}
	return s.older[owners[0].UID]
}

// forget lets go of an object that is deleted.
func (s *siblings) forget(gone *Record) {
	if gone == nil || gone.obj == nil || len(gone.obj.GetOwnerReferences()) == 0 {
		return
	}
	owner := gone.obj.GetOwnerReferences()[0].UID
	s.mu.Lock()
	defer s.mu.Unlock()
	if delete(s.older, owner); s.recent[owner] == gone.obj {
		delete(s.recent, owner)
	}
}
