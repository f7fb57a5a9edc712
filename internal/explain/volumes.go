package explain

import (
	"cmp"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/proa-project/proa/internal/client"
	"github.com/proa-project/proa/internal/nearest"
	"github.com/proa-project/proa/internal/object"
	"github.com/proa-project/proa/internal/storage"
)

var volumeClaims = corev1.Resource("persistentvolumeclaims")

// claimsOf returns those of a Pod's claims that exist.
func (q *inquiry) claimsOf(pod *corev1.Pod) (all []*corev1.PersistentVolumeClaim) {
	for i := range pod.Spec.Volumes {
		if name := storage.ClaimName(pod, &pod.Spec.Volumes[i]); name != "" {
			if claim := client.Get[*corev1.PersistentVolumeClaim](q, object.Key{Namespace: pod.Namespace, Name: name}); claim != nil {
				all = append(all, claim)
			}
		}
	}
	return all
}

// volumeClaimsOf returns the problems that a Pod's claims have whatever the node.
func (q *inquiry) volumeClaimsOf(pod *corev1.Pod) (problems []Problem) {
	for _, volume := range pod.Spec.Volumes {
		if source := volume.PersistentVolumeClaim; source != nil && q.lacks(volumeClaims, object.Key{Namespace: pod.Namespace, Name: source.ClaimName}) {
			problems = append(problems, q.missingClaim(pod, object.Key{Namespace: pod.Namespace, Name: source.ClaimName}))
		}
	}
	for _, claim := range q.claimsOf(pod) {
		problems = append(problems, q.claimed(claim)...)
	}
	return problems
}

// claimed is explain, unless the claim is being explained already by way of its Pods.
func (q *inquiry) claimed(claim *corev1.PersistentVolumeClaim) []Problem {
	if claim.DeletionTimestamp != nil {
		return q.explain(claim)
	}
	return q.unbound(claim)
}

func (q *inquiry) missingClaim(pod *corev1.Pod, key object.Key) Problem {
	problem := Problem{Cause: MissingClaim, Chain: absent("", "PersistentVolumeClaim", key), Summary: fmt.Sprintf("The PersistentVolumeClaim %s does not exist.", key.Name)}
	for _, near := range nearest.Matches(key.Name, q.names(volumeClaims, key.Namespace)) {
		problem.Fixes = append(problem.Fixes, q.change(pod, "If "+near+" was meant, name that.", func(spec *corev1.PodSpec) {
			for _, volume := range spec.Volumes {
				if source := volume.PersistentVolumeClaim; source != nil && source.ClaimName == key.Name {
					source.ClaimName = near
				}
			}
		}))
	}
	problem.Fixes = append(problem.Fixes, fix("Create it.", create("v1", "PersistentVolumeClaim", key, tree{
		"spec": tree{"accessModes": []string{"ReadWriteOnce"}, "resources": nested("<SIZE>", "requests", "storage")},
	})))
	return problem
}

// awaitsVolume reports whether a volume is being made for a Pod on the node that it is to have.
func (q *inquiry) awaitsVolume(pod *corev1.Pod) bool {
	return slices.ContainsFunc(q.claimsOf(pod), func(claim *corev1.PersistentVolumeClaim) bool {
		return !storage.Bound(claim) && claim.Annotations[storage.SelectedNode] != ""
	})
}

func (q *inquiry) volumeClaim(claim *corev1.PersistentVolumeClaim) []Problem {
	problems := q.unbound(claim)
	if problems != nil || claim.Status.Phase != corev1.ClaimPending || !storage.WaitsForConsumer(storage.ClassOf(q, claim)) {
		return problems
	}
	users := client.List[*corev1.Pod](q, storage.Users(object.KeyOf(claim)))
	if len(users) == 0 {
		q.note("%v gets a volume once a Pod uses it.", refTo(claim))
	}
	if claim.UID != q.subject { // they are explained by themselves
		return nil
	}
	return via(claim, "waits for its Pod to get a node", q.pods(users))
}

func classNameOf(claim *corev1.PersistentVolumeClaim) string {
	return cmp.Or(claim.Annotations[corev1.BetaStorageClassAnnotation], ptr.Deref(claim.Spec.StorageClassName, ""))
}

