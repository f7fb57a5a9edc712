package attachdetach

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/proa-project/proa/internal/client"
	"github.com/proa-project/proa/internal/controller/podstate"
	"github.com/proa-project/proa/internal/loop"
	"github.com/proa-project/proa/internal/object"
	"github.com/proa-project/proa/internal/storage"
)

const (
	// unmountPatience is how long a node that is not Ready has to let go of a volume.
	unmountPatience = 6 * time.Minute
	attachPatience  = 2 * time.Minute
)

// need is a volume that some of a node's Pods use.
type need struct {
	storage.Disk
	pods []*corev1.Pod
}

func (n *need) uniqueName() corev1.UniqueVolumeName {
	return storage.UniqueName(n.Spec.CSI.Driver, n.Spec.CSI.VolumeHandle)
}

// decision is the working out of one node's plan.
type decision struct {
	*controller
	*memory
	name string
	// node is nil if it does not exist.
	node *corev1.Node

	attached           []corev1.AttachedVolume
	creates, deletions []loop.Step
	stillUnwanted      map[string]time.Time
	stillNews          loop.News[[2]string]
	wake               loop.Plan
}

func (c *controller) decide(name string) loop.Plan {
	d := &decision{
		controller: c, memory: c.memoryOf(name), name: name, node: client.Get[*corev1.Node](c.env, object.Key{Name: name}),
		stillUnwanted: map[string]time.Time{}, stillNews: loop.News[[2]string]{},
	}
	delete(c.blocked, name)
	needs, used := d.needs()
	attachments := client.List[*storagev1.VolumeAttachment](c.env, object.Where(object.ByNode, name))
	for _, attachment := range attachments {
		if n := needs[attachment.Name]; n != nil {
			d.await(n, attachment)
		} else if attachment.DeletionTimestamp == nil {
			d.detach(attachment)
		}
		delete(needs, attachment.Name)
	}
	for _, attachment := range slices.Sorted(maps.Keys(needs)) {
		d.attach(needs[attachment], attachment)
	}
	if d.unwanted, d.news = d.stillUnwanted, d.stillNews; !used && len(attachments) == 0 {
		delete(c.nodes, name)
	}

	plan := d.wake.Then(d.creates...)
	slices.SortFunc(d.attached, func(a, b corev1.AttachedVolume) int { return cmp.Compare(a.Name, b.Name) })
	if d.node != nil && !slices.Equal(d.attached, d.node.Status.VolumesAttached) {
		reported := object.Shallow(d.node)
		reported.Status.VolumesAttached = d.attached
		plan = plan.Then(loop.Write(client.UpdateStatus(reported)))
	}
	return plan.Then(d.deletions...)
}

// needs returns them by the names of their attachments, and whether any CSI volume is in use.
func (d *decision) needs() (needs map[string]*need, used bool) {
	needs = map[string]*need{}
	for _, pod := range client.List[*corev1.Pod](d.env, client.Scope{Node: d.name}.Query()) {
		if podstate.Finished(pod) {
			continue
		}
		for _, disk := range storage.DisksOf(d.env, pod) {
			source := disk.Spec.CSI
			if used = true; d.node == nil || !storage.NeedsAttaching(client.Get[*storagev1.CSIDriver](d.env, object.Key{Name: source.Driver})) {
				continue
			}
			name := storage.AttachmentName(source.Driver, source.VolumeHandle, d.name)
			if needs[name] == nil {
				needs[name] = &need{Disk: disk}
			}
			needs[name].pods = append(needs[name].pods, pod)
		}
	}
	return needs, used
}

// tell says something to each Pod that needs a volume, unless it is what that Pod last heard.
func (d *decision) tell(n *need, attachment string, event loop.Event) {
	for _, pod := range n.pods {
		key := [2]string{attachment, string(pod.UID)}
		d.stillNews[key], event.Object = d.news[key], pod
		if d.stillNews.Is(key, event) {
			d.env.Record(event)
		}
	}
}

