package job

import (
	"encoding/json"
	"slices"
	"strconv"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"github.com/proa-project/proa/internal/client"
	"github.com/proa-project/proa/internal/controller/workload"
)

const (
	indexVariable = "JOB_COMPLETION_INDEX"
	// longestPrefix is how much of a generateName the API keeps.
	longestPrefix = 58
)

func (r *review) newPod(index int) *corev1.Pod {
	pod := workload.NewPod(r.job, &r.spec.Template)
	pod.Finalizers = withTracking(pod.Finalizers)
	if index == noIndex {
		return pod
	}
	number := strconv.Itoa(index)
	suffix, numbered := "-"+number+"-", labels.Set{batchv1.JobCompletionIndexAnnotation: number}
	pod.GenerateName = r.job.Name[:min(len(r.job.Name), longestPrefix-len(suffix))] + suffix
	pod.Labels, pod.Annotations = labels.Merge(pod.Labels, numbered), labels.Merge(pod.Annotations, numbered)
	pod.Spec.Hostname = r.job.Name + "-" + number
	pod.Spec.InitContainers, pod.Spec.Containers = withIndexVariable(pod.Spec.InitContainers), withIndexVariable(pod.Spec.Containers)
	if r.spec.BackoffLimitPerIndex != nil {
		var before attempts
		if last := r.retried[index]; last != nil {
			before = attemptsUpTo(last, r.spec.PodFailurePolicy)
		}
		pod.Annotations[batchv1.JobIndexFailureCountAnnotation] = strconv.Itoa(before.counted)
		if before.ignored > 0 {
			pod.Annotations[batchv1.JobIndexIgnoredFailureCountAnnotation] = strconv.Itoa(before.ignored)
		}
	}
	return pod
}

func withIndexVariable(containers []corev1.Container) []corev1.Container {
	containers = slices.Clone(containers)
	for i := range containers {
		if env := containers[i].Env; !slices.ContainsFunc(env, func(v corev1.EnvVar) bool { return v.Name == indexVariable }) {
			containers[i].Env = append(slices.Clip(env), corev1.EnvVar{Name: indexVariable, ValueFrom: &corev1.EnvVarSource{
				FieldRef: &corev1.ObjectFieldSelector{FieldPath: "metadata.labels['" + batchv1.JobCompletionIndexAnnotation + "']"},
			}})
		}
	}
	return containers
}

func withoutTracking(finalizers []string) []string {
	return slices.DeleteFunc(slices.Clone(finalizers), func(f string) bool { return f == batchv1.JobTrackingFinalizer })
}

func withTracking(finalizers []string) []string {
	return append(withoutTracking(finalizers), batchv1.JobTrackingFinalizer)
}

// reassign sets the owners and finalizers of this very version of a Pod, in one write.
func reassign(pod *corev1.Pod, owners []metav1.OwnerReference, finalizers []string) client.Write {
	patch, err := json.Marshal(map[string]any{"metadata": map[string]any{
		"resourceVersion": pod.ResourceVersion, "ownerReferences": owners, "finalizers": finalizers,
	}})
	if err != nil {
		panic(err) // metadata always encodes
	}
	return client.Patch(pod, types.MergePatchType, patch)
}

func ownersBut(job *batchv1.Job, pod *corev1.Pod) []metav1.OwnerReference {
	return slices.DeleteFunc(slices.Clone(pod.OwnerReferences), func(ref metav1.OwnerReference) bool { return ref.UID == job.UID })
}
