package nodelifecycle

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// When many nodes fail together the fault is likelier the network's than theirs, and moving
// their Pods would only add to it. These are upstream's numbers.
const (
	usualInterval    = 10 * time.Second
	cautiousInterval = 100 * time.Second
	// survey lets nodes that fail together all be counted before the first is judged.
	survey             = 100 * time.Millisecond
	largeZone          = 50
	disruptedPercent   = 55
	excludedFromHealth = "node.kubernetes.io/exclude-disruption"
)

type zone struct {
	ready, unready int
	// turns holds when each waiting node may be tainted, and last the latest turn given out.
	turns map[string]time.Time
	last  time.Time
}

// interval returns how far apart the zone's nodes may be emptied, or 0 if none may be.
func (z *zone) interval() time.Duration {
	switch size := z.ready + z.unready; {
	case z.down(), z.unready <= 2 || 100*z.unready < disruptedPercent*size:
		return usualInterval
	case size > largeZone:
		return cautiousInterval
	}
	return 0
}

func (z *zone) down() bool { return z.ready == 0 && z.unready > 0 }

// turnOf gives a node its place in line, if the line moves at all.
func (z *zone) turnOf(node string, now time.Time) (turn time.Time, comes bool) {
	if z.interval() == 0 {
		return turn, false
	}
	if turn, comes = z.turns[node]; !comes {
		if turn = z.last.Add(z.interval()); turn.Before(now.Add(survey)) {
			turn = now.Add(survey)
		}
		z.turns[node], z.last = turn, turn
	}
	return turn, true
}

// forget takes a node out of the line. If its turn was yet to come, those behind it move up,
// and are returned in order.
func (z *zone) forget(node string, now time.Time) (movedUp []string) {
	given := z.turns[node]
	if delete(z.turns, node); !given.After(now) {
		return nil
	}
	for other, turn := range z.turns {
		if turn.After(given) {
			z.turns[other], movedUp = turn.Add(-z.interval()), append(movedUp, other)
		}
	}
	z.last = z.last.Add(-z.interval())
	slices.Sort(movedUp)
	return movedUp
}

// restart voids the turns that have not come.
func (z *zone) restart(now time.Time) {
	clear(z.turns)
	if z.last.After(now) {
		z.last = now
	}
}

type zones struct {
	byName map[string]*zone
	// ready and unready count the nodes of all zones.
	ready, unready int
}

func (zs *zones) of(node *corev1.Node) *zone {
	name := cmp.Or(node.Labels[corev1.LabelFailureDomainBetaRegion], node.Labels[corev1.LabelTopologyRegion]) + "/" +
		cmp.Or(node.Labels[corev1.LabelFailureDomainBetaZone], node.Labels[corev1.LabelTopologyZone])
	if zs.byName[name] == nil {
		zs.byName[name] = &zone{turns: map[string]time.Time{}}
	}
	return zs.byName[name]
}

// allDown suggests that it is the control plane that is cut off, and then no Pod is evicted.
func (zs *zones) allDown() bool { return zs.ready == 0 && zs.unready > 0 }

// count takes in a change of a Node, and reports whether that alters the pace of eviction.
func (zs *zones) count(old, node *corev1.Node, now time.Time) (altered bool) {
	wasDown, paces := zs.allDown(), map[*zone]time.Duration{}
	for i, side := range []*corev1.Node{old, node} {
		if side == nil {
			continue
		}
		z, change := zs.of(side), 2*i-1
		if _, noted := paces[z]; !noted {
			paces[z] = z.interval()
		}
		if _, excluded := side.Labels[excludedFromHealth]; excluded {
			continue
		}
		if readiness(side).Status == corev1.ConditionTrue {
			z.ready, zs.ready = z.ready+change, zs.ready+change
		} else {
			z.unready, zs.unready = z.unready+change, zs.unready+change
		}
	}
	for z, pace := range paces {
		if pace != z.interval() {
			z.restart(now)
			altered = true
		}
	}
	return altered || wasDown != zs.allDown()
}
