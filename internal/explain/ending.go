package explain

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/duration"
	registrationv1 "k8s.io/kube-aggregator/pkg/apis/apiregistration/v1"
	"k8s.io/utils/ptr"

	"github.com/proa-project/proa/internal/client"
	"github.com/proa-project/proa/internal/object"
	"github.com/proa-project/proa/internal/storage"
)

// slack is how long past its time a deletion may take.
const slack = 10 * time.Second

// overdue reports whether a Pod should be gone by now.
func (q *inquiry) overdue(pod *corev1.Pod) bool {
	return pod.DeletionTimestamp != nil && q.now.Sub(pod.DeletionTimestamp.Time) > slack
}

func (q *inquiry) terminating(obj object.Object) []Problem {
	var problems []Problem
	grace := time.Duration(ptr.Deref(obj.GetDeletionGracePeriodSeconds(), 0)) * time.Second
	asked := obj.GetDeletionTimestamp().Add(-grace)
	pod, isPod := obj.(*corev1.Pod)
	switch namespace, isNamespace := obj.(*corev1.Namespace); {
	case isPod && grace > 0:
		problems = q.stopping(pod, asked)
	case q.now.Sub(asked) <= slack:
	case isNamespace && len(namespace.Spec.Finalizers) > 0:
		problems = q.emptying(namespace)
	default:
		problems = q.finalizing(obj)
	}
	if len(problems) == 0 {
		q.note("%v is being deleted.", refTo(obj))
	}
	return via(obj, "Terminating for "+q.since(asked), problems)
}

// stopping is for a Pod whose node has yet to say that it is gone.
func (q *inquiry) stopping(pod *corev1.Pod, asked time.Time) []Problem {
	force := on(pod, "delete", "--grace-period=0", "--force", "--wait=false")
	if problems := slices.Clone(q.lostNode(pod)); problems != nil {
		problems[0].Evidence = append(slices.Clone(problems[0].Evidence), "Only its node can tell that a Pod has stopped, so those that are deleted there stay Terminating.")
		return problems
	}
	running := slices.DeleteFunc(statusesOf(pod), func(s corev1.ContainerStatus) bool { return s.State.Running == nil })
	if !q.overdue(pod) {
		// To take its time is no fault, but it is the answer for one who asks about this Pod.
		if len(running) == 0 || pod.UID != q.subject || q.now.Sub(asked) <= slack {
			return nil
		}
		return q.takingItsTime(pod, containerIn(&pod.Spec, running[0].Name))
	}
	if problems := q.undeletable(pod); problems != nil {
		for i := range problems {
			problems[i].Chain = problems[i].Chain[1:]
		}
		return problems
	}
	var mounts []string
	for i, volume := range pod.Spec.Volumes {
		if storage.Lasts(&pod.Spec.Volumes[i]) || volume.CSI != nil || volume.NFS != nil {
			mounts = append(mounts, volume.Name)
		}
	}
	if len(running) == 0 && len(mounts) > 0 {
		evidence := append([]string{"A node holds a Pod until its volumes are unmounted."}, q.quote(q.event(pod, "", "FailedUnmount", "FailedMount"))...)
		return []Problem{{
			Cause: VolumeUnmount, Evidence: append(evidence, q.absentDrivers(pod)...),
			Summary: fmt.Sprintf("The containers have stopped, and the node %s has yet to let go of the volume %s.", pod.Spec.NodeName, some(mounts)),
			Fixes:   []Fix{fix("Bring back the volume's driver or server on that node."), fix("Give up the Pod. The mount stays, and may keep the volume from other nodes.", force)},
		}}
	}
	return []Problem{{
		Cause: DeletionUnconfirmed, Summary: fmt.Sprintf("The grace period is over, and the node %s has not said that the Pod is gone.", pod.Spec.NodeName),
		Evidence: append([]string{counted(len(running), "container") + " still ran at its last word."}, q.quote(q.event(pod, "", "FailedKillPod"))...),
		Fixes:    []Fix{fix("Read the log of that node's agent and runtime."), fix("Give up the Pod, whose processes may go on.", force)},
	}}
}

// absentDrivers tells of the CSI drivers that a Pod needs, and its node does not list.
func (q *inquiry) absentDrivers(pod *corev1.Pod) (evidence []string) {
	for _, disk := range storage.DisksOf(q, pod) {
		listed := client.Get[*storagev1.CSINode](q, object.Key{Name: pod.Spec.NodeName})
		if listed != nil && !slices.ContainsFunc(listed.Spec.Drivers, func(d storagev1.CSINodeDriver) bool { return d.Name == disk.Spec.CSI.Driver }) {
			evidence = append(evidence, fmt.Sprintf("The driver %s is not registered on that node.", disk.Spec.CSI.Driver))
		}
	}
	return evidence
}

