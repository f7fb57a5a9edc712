package node

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	podresource "k8s.io/component-helpers/resource"

	"github.com/proa-project/proa/internal/loop"
	"github.com/proa-project/proa/internal/object"
	"github.com/proa-project/proa/internal/scheduler/placement"
)

// resizeState follows a change of resources from asked, through granted, to enacted.
type resizeState struct {
	// held says why what is asked is not granted.
	held verdict
	// from is the version that the runtime still enforces, while that is not the one granted.
	from *corev1.Pod
	// generation is the one granted. failure says why it cannot be enacted before retryAt.
	generation int64
	failure    error
	retryAt    time.Time
}

func sameResources(x, y *corev1.Pod) bool {
	same := func(c, d corev1.Container) bool { return object.Equal(&c.Resources, &d.Resources) }
	return slices.EqualFunc(x.Spec.Containers, y.Spec.Containers, same) && slices.EqualFunc(x.Spec.InitContainers, y.Spec.InitContainers, same) &&
		object.Equal(x.Spec.Resources, y.Spec.Resources)
}

// withResources returns a Pod with other resources. of returns nil for a container that keeps its own.
func withResources(pod *corev1.Pod, whole *corev1.ResourceRequirements, of func(name string) *corev1.ResourceRequirements) *corev1.Pod {
	changed := object.Shallow(pod)
	changed.Spec.Resources = whole
	for _, list := range []*[]corev1.Container{&changed.Spec.InitContainers, &changed.Spec.Containers} {
		*list = slices.Clone(*list)
		for i, c := range *list {
			(*list)[i].Resources = *cmp.Or(of(c.Name), &c.Resources)
		}
	}
	return changed
}

// see takes a new version of the Pod, but for a change of resources that has yet to be granted.
func (s *podState) see(pod *corev1.Pod) {
	before, settled := s.pod, s.asked == s.pod
	s.asked, s.gone = pod, false
	if before == nil || !s.admission.granted || settled && before.Generation == pod.Generation || sameResources(before, pod) {
		s.pod, s.resize.held = pod, verdict{}
		return
	}
	s.pod = withResources(pod, before.Spec.Resources, func(name string) *corev1.ResourceRequirements { return &s.member(name).spec.Resources })
}

// recallResources takes what the status says is enacted for what is granted. The rest is then asked anew.
func (s *podState) recallResources() {
	statuses := slices.Concat(s.pod.Status.InitContainerStatuses, s.pod.Status.ContainerStatuses)
	if s.pod.Generation <= 1 || len(statuses) == 0 {
		return
	}
	enacted := withResources(s.pod, cmp.Or(s.pod.Status.Resources, s.pod.Spec.Resources), func(name string) *corev1.ResourceRequirements {
		if i := slices.IndexFunc(statuses, func(status corev1.ContainerStatus) bool { return status.Name == name }); i >= 0 {
			return statuses[i].Resources
		}
		return nil
	})
	if !sameResources(enacted, s.pod) {
		s.pod = enacted
	}
}

// judgeResize returns why the node cannot give a Pod what it now asks for.
func (a *agent) judgeResize(state *podState) verdict {
	node, asked := a.currentNode(), object.Shallow(state.asked)
	asked.Status = corev1.PodStatus{}
	if a.managesCPUs() && state.pod.Status.QOSClass == corev1.PodQOSGuaranteed {
		was, now := podresource.PodRequests(state.pod, podresource.PodResourcesOptions{}), podresource.PodRequests(asked, podresource.PodResourcesOptions{})
		if !was.Cpu().Equal(*now.Cpu()) {
			return verdict{true, corev1.PodReasonInfeasible, `Resize is infeasible for Guaranteed Pods alongside CPU Manager policy "static"`}
		}
	}
	if refusal := placement.Admit(asked, node, slices.Values([]*placement.Footprint{})); refusal != nil && refusal.Resource != "" {
		const format = "Node didn't have enough capacity: %s, requested: %d, capacity: %d"
		return verdict{true, corev1.PodReasonInfeasible, fmt.Sprintf(format, refusal.Resource, refusal.Requested, refusal.Capacity)}
	}
	if refusal := placement.Admit(asked, node, a.footprintsWithout(state)); refusal != nil && refusal.Resource != "" {
		return verdict{true, corev1.PodReasonDeferred, refusal.Message}
	}
	return verdict{}
}