// unbound returns why a claim has no volume, unless that is for want of a node.
func (q *inquiry) unbound(claim *corev1.PersistentVolumeClaim) []Problem {
	if claim.Status.Phase == corev1.ClaimLost {
		return at(claim, "Lost", Problem{
			Cause: VolumeLost, Chain: absent("", "PersistentVolume", object.Key{Name: claim.Spec.VolumeName}), Summary: fmt.Sprintf("The claim's volume, %s, has been deleted.", claim.Spec.VolumeName),
			Fixes: []Fix{fix("If its data is still there, create that PersistentVolume again. Otherwise delete the claim, and make it anew.")},
		})
	}
	name, class := classNameOf(claim), (*storagev1.StorageClass)(nil)
	if claim.Status.Phase != corev1.ClaimPending {
		return nil
	}
	var candidates []*corev1.PersistentVolume
	if !q.sees(func() { class, candidates = storage.ClassOf(q, claim), storage.Candidates(q, claim) }) {
		if event := q.event(claim, "", "ProvisioningFailed", "FailedBinding", "VolumeMismatch"); event != nil {
			return at(claim, "Pending", Problem{Cause: Unknown, Summary: "The claim has no volume, and too little can be read to tell why.", Evidence: q.quote(event)})
		}
		return nil
	}
	var problems []Problem
	switch {
	case claim.Spec.VolumeName != "":
		problems = q.namedVolume(claim)
	case len(candidates) > 0 || storage.Promised(q, claim) != nil:
	case name != "" && class == nil:
		problems = q.missingClass(claim, name)
	case storage.Classless(claim):
		problems = q.noDefaultClass(claim)
	case class == nil || class.Provisioner == storage.NoProvisioner:
		if !storage.WaitsForConsumer(class) || len(client.List[*corev1.Pod](q, storage.Users(object.KeyOf(claim)))) > 0 {
			problems = q.unmatched(claim, nil)
		}
	case !storage.WaitsForConsumer(class) || claim.Annotations[storage.SelectedNode] != "":
		problems = q.unprovisioned(claim, class)
	}
	return via(claim, "Pending", problems)
}

// remakeClaim is safe for one that has never had a volume.
func remakeClaim(claim *corev1.PersistentVolumeClaim, spec tree) []Command {
	return remake(claim, tree{"metadata": nested(tree{storage.SelectedNode: nil, storage.Provisioner: nil, storage.BetaProvisioner: nil}, "annotations"), "spec": spec})
}

func (q *inquiry) missingClass(claim *corev1.PersistentVolumeClaim, name string) []Problem {
	classes := client.List[*storagev1.StorageClass](q, object.Query{})
	names := q.names(storagev1.Resource("storageclasses"), "")
	problem := Problem{
		Cause: MissingStorageClass, Chain: absent(storagev1.GroupName, "StorageClass", object.Key{Name: name}),
		Summary: fmt.Sprintf("The StorageClass %s does not exist.", name), Evidence: []string{fmt.Sprintf("The cluster has [%s].", some(names))},
	}
	models := slices.Concat(nearest.Matches(name, names), nonEmpty(ptr.Deref(storage.DefaultClass(classes), "")), names)
	if len(models) == 0 {
		problem.Fixes = []Fix{fix("Install a storage driver, and give it a class of that name.")}
		return []Problem{problem}
	}
	like := asTree(classes[slices.Index(names, models[0])])
	delete(like, "metadata")
	problem.Fixes = []Fix{
		fix(fmt.Sprintf("Create it, like %s.", models[0]), create("storage.k8s.io/v1", "StorageClass", object.Key{Name: name}, like)),
		fix(fmt.Sprintf("Make the claim anew with the class %s, since a claim's class cannot change.", models[0]), remakeClaim(claim, tree{"storageClassName": models[0]})...),
	}
	return []Problem{problem}
}

func (q *inquiry) noDefaultClass(claim *corev1.PersistentVolumeClaim) []Problem {
	classes := client.List[*storagev1.StorageClass](q, object.Query{})
	if storage.DefaultClass(classes) != nil {
		return nil // it is about to get that
	}
	problem := Problem{Cause: MissingStorageClass, Summary: "The claim names no StorageClass, none is the default, and no volume without a class suits it."}
	for _, class := range classes {
		problem.Fixes = append(problem.Fixes, fix("Make "+class.Name+" the default.", on(class, "annotate", "--overwrite", storage.DefaultAnnotation+"=true")))
	}
	problem.Fixes = append(problem.Fixes, q.unmatched(claim, nil)[0].Fixes...)
	return []Problem{problem}
}

func (q *inquiry) namedVolume(claim *corev1.PersistentVolumeClaim) []Problem {
	key := object.Key{Name: claim.Spec.VolumeName}
	volume := client.Get[*corev1.PersistentVolume](q, key)
	if volume == nil {
		return []Problem{{
			Cause: NoMatchingVolume, Chain: absent("", "PersistentVolume", key), Summary: fmt.Sprintf("The claim names the volume %s, which does not exist.", key.Name),
			Fixes: []Fix{newVolume(claim, key.Name), fix("Make the claim anew without that name.", remakeClaim(claim, tree{"volumeName": nil})...)},
		}}
	}
	if objection := objectionTo(volume, claim, nil); objection != "" {
		return at(volume, string(volume.Status.Phase), Problem{
			Cause: NoMatchingVolume, Summary: fmt.Sprintf("The claim names the volume %s, which cannot serve it: %s.", key.Name, objection),
			Fixes: append(release(volume, claim), fix("Make the claim anew without that name.", remakeClaim(claim, tree{"volumeName": nil})...)),
		})
	}
	return nil
}