func (q *inquiry) takingItsTime(pod *corev1.Pod, c *corev1.Container) []Problem {
	problem := Problem{
		Cause: IgnoresStopSignal, Summary: fmt.Sprintf("The container %s has had its stop signal, and still runs.", c.Name),
		Evidence: []string{fmt.Sprintf("It is killed in %s, at the end of its grace period of %ds.", duration.HumanDuration(max(0, pod.DeletionTimestamp.Sub(q.now))), *pod.DeletionGracePeriodSeconds)},
		Logs:     q.logs(pod, c.Name, false),
		Fixes:    []Fix{fix("Kill it now.", on(pod, "delete", "--grace-period=1", "--wait=false"))},
	}
	hook := ptr.Deref(c.Lifecycle, corev1.Lifecycle{}).PreStop
	slept := hook != nil && hook.Sleep != nil && *pod.DeletionGracePeriodSeconds-hook.Sleep.Seconds > int64(pod.DeletionTimestamp.Sub(q.now).Seconds())
	switch {
	case hook != nil && !slept && q.event(pod, "", "FailedPreStopHook") == nil:
		problem.Cause, problem.Summary = PreStopHook, fmt.Sprintf("The container %s gets no stop signal until its preStop hook ends.", c.Name)
		if problem.Evidence = append(problem.Evidence, "The hook is "+compact(hook)+"."); hook.Sleep == nil {
			problem.Evidence = append(problem.Evidence, "The API does not tell when a hook has ended. If it has, the container is ignoring the signal.")
		}
	case len(c.Command) > 0 && strings.HasSuffix(c.Command[0], "sh") && !strings.Contains(strings.Join(slices.Concat(c.Command, c.Args), " "), "exec "):
		problem.Evidence = append(problem.Evidence, "Its first process is a shell, which passes no signal on.")
		problem.Fixes = append(problem.Fixes, fix("For next time, begin the script's last command with exec."))
	default:
		problem.Fixes = append(problem.Fixes, fix("For next time, have the program handle SIGTERM: a first process gets no default handler."))
	}
	return []Problem{problem}
}

// finalizing follows the finalizers whose meaning is known, and blames the rest.
func (q *inquiry) finalizing(obj object.Object) (problems []Problem) {
	for i, finalizer := range obj.GetFinalizers() {
		holders := q.holdersOf(obj, finalizer)
		for _, holder := range holders {
			if holder.GetDeletionTimestamp() != nil {
				problems = append(problems, q.explain(holder)...)
			} else {
				problems = append(problems, q.inUse(obj, holder, finalizer)...)
			}
		}
		if len(holders) > 0 {
			continue
		}
		evidence := []string{"Only the controller that the finalizer belongs to takes it off, once it has cleaned up."}
		for _, manager := range managersOf(obj, "v:"+strconv.Quote(finalizer)) {
			evidence = append(evidence, "It was added by "+manager+".")
		}
		place := fmt.Sprint("/metadata/finalizers/", i)
		removal := on(obj, "patch", "--type=json", "-p", compact([]tree{{"op": "test", "path": place, "value": finalizer}, {"op": "remove", "path": place}}))
		problems = append(problems, Problem{
			Cause: Finalizer, Summary: fmt.Sprintf("The finalizer %s holds %v.", finalizer, refTo(obj)), Evidence: evidence,
			Fixes: []Fix{fix("Bring that controller back. If it is gone for good, take the finalizer off, and clean up by hand.", removal)},
		})
	}
	return problems
}

