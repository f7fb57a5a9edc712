package placement

import (
	"iter"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
)

// Demand is what one Pod claims besides room: volumes and devices. It is good for one decision.
// Such a Pod is judged on every node, since no two nodes need fare alike.
type Demand interface {
	// Obstacle says what keeps the Pod off all nodes, or is empty. Check may find one.
	Obstacle() string
	// Check returns what speaks against a node.
	Check(node *corev1.Node, placed Placed) []Rejection
	// Preference says how well a node suits the Pod's lists of devices.
	Preference(node *corev1.Node) int64
	// Key is equal for demands of which none can be met if one cannot.
	Key() string
}

// Placed tells where Pods are, as far as a trial supposes.
type Placed interface {
	On(node string) iter.Seq[*corev1.Pod]
	Anywhere(pod types.UID) bool
}

// supposition is the Placed of a trial.
type supposition struct {
	cluster *Cluster
	// moved has +1 for a nominee that is supposed to have come, and -1 for a Pod supposed gone.
	moved map[*resident]int64
}

func (s *supposition) present(r *resident) bool { return one(!r.nominee)+s.moved[r] > 0 }

func (s *supposition) On(node string) iter.Seq[*corev1.Pod] {
	return func(yield func(*corev1.Pod) bool) {
		n := s.cluster.byName[node]
		for _, residents := range [][]*resident{n.residents, n.nominees} {
			for _, r := range residents {
				if s.present(r) && !yield(r.pod) {
					return
				}
			}
		}
	}
}

func (s *supposition) Anywhere(pod types.UID) bool {
	r := s.cluster.residents[pod]
	return r != nil && s.present(r)
}

func (c *Cluster) questionFor(pod *corev1.Pod, demand Demand) *question {
	q := c.questionOf(pod, c.needsOf(pod))
	if demand != nil {
		q.demand, q.supposed = demand, &supposition{c, map[*resident]int64{}}
	}
	return q
}

func filterDemand(t *trial, n *node) {
	if t.demand != nil {
		t.rejections = append(t.rejections, t.demand.Check(n.object, t.supposed)...)
	}
}

func (q *question) obstacle() string {
	if q.demand == nil {
		return ""
	}
	return q.demand.Obstacle()
}

// obstructed is the decision on a Pod whose demand has an obstacle.
func (c *Cluster) obstructed(wait *Wait) Decision {
	wait.volumes, wait.devices = true, true
	futile := tally{notHelpful: len(c.nodes)}.sentence(len(c.nodes))
	return Decision{Diagnosis: tally{}.sentence(len(c.nodes), wait.question.obstacle()) + " preemption: " + futile, Wait: wait}
}
