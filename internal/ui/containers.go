package ui

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/proa-project/proa/internal/kinds/podspec"
)

type container struct {
	Name  string `json:"name"`
	Image string `json:"image"`
	// Init is set of one that must finish before the rest start, and so not of a sidecar.
	Init     bool   `json:"init,omitempty"`
	Status   string `json:"status"`
	Health   health `json:"health"`
	Restarts int32  `json:"restarts"`
	// Foremost marks the one whose log is most likely wanted.
	Foremost bool `json:"foremost,omitempty"`
}

// containersOf returns the main ones first.
func containersOf(pod *corev1.Pod) (all []container) {
	for i := range pod.Spec.Containers {
		all = append(all, containerOf(&pod.Spec.Containers[i], pod.Status.ContainerStatuses, false))
	}
	for i := range pod.Spec.InitContainers {
		spec := &pod.Spec.InitContainers[i]
		all = append(all, containerOf(spec, pod.Status.InitContainerStatuses, !podspec.IsSidecar(spec)))
	}
	for _, wanted := range []func(container) bool{
		func(c container) bool { return c.Init && c.Health != idle },
		func(c container) bool { return c.Health == bad },
		func(c container) bool { return c.Name == pod.Annotations["kubectl.kubernetes.io/default-container"] },
	} {
		if i := slices.IndexFunc(all, wanted); i >= 0 {
			all[i].Foremost = true
			break
		}
	}
	return all
}

func containerOf(spec *corev1.Container, statuses []corev1.ContainerStatus, init bool) container {
	c := container{Name: spec.Name, Image: spec.Image, Init: init, Status: "Not started", Health: busy}
	i := slices.IndexFunc(statuses, func(s corev1.ContainerStatus) bool { return s.Name == spec.Name })
	if i < 0 {
		return c
	}
	c.Restarts = statuses[i].RestartCount
	switch state := statuses[i].State; {
	case state.Waiting != nil:
		if c.Status = cmp.Or(state.Waiting.Reason, "Waiting"); !slices.Contains([]string{"Waiting", "ContainerCreating", "PodInitializing"}, c.Status) {
			c.Health = bad
		}
	case state.Terminated != nil:
		if c.Status, c.Health = cmp.Or(state.Terminated.Reason, "Terminated"), idle; state.Terminated.ExitCode != 0 {
			c.Health = bad
		}
	case statuses[i].Ready:
		c.Status, c.Health = "Running", good
	case state.Running != nil:
		c.Status = "Running, not ready"
	}
	return c
}