// objectionTo says why a volume cannot serve a claim, on a node if one is given.
func objectionTo(volume *corev1.PersistentVolume, claim *corev1.PersistentVolumeClaim, node *corev1.Node) string {
	has, wants := volume.Spec.Capacity.Storage(), claim.Spec.Resources.Requests.Storage()
	switch mismatch := storage.Mismatch(claim, volume); {
	case has.Cmp(*wants) < 0:
		return fmt.Sprintf("it has %v of the %v wanted", has, wants)
	case mismatch != "":
		return mismatch
	case claim.Spec.Selector != nil && !selects(claim.Spec.Selector, volume):
		return "its labels are not " + metav1.FormatLabelSelector(claim.Spec.Selector)
	case volume.Spec.ClaimRef != nil && !storage.IsFor(volume, claim):
		return fmt.Sprintf("it is %s, for the claim %v", volume.Status.Phase, storage.ClaimKey(volume))
	case node != nil && !storage.Reaches(node, volume):
		return "it is out of the reach of " + node.Name
	}
	return ""
}

// release returns a fix if only its last claim keeps a volume from another.
func release(volume *corev1.PersistentVolume, claim *corev1.PersistentVolumeClaim) []Fix {
	freed := object.Shallow(volume)
	if freed.Spec.ClaimRef = nil; volume.Status.Phase != corev1.VolumeReleased || objectionTo(freed, claim, nil) != "" {
		return nil
	}
	return []Fix{fix(fmt.Sprintf("Free %s for it, with the data that its last claim left.", volume.Name), patch(volume, nil, "spec", "claimRef"))}
}

func newVolume(claim *corev1.PersistentVolumeClaim, name string) Fix {
	content := tree{"spec": tree{
		"storageClassName": classNameOf(claim), "accessModes": claim.Spec.AccessModes, "volumeMode": claim.Spec.VolumeMode,
		"capacity": tree{"storage": claim.Spec.Resources.Requests.Storage()}, "hostPath": tree{"path": "<PATH>"},
	}}
	if claim.Spec.Selector != nil {
		content["metadata"] = tree{"name": name, "labels": claim.Spec.Selector.MatchLabels}
	}
	return fix("Create a volume that suits it. A hostPath does only for a single node.", create("v1", "PersistentVolume", object.Key{Name: name}, content))
}

// unmatched is for a claim that only a volume made by hand can serve.
func (q *inquiry) unmatched(claim *corev1.PersistentVolumeClaim, node *corev1.Node) []Problem {
	problem := Problem{Cause: NoMatchingVolume, Summary: "Nothing provisions volumes for the claim, and none that exists suits it."}
	table := &Table{Columns: []string{"Volume", "Why not"}}
	for _, volume := range client.List[*corev1.PersistentVolume](q, object.Query{}) {
		if volume.Status.Phase != corev1.VolumeBound || storage.ClassOfVolume(volume) == classNameOf(claim) {
			table.Rows, problem.Table = append(table.Rows, []string{volume.Name, objectionTo(volume, claim, node)}), table
			problem.Fixes = append(problem.Fixes, release(volume, claim)...)
		}
	}
	problem.Fixes = append(problem.Fixes, newVolume(claim, claim.Namespace+"-"+claim.Name))
	return []Problem{problem}
}

// unmatchedClaims returns why a Pod's claims would get no volume on a node.
func (q *inquiry) unmatchedClaims(pod *corev1.Pod, node *corev1.Node) (problems []Problem) {
	for _, claim := range q.claimsOf(pod) {
		if class := storage.ClassOf(q, claim); !storage.Bound(claim) && class != nil && class.Provisioner == storage.NoProvisioner &&
			!slices.ContainsFunc(storage.Candidates(q, claim), func(volume *corev1.PersistentVolume) bool { return storage.Reaches(node, volume) }) {
			problems = append(problems, via(claim, "Pending", q.unmatched(claim, node))...)
		}
	}
	return problems
}

func (q *inquiry) unprovisioned(claim *corev1.PersistentVolumeClaim, class *storagev1.StorageClass) []Problem {
	problem := Problem{Cause: Provisioning, Summary: fmt.Sprintf("The provisioner %s fails to make a volume.", class.Provisioner), Fixes: []Fix{fix("Mend what the event names.")}}
	switch event := q.event(claim, "", "Provisioning"); {
	case q.event(claim, "", "ProvisioningFailed") != nil:
		problem.Evidence = q.quote(q.event(claim, "", "ProvisioningFailed"))
	case event != nil && q.now.Sub(lastSeen(event)) < recent || !q.longSince(lastChange(claim)):
		q.note("A volume is being made for %v.", refTo(claim))
		return nil
	default:
		problem.Summary = fmt.Sprintf("The provisioner %s has made no volume in %s, and has reported no failure.", class.Provisioner, q.since(lastChange(claim)))
		problem.Fixes = []Fix{fix("Install or start that provisioner.")}
		if q.lacks(storagev1.Resource("csidrivers"), object.Key{Name: class.Provisioner}) {
			problem.Evidence = []string{"The cluster has no CSIDriver of that name."}
		}
	}
	if usual := ptr.Deref(storage.DefaultClass(client.List[*storagev1.StorageClass](q, object.Query{})), class.Name); usual != class.Name {
		problem.Fixes = append(problem.Fixes, fix("Make the claim anew with the default class.", remakeClaim(claim, tree{"storageClassName": usual})...))
	}
	return at(class, "provisioned by "+class.Provisioner, problem)
}