func (a *agent) grantResize(state *podState) {
	r := &state.resize
	if state.asked == state.pod {
		return
	}
	if !a.adopted {
		a.wait(state)
		return
	}
	before := r.held
	if r.held = a.judgeResize(state); r.held.unmet {
		if a.wait(state); r.held.reason != before.reason {
			a.env.Record(loop.Warning(state.pod, "Resize"+r.held.reason, "Pod resize %s: %s", r.held.reason, summarize(state.asked, r.held.message)))
		}
		return
	}
	for _, m := range state.members() {
		if m.running() && m.enacted == nil {
			m.enacted = &m.spec.Resources
		}
	}
	*r = resizeState{from: cmp.Or(r.from, state.pod), generation: state.asked.Generation}
	state.pod, state.admission.sized, state.volumesCurrent = state.asked, nil, false
	a.env.Record(loop.Normal(state.pod, "ResizeStarted", "Pod resize started: %s", summarize(state.pod, "")))
}

// restartsToResize reports whether a running container's policy asks for a new run.
func (m member) restartsToResize() bool {
	return m.running() && m.enacted != nil && slices.ContainsFunc(m.spec.ResizePolicy, func(policy corev1.ContainerResizePolicy) bool {
		name, now := policy.ResourceName, &m.spec.Resources
		return policy.RestartPolicy == corev1.RestartContainer &&
			(!m.enacted.Requests[name].Equal(now.Requests[name]) || !m.enacted.Limits[name].Equal(now.Limits[name]))
	})
}

// enactResize first stops the containers that must restart. No container may start while it holds the Pod.
func (a *agent) enactResize(state *podState) (plan loop.Plan, holds bool) {
	r, pod := &state.resize, state.pod
	if r.from == nil {
		return plan, false
	}
	restarting := false
	for _, m := range state.members() {
		if m.restartsToResize() {
			a.replace(state, m, "resize requires restart")
			restarting = true
		}
	}
	if restarting {
		return plan, false
	}
	if a.env.Now().Before(r.retryAt) {
		return loop.Plan{WakeAt: r.retryAt}, false
	}
	return loop.Do(a.step(state, func(ctx context.Context) error { return a.Runtime.Resize(ctx, pod) }, func(err error) {
		if err != nil {
			if r.failure == nil {
				a.env.Record(loop.Warning(pod, "ResizeError", "Pod resize error: %s", summarize(pod, err.Error())))
			}
			r.failure, r.retryAt = err, a.env.Now().Add(retryLimit)
			a.lifecycles.Add(state.uid)
			return
		}
		*r = resizeState{held: r.held}
		for _, c := range state.containers {
			c.enacted = nil
		}
		a.env.Record(loop.Normal(pod, "ResizeCompleted", "Pod resize completed: %s", summarize(pod, "")))
	}).Optional()), true
}

// summarize gives a Pod's resources in the form that upstream's events have.
func summarize(pod *corev1.Pod, problem string) []byte {
	type sized struct {
		Name      string                      `json:"name"`
		Resources corev1.ResourceRequirements `json:"resources"`
	}
	sizes := func(containers []corev1.Container) (list []sized) {
		for _, c := range containers {
			list = append(list, sized{c.Name, c.Resources})
		}
		return list
	}
	text, _ := json.Marshal(struct { // it always encodes
		InitContainers []sized `json:"initContainers,omitempty"`
		Containers     []sized `json:"containers"`
		Generation     int64   `json:"generation"`
		Error          string  `json:"error,omitempty"`
	}{sizes(pod.Spec.InitContainers), sizes(pod.Spec.Containers), pod.Generation, problem})
	return text
}
