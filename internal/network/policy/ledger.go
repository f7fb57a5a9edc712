package policy

import (
	"net/netip"
	"slices"
)

// ledger knows what the kernel holds, and gathers the differences to it in a Change.
type ledger struct {
	// candidates returns at least the endpoints in a selection.
	candidates func(selection) []Endpoint

	protected map[netip.Addr]protection
	// uses counts, by name, the references to each chain.
	uses map[string]int
	sets map[string]*heldSet

	change Change
	// released waits for the end of the change, in which another Pod may yet want the same chains.
	released []*chain
}

type heldSet struct {
	*set
	uses    int
	members map[netip.Addr][]element
}

// newLedger starts with a change that replaces everything.
func newLedger(dns netip.AddrPort, candidates func(selection) []Endpoint) *ledger {
	return &ledger{
		candidates: candidates, change: Change{whole: true, dns: dns},
		protected: map[netip.Addr]protection{}, uses: map[string]int{}, sets: map[string]*heldSet{},
	}
}

// place puts an address in the sets that select its Pod, and takes it out of the others.
func (l *ledger) place(e Endpoint) {
	for _, held := range l.sets {
		l.placeIn(held, e)
	}
}

func (l *ledger) placeIn(held *heldSet, e Endpoint) {
	elements := held.elementsOf(e)
	l.replace(held.members[e.Address], elements)
	if elements == nil {
		delete(held.members, e.Address)
	} else {
		held.members[e.Address] = elements
	}
}

// protect replaces an address's protection. The zero value removes it.
func (l *ledger) protect(address netip.Addr, p protection) {
	old := l.protected[address]
	for _, c := range p.chains {
		l.retain(c)
	}
	l.released = append(l.released, old.chains...)
	l.replace(old.elements, p.elements)
	if p.elements == nil {
		delete(l.protected, address)
	} else {
		l.protected[address] = p
	}
}

func (l *ledger) replace(old, elements []element) {
	for _, e := range old {
		if !slices.Contains(elements, e) {
			l.change.removed = append(l.change.removed, e)
		}
	}
	for _, e := range elements {
		if !slices.Contains(old, e) {
			l.change.added = append(l.change.added, e)
		}
	}
}

func (l *ledger) retain(c *chain) {
	if l.uses[c.name]++; l.uses[c.name] > 1 {
		return
	}
	for _, r := range c.rules {
		if r.next != nil {
			l.retain(r.next)
		}
		if r.set != nil {
			l.hold(r.set).uses++
		}
	}
	l.change.newChains = append(l.change.newChains, c)
}

func (l *ledger) hold(s *set) *heldSet {
	if held := l.sets[s.name]; held != nil {
		return held
	}
	held := &heldSet{set: s, members: map[netip.Addr][]element{}}
	l.sets[s.name], l.change.newSets = held, append(l.change.newSets, s)
	if s.shape != addressRanges {
		for _, e := range l.candidates(s.pods) {
			if held.members[e.Address] == nil {
				l.placeIn(held, e)
			}
		}
	}
	return held
}

func (l *ledger) release(c *chain) {
	if l.uses[c.name]--; l.uses[c.name] > 0 {
		return
	}
	delete(l.uses, c.name)
	l.change.oldChains = append(l.change.oldChains, c)
	for _, r := range c.rules {
		if r.next != nil {
			l.release(r.next)
		}
		if r.set == nil {
			continue
		}
		if l.sets[r.set.name].uses--; l.sets[r.set.name].uses == 0 {
			delete(l.sets, r.set.name)
			l.change.oldSets = append(l.change.oldSets, r.set)
		}
	}
}

// finish returns the change, and starts the next. Within one, all calls of place must come
// before those of protect, and each may be given an address only once.
func (l *ledger) finish() *Change {
	for _, c := range l.released {
		l.release(c)
	}
	change := l.change
	l.change, l.released = Change{}, nil
	return &change
}