// holdersOf returns what one of Kubernetes' own finalizers waits for.
func (q *inquiry) holdersOf(obj object.Object, finalizer string) (holders []object.Object) {
	switch finalizer {
	case "kubernetes.io/pvc-protection":
		for _, pod := range client.List[*corev1.Pod](q, storage.Users(object.KeyOf(obj))) {
			if pod.Spec.NodeName != "" {
				holders = append(holders, pod)
			}
		}
	case "kubernetes.io/pv-protection":
		if volume, is := obj.(*corev1.PersistentVolume); is && volume.Status.Phase == corev1.VolumeBound {
			if claim := client.Get[*corev1.PersistentVolumeClaim](q, storage.ClaimKey(volume)); claim != nil {
				holders = append(holders, claim)
			}
		}
	case metav1.FinalizerDeleteDependents:
		for _, resource := range surveyed {
			if t, _ := q.types.Of(resource); t.Namespaced {
				holders = append(holders, slices.DeleteFunc(q.List(resource, client.Owned(obj)), func(owned object.Object) bool { return owned.GetDeletionTimestamp() == nil })...)
			}
		}
	case apiextensionsv1.CustomResourceCleanupFinalizer:
		if definition, is := obj.(*apiextensionsv1.CustomResourceDefinition); is {
			holders = q.List(object.Resource{Group: definition.Spec.Group, Resource: definition.Spec.Names.Plural}, object.Query{})
		}
	}
	return holders
}

func (q *inquiry) inUse(obj, user object.Object, finalizer string) []Problem {
	return at(user, "uses it", Problem{
		Cause: Finalizer, Summary: fmt.Sprintf("The finalizer %s keeps %v for as long as %v uses it.", finalizer, refTo(obj), refTo(user)),
		Fixes: []Fix{fix("Stop what uses it. The deletion then goes ahead, and cannot be called off.", q.stop(user))},
	})
}

// emptying is for a namespace whose content has to go first.
func (q *inquiry) emptying(namespace *corev1.Namespace) (problems []Problem) {
	var said []string
	for _, condition := range namespace.Status.Conditions {
		if condition.Status != corev1.ConditionTrue {
			continue
		}
		if said = append(said, condition.Message); condition.Type == corev1.NamespaceDeletionDiscoveryFailure {
			for _, service := range client.List[*registrationv1.APIService](q, object.Query{}) {
				problems = append(problems, q.explain(service)...)
			}
		}
	}
	leaving := false
	for _, t := range q.types {
		if !t.Namespaced || !slices.Contains(t.Verbs, "delete") || t.Kind == "Event" {
			continue
		}
		left := q.List(t.Resource, object.Query{Namespace: namespace.Name})
		for i, obj := range left {
			if obj.GetDeletionTimestamp() != nil {
				problems, leaving = append(problems, q.explain(obj)...), true
			} else if i == 0 {
				problems = append(problems, q.undeletable(obj)...)
			}
		}
	}
	if problems != nil || leaving || !q.longSince(namespace.DeletionTimestamp.Time) {
		return problems
	}
	own := slices.DeleteFunc(slices.Clone(namespace.Spec.Finalizers), func(name corev1.FinalizerName) bool { return name == corev1.FinalizerKubernetes })
	if len(own) == 0 {
		return []Problem{{Cause: Unknown, Summary: "The namespace's controller has not finished, and nothing that can be read holds it.", Evidence: said}}
	}
	return []Problem{{
		Cause: Finalizer, Summary: fmt.Sprintf("The finalizer %s in its spec holds the namespace.", some(own)),
		Fixes: []Fix{fix("Bring that finalizer's controller back. If it is gone for good, take the finalizer off.",
			on(namespace, "patch", "--dry-run=client", "-o=json", "--type=merge", "-p", compact(nested([]any{}, "spec", "finalizers"))),
			Command{Args: []string{"replace", "--raw", "/api/v1/namespaces/" + namespace.Name + "/finalize", "-f", "-"}, Piped: true})},
	}}
}

func (q *inquiry) apiService(service *registrationv1.APIService) []Problem {
	for _, condition := range service.Status.Conditions {
		if condition.Type != registrationv1.Available || condition.Status == registrationv1.ConditionTrue || service.Spec.Service == nil {
			continue
		}
		removal := fix("If that API is no longer wanted, delete its APIService.", on(service, "delete"))
		problems := q.backend(object.Key{Namespace: service.Spec.Service.Namespace, Name: service.Spec.Service.Name})
		if problems == nil || problems[0].Cause == MissingService {
			problems = []Problem{{
				Cause: APIServiceUnavailable, Summary: fmt.Sprintf("The server of %s does not answer. No namespace can be deleted meanwhile.", service.Name), Evidence: nonEmpty(condition.Message),
			}}
		}
		return via(service, "unavailable", alsoFixed(problems, removal))
	}
	return nil
}

// alsoFixed returns the problems with one more way out.
func alsoFixed(problems []Problem, more ...Fix) []Problem {
	problems = slices.Clone(problems)
	for i := range problems {
		problems[i].Fixes = slices.Concat(problems[i].Fixes, more)
	}
	return problems
}
