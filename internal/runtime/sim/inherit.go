package sim

import (
	"cmp"
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/proa-project/proa/internal/controller/podstate"
	"github.com/proa-project/proa/internal/runtime"
)

// Inherit takes over the containers that a Pod's status tells of, as if they had been started
// here. It must come before an agent starts. note gives what that agent would have noted.
func (r *Runtime) Inherit(pod *corev1.Pod, note func(*corev1.Container) string) {
	statuses := slices.DeleteFunc(slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses), func(status corev1.ContainerStatus) bool {
		return status.ContainerID == "" || specOf(pod, status.Name) == nil
	})
	if len(statuses) == 0 || podstate.Finished(pod) {
		return
	}
	if _, err := r.StartSandbox(context.Background(), runtime.SandboxSpec{Pod: pod}); err != nil {
		return // the agent meets the same error, and tells of it
	}
	for _, status := range statuses {
		spec := specOf(pod, status.Name)
		script, _ := r.scripts.of(pod, spec) // a mistake shows at the next start
		inherited := &run{script: script, cameReady: status.Ready, Container: runtime.Container{
			ID: status.ContainerID, Pod: pod.UID, Name: status.Name, Attempt: status.RestartCount, Note: note(spec), Image: status.Image, ImageID: status.ImageID,
		}}
		r.mu.Lock()
		if running := status.State.Running; running != nil {
			inherited.StartedAt = running.StartedAt.Time
			r.begin(inherited, spec)
		} else if ended := cmp.Or(status.State.Terminated, status.LastTerminationState.Terminated); ended != nil {
			inherited.StartedAt = ended.StartedAt.Time
			inherited.Exit = &runtime.Exit{Code: ended.ExitCode, Reason: ended.Reason, Message: ended.Message, At: ended.FinishedAt.Time}
			r.runs[inherited.ID] = inherited
		}
		r.mu.Unlock()
	}
}
