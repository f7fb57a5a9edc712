package placement

import "slices"

// Wait is what stands between a Pod and every node.
type Wait struct {
	cluster  *Cluster
	question *question
	preempts bool
	// These say which kinds of filter rejected some node, before or after supposed evictions.
	room, spread, affinity, volumes, devices bool
	// held says that other Pods have the volumes, or all the places for them.
	held bool
}

func (w *Wait) note(rejections []Rejection) {
	for _, r := range rejections {
		w.room = w.room || r.Filter == NodePorts || r.Filter == NodeResourcesFit
		w.spread = w.spread || r.Filter == PodTopologySpread
		w.affinity = w.affinity || r.Filter == InterPodAffinity
		w.held = w.held || r.Filter == VolumeRestrictions || r.Filter == NodeVolumeLimits
		w.volumes = w.volumes || r.Filter == NodeVolumeLimits || r.Filter == VolumeBinding
		w.devices = w.devices || r.Filter == DynamicResources
	}
}

// Key is equal for Pods of which none fits if one does not, nominations aside.
func (w *Wait) Key() string {
	k := key{}.flag(w.preempts).text(w.question.shapeKey).text(w.question.filtersKey)
	if demand := w.question.demand; demand != nil {
		k = k.text(demand.Key())
	}
	return string(k)
}

// ForVolumes reports whether a change to the cluster's storage could help.
func (w *Wait) ForVolumes() bool { return w.volumes }

// ForDevices reports whether a change to the cluster's devices could help.
func (w *Wait) ForDevices() bool { return w.devices }

// Node names the only node on which a change can help, or is empty.
func (w *Wait) Node() string {
	if q := w.question; q.pinned && len(q.names) == 1 && q.demand == nil && !w.spread && !w.affinity {
		return q.names[0]
	}
	return ""
}

// Relational reports whether affinity between Pods is in the way, on which namespaces' labels bear.
func (w *Wait) Relational() bool { return w.affinity }

// HelpedBy reports whether a change, which the Cluster has just returned, is worth another try.
func (w *Wait) HelpedBy(change Change) bool {
	q, c, left := w.question, w.cluster, change.sign < 0
	if change.nominee && (!left || change.priority < q.priority) {
		return false
	}
	if w.held && change.frees { // a Pod holds its volumes even after its node has gone
		return true
	}
	if change.node.object == nil {
		return false
	}
	if w.room && change.frees {
		t := &trial{question: q, survey: &survey{}}
		if len(t.run(change.node, fixedFilters)) == 0 {
			rejections := t.judge(change.node, []filter{filterHostPorts, filterResources}) // its demand is out of date
			// The going of a Pod that could have been evicted makes no room that preemption lacked.
			if len(rejections) == 0 ||
				w.preempts && !hopeless(rejections) && change.priority >= q.priority && len(change.node.below(q.priority)) > 0 {
				return true
			}
		}
	}
	if w.spread && slices.ContainsFunc(q.spread, func(con constraint) bool { return con.hard && con.counts(q.pod.Namespace, change.resident) }) {
		return true
	}
	if !w.affinity {
		return false
	}
	own := func(t *term) bool {
		return (t.bond == attracts || t.bond == repels && left) && c.matches(t, change.pod)
	}
	theirs := func(t *term) bool { return t.bond == repels && c.matches(t, q.pod) }
	return slices.ContainsFunc(q.terms, own) || left && slices.ContainsFunc(change.terms, theirs)
}
