// Package attachdetach keeps a VolumeAttachment for each CSI volume that a node's Pods use, and
// tells the node which are done.
//
// A node lists a volume as in use before it mounts it, and mounts only what is listed as
// attached. Both lists are in the Node, so its version settles a race between the two.
package attachdetach

import (
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"

	"github.com/proa-project/proa/internal/client"
	"github.com/proa-project/proa/internal/controller/podstate"
	"github.com/proa-project/proa/internal/loop"
	"github.com/proa-project/proa/internal/object"
	"github.com/proa-project/proa/internal/storage"
)

type controller struct {
	env *loop.Env
	// queue is by node.
	queue *loop.Queue[string]
	nodes map[string]*memory
	// attaching holds the volumes for which an attachment is being made.
	attaching map[corev1.UniqueVolumeName]bool
	// blocked holds the nodes that wait for a volume which another has.
	blocked map[string]bool
}

// memory is what is known of a node beyond the API. Losing it makes a wait longer, or repeats an event.
type memory struct {
	// unwanted says since when no Pod has needed each attachment.
	unwanted map[string]time.Time
	// lastInUse is what a deleted Node last reported.
	lastInUse []corev1.UniqueVolumeName
	// news is by attachment and Pod.
	news loop.News[[2]string]
}

// Run is the controller as a component.
func Run(env *loop.Env) {
	env.SetEventSource(corev1.EventSource{Component: "attachdetach-controller"})
	c := &controller{env: env, nodes: map[string]*memory{}, attaching: map[corev1.UniqueVolumeName]bool{}, blocked: map[string]bool{}}
	c.queue = loop.NewQueue(env, c.decide)
	everywhere := client.Scope{}
	loop.Watch(env, everywhere, func(old, pod *corev1.Pod) {
		if old != nil && pod != nil && old.UID == pod.UID && old.Spec.NodeName == pod.Spec.NodeName && podstate.Finished(old) == podstate.Finished(pod) {
			return
		}
		c.follow(old)
		c.follow(pod)
	})
	loop.Watch(env, everywhere, func(old, node *corev1.Node) {
		latest := loop.Latest(old, node)
		if c.nodes[latest.Name] != nil || len(latest.Status.VolumesAttached) > 0 {
			if c.queue.Add(latest.Name); node == nil {
				c.memoryOf(old.Name).lastInUse = old.Status.VolumesInUse
			}
		}
	})
	loop.Watch(env, everywhere, func(old, claim *corev1.PersistentVolumeClaim) {
		c.followUsers(object.KeyOf(loop.Latest(old, claim)))
	})
	loop.Watch(env, everywhere, func(old, volume *corev1.PersistentVolume) {
		if latest := loop.Latest(old, volume); latest.Spec.ClaimRef != nil {
			c.followUsers(storage.ClaimKey(latest))
		}
	})
	loop.Watch(env, everywhere, func(old, attachment *storagev1.VolumeAttachment) {
		if c.queue.Add(loop.Latest(old, attachment).Spec.NodeName); attachment == nil {
			c.unblock()
		}
	})
	loop.Watch(env, everywhere, func(_, _ *storagev1.CSIDriver) {
		for _, name := range slices.Sorted(maps.Keys(c.nodes)) {
			c.queue.Add(name)
		}
	})
}

func (c *controller) follow(pod *corev1.Pod) {
	if pod == nil || pod.Spec.NodeName == "" {
		return
	}
	for i := range pod.Spec.Volumes {
		if storage.Lasts(&pod.Spec.Volumes[i]) {
			c.queue.Add(pod.Spec.NodeName)
		}
	}
}

func (c *controller) followUsers(claim object.Key) {
	for _, pod := range client.List[*corev1.Pod](c.env, storage.Users(claim)) {
		c.follow(pod)
	}
}

func (c *controller) unblock() {
	for _, name := range slices.Sorted(maps.Keys(c.blocked)) {
		c.queue.Add(name)
	}
}

func (c *controller) memoryOf(node string) *memory {
	if c.nodes[node] == nil {
		c.nodes[node] = &memory{}
	}
	return c.nodes[node]
}