func (d *decision) await(n *need, attachment *storagev1.VolumeAttachment) {
	fail := func(cause string) {
		d.tell(n, attachment.Name, loop.Warning(nil, "FailedAttachVolume", "AttachVolume.Attach failed for volume %q : %s", n.Name, cause))
	}
	switch due := attachment.CreationTimestamp.Add(attachPatience); {
	case attachment.DeletionTimestamp != nil:
		fail("volume attachment is being deleted")
	case attachment.Status.Attached:
		listed := corev1.AttachedVolume{Name: n.uniqueName()}
		if d.attached = append(d.attached, listed); !slices.Contains(d.node.Status.VolumesAttached, listed) {
			d.tell(n, attachment.Name, loop.Normal(nil, "SuccessfulAttachVolume", "AttachVolume.Attach succeeded for volume %q ", n.Name))
		}
	case attachment.Status.AttachError != nil:
		fail(attachment.Status.AttachError.Message)
	case d.env.Now().Before(due):
		d.wake = d.wake.WakeBy(due)
	default:
		fail(fmt.Sprintf("timed out waiting for external-attacher of %s CSI driver to attach volume %s", n.Spec.CSI.Driver, n.Spec.CSI.VolumeHandle))
	}
}

func (d *decision) attach(n *need, name string) {
	unique := n.uniqueName()
	if !storage.ForManyNodes(n.Spec.AccessModes) && len(n.Spec.AccessModes) > 0 {
		if others := storage.Attachments(d.env, n.Spec.CSI); len(others) > 0 {
			d.blocked[d.name] = true
			d.tell(n, name, loop.Warning(nil, "FailedAttachVolume", "Multi-Attach error for volume %q %s", n.Name, d.holders(n, others[0].Spec.NodeName)))
			return
		}
		if d.attaching[unique] {
			d.blocked[d.name] = true
			return
		}
	}
	attachment := &storagev1.VolumeAttachment{
		ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: storagev1.VolumeAttachmentSpec{Attacher: n.Spec.CSI.Driver, NodeName: d.name},
	}
	if n.Inline {
		attachment.Spec.Source.InlineVolumeSpec = &n.Spec
	} else {
		attachment.Spec.Source.PersistentVolumeName = new(n.Name)
	}
	d.attaching[unique] = true
	d.creates = append(d.creates, loop.Write(client.Create(attachment)).Done(func(client.Result) {
		delete(d.attaching, unique)
		d.unblock()
	}))
}

// holders says who has a volume on another node. It names no Pod of another namespace.
func (d *decision) holders(n *need, node string) string {
	var names []string
	if !n.Inline {
		for _, pod := range client.List[*corev1.Pod](d.env, storage.Users(storage.ClaimKey(n.PersistentVolume))) {
			if pod.Spec.NodeName == node && !podstate.Finished(pod) {
				names = append(names, pod.Name)
			}
		}
	}
	if len(names) == 0 {
		return "Volume is already exclusively attached to one node and can't be attached to another"
	}
	return "Volume is already used by pod(s) " + strings.Join(names, ", ")
}

// detach waits for the node to let go, or to be given up on.
func (d *decision) detach(attachment *storagev1.VolumeAttachment) {
	now, inUse := d.env.Now(), d.lastInUse
	if d.node != nil {
		inUse = d.node.Status.VolumesInUse
	}
	since := cmp.Or(d.unwanted[attachment.Name], now)
	d.stillUnwanted[attachment.Name] = since
	// The PersistentVolume may be gone, so the handle is taken from the node's own list.
	held := slices.IndexFunc(inUse, func(unique corev1.UniqueVolumeName) bool {
		handle, is := strings.CutPrefix(string(unique), string(storage.UniqueName(attachment.Spec.Attacher, "")))
		return is && storage.AttachmentName(attachment.Spec.Attacher, handle, d.name) == attachment.Name
	})
	due := since.Add(unmountPatience)
	if held < 0 || outOfService(d.node) || !ready(d.node) && !now.Before(due) {
		d.deletions = append(d.deletions, loop.Write(client.Delete(attachment)))
		return
	}
	if attachment.Status.Attached {
		d.attached = append(d.attached, corev1.AttachedVolume{Name: inUse[held]})
	}
	if now.Before(due) {
		d.wake = d.wake.WakeBy(due)
	}
}

func outOfService(node *corev1.Node) bool {
	return node != nil && slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool { return t.Key == corev1.TaintNodeOutOfService })
}

func ready(node *corev1.Node) bool { return node != nil && podstate.NodeReady(node) }
