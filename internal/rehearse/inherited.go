package rehearse

import (
	"slices"
	"time"

	v2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/proa-project/proa/internal/client"
	"github.com/proa-project/proa/internal/controller/podstate"
	"github.com/proa-project/proa/internal/kinds"
	"github.com/proa-project/proa/internal/object"
	"github.com/proa-project/proa/internal/rehearse/scenario"
	"github.com/proa-project/proa/internal/runtime/sim"
)

// ailment is what was wrong with a container when it was copied, and so stays wrong.
type ailment int

const (
	crashing ailment = iota + 1
	unready
	unstartable
)

// slowestStart is how long a copied container may have been unready, and still be taken for starting.
const slowestStart = 2 * time.Minute

// findAilments must come before anything runs.
func (r *run) findAilments() map[containerKey]ailment {
	found := map[containerKey]ailment{}
	for _, pod := range client.List[*corev1.Pod](r.admin, object.Query{}) {
		for i, status := range slices.Concat(pod.Status.ContainerStatuses, pod.Status.InitContainerStatuses) {
			key, state := containerKey{pod.UID, status.Name}, status.State
			switch {
			case !podstate.Active(pod):
				continue
			case state.Waiting != nil && state.Waiting.Reason == "CrashLoopBackOff",
				state.Terminated != nil && state.Terminated.ExitCode != 0 && status.RestartCount > 0:
				found[key] = crashing
			case state.Waiting != nil && slices.Contains([]string{"ErrImagePull", "ImagePullBackOff", "InvalidImageName"}, state.Waiting.Reason):
				found[containerKey{pod.UID, pod.Spec.Containers[0].Name}] = unstartable
			case state.Running != nil && !status.Ready && i < len(pod.Status.ContainerStatuses) && r.clock.Now().Sub(state.Running.StartedAt.Time) > slowestStart:
				found[key] = unready
			default:
				continue
			}
			r.notes.Insert(scenario.RefTo(pod).String() + " was failing when it was copied, and goes on so. A Pod that replaces it is healthy.")
		}
	}
	return found
}

// steadyUse is the usage at which a metric of an autoscaler asks for no change.
type steadyUse struct {
	resource corev1.ResourceName
	// container is empty for all of them.
	container string
	target    v2.MetricTarget
}

// steadyAutoscalers keeps those of a copy from scaling down for want of the load that they had.
// It must come before anything runs.
func (r *run) steadyAutoscalers() map[scenario.Ref][]steadyUse {
	steadied := map[scenario.Ref][]steadyUse{}
	for _, a := range client.List[*v2.HorizontalPodAutoscaler](r.admin, object.Query{}) {
		for _, ref := range r.scaledBy(a) {
			for _, metric := range a.Spec.Metrics {
				var use steadyUse
				if m := metric.Resource; m != nil {
					use = steadyUse{m.Name, "", m.Target}
				} else if m := metric.ContainerResource; m != nil {
					use = steadyUse{m.Name, m.Container, m.Target}
				}
				if use.resource == corev1.ResourceMemory || use.resource == corev1.ResourceCPU && !r.hasDemand(ref) {
					steadied[ref] = append(steadied[ref], use)
					r.lacks("The load on a copied Pod is unknown. Without a demand, it uses just what its autoscaler aims for.")
				}
			}
		}
	}
	return steadied
}

// scaledBy returns an autoscaler's workload, or the ReplicaSets of one whose kind is custom.
func (r *run) scaledBy(a *v2.HorizontalPodAutoscaler) (refs []scenario.Ref) {
	kind, _ := client.KindNamed(r.admin, a.Spec.ScaleTargetRef.APIVersion, a.Spec.ScaleTargetRef.Kind) // it is nil for an unknown one
	if kind == nil {
		return nil
	}
	switch target := r.admin.Get(kind.Collection(), object.Key{Namespace: a.Namespace, Name: a.Spec.ScaleTargetRef.Name}); {
	case target != nil && slices.Contains(workloadKinds(), kind):
		refs = append(refs, scenario.RefTo(target))
	case target != nil:
		for _, set := range r.admin.List(kinds.ReplicaSet.Resource(), client.Owned(target)) {
			refs = append(refs, scenario.RefTo(set))
		}
	}
	return refs
}

// hasDemand reports whether a step or an annotation gives a workload's Pods work that costs CPU.
func (r *run) hasDemand(ref scenario.Ref) bool {
	workload := r.get(ref)
	return workload.GetAnnotations()[sim.AnnotationPrefix+"cpu-demand"] != "" || slices.ContainsFunc(r.Timeline, func(step scenario.Step) bool {
		if step.Demand == nil || step.PerPod == 0 || step.Demand.Ref.Namespace != ref.Namespace {
			return false
		}
		service, _ := r.get(step.Demand.Ref).(*corev1.Service)
		return service != nil && len(service.Spec.Selector) > 0 && labels.SelectorFromSet(service.Spec.Selector).Matches(labels.Set(shapeOf(workload).template.Labels))
	})
}

func (u steadyUse) impose(habits *sim.Habits, pod *corev1.Pod, container *corev1.Container) {
	if u.container != "" && u.container != container.Name {
		return
	}
	var thousandths int64
	if percent := u.target.AverageUtilization; percent != nil {
		thousandths = container.Resources.Requests.Name(u.resource, "").MilliValue() * int64(*percent) / 100
	} else if u.target.AverageValue != nil {
		thousandths = onlyIf(u.container != "" || container.Name == mainContainer(pod).Name, u.target.AverageValue.MilliValue())
	}
	if u.resource == corev1.ResourceCPU {
		habits.Millicores = thousandths
	} else if limit := container.Resources.Limits.Memory().Value(); limit == 0 || thousandths/1000 <= limit {
		habits.Memory = thousandths / 1000
	}
}
