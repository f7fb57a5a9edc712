package daemonset

import (
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	helpers "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"k8s.io/klog/v2"

	"github.com/proa-project/proa/internal/controller/workload"
)

const (
	hashLabel       = appsv1.DefaultDaemonSetUniqueLabelKey
	generationLabel = "pod-template-generation"
)

// fit is how well a node suits a daemon.
type fit int

const (
	unfit fit = iota
	// mayStay is for a node whose taints keep new Pods off, but evict none.
	mayStay
	wanted
)

// blueprint is one generation of a DaemonSet, prepared for judging many nodes.
type blueprint struct {
	set *appsv1.DaemonSet
	// pod lacks only its node.
	pod      *corev1.Pod
	required nodeaffinity.RequiredNodeAffinity
}

func newBlueprint(set *appsv1.DaemonSet, hash string) *blueprint {
	pod := workload.NewPod(set, &set.Spec.Template)
	pod.Labels = labels.Merge(pod.Labels, labels.Set{hashLabel: hash, generationLabel: set.Annotations[appsv1.DeprecatedTemplateGeneration]})
	pod.Spec.Tolerations = slices.Clone(pod.Spec.Tolerations)
	tolerate(pod, corev1.TaintEffectNoExecute, corev1.TaintNodeNotReady, corev1.TaintNodeUnreachable)
	tolerate(pod, corev1.TaintEffectNoSchedule,
		corev1.TaintNodeDiskPressure, corev1.TaintNodeMemoryPressure, corev1.TaintNodePIDPressure, corev1.TaintNodeUnschedulable)
	if pod.Spec.HostNetwork {
		tolerate(pod, corev1.TaintEffectNoSchedule, corev1.TaintNodeNetworkUnavailable)
	}
	return &blueprint{set: set, pod: pod, required: nodeaffinity.GetRequiredNodeAffinity(pod)}
}

// tolerate also lifts any time limit that the template puts on the same toleration.
func tolerate(pod *corev1.Pod, effect corev1.TaintEffect, keys ...string) {
	for _, key := range keys {
		fixed, had := corev1.Toleration{Key: key, Operator: corev1.TolerationOpExists, Effect: effect}, false
		for i := range pod.Spec.Tolerations {
			if fixed.MatchToleration(&pod.Spec.Tolerations[i]) {
				pod.Spec.Tolerations[i], had = fixed, true
			}
		}
		if !had {
			pod.Spec.Tolerations = append(pod.Spec.Tolerations, fixed)
		}
	}
}

func (b *blueprint) fit(node *corev1.Node) fit {
	// A term that does not parse matches no node.
	if matches, _ := b.required.Match(node); !matches || b.pod.Spec.NodeName != "" && b.pod.Spec.NodeName != node.Name {
		return unfit
	}
	result := wanted
	for i := range node.Spec.Taints {
		switch taint := &node.Spec.Taints[i]; {
		case helpers.TolerationsTolerateTaint(klog.Logger{}, b.pod.Spec.Tolerations, taint, false):
		case taint.Effect == corev1.TaintEffectNoExecute:
			return unfit
		case taint.Effect == corev1.TaintEffectNoSchedule:
			result = mayStay
		}
	}
	return result
}

// updated reports whether a Pod has the present template.
func (b *blueprint) updated(pod *corev1.Pod) bool {
	return pod.Labels[hashLabel] == b.pod.Labels[hashLabel] || pod.Labels[generationLabel] == b.pod.Labels[generationLabel]
}

// podFor returns a Pod that the scheduler can put on one node only.
func (b *blueprint) podFor(node string) *corev1.Pod {
	pod, affinity, ofNodes := *b.pod, corev1.Affinity{}, corev1.NodeAffinity{}
	if pod.Spec.Affinity != nil {
		affinity = *pod.Spec.Affinity
	}
	if affinity.NodeAffinity != nil {
		ofNodes = *affinity.NodeAffinity
	}
	ofNodes.RequiredDuringSchedulingIgnoredDuringExecution = &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{
		MatchFields: []corev1.NodeSelectorRequirement{{Key: metav1.ObjectNameField, Operator: corev1.NodeSelectorOpIn, Values: []string{node}}},
	}}}
	affinity.NodeAffinity, pod.Spec.Affinity = &ofNodes, &affinity
	return &pod
}

// nodeOf returns the node that a Pod is on or is meant for, if any.
func nodeOf(pod *corev1.Pod) string {
	affinity := pod.Spec.Affinity
	if pod.Spec.NodeName != "" || affinity == nil || affinity.NodeAffinity == nil || affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution == nil {
		return pod.Spec.NodeName
	}
	for _, term := range affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms {
		for _, field := range term.MatchFields {
			if field.Key == metav1.ObjectNameField && field.Operator == corev1.NodeSelectorOpIn && len(field.Values) == 1 {
				return field.Values[0]
			}
		}
	}
	return ""
}

// PodOn returns the Pod that a DaemonSet would put on a node, or nil.
func PodOn(set *appsv1.DaemonSet, node *corev1.Node) *corev1.Pod {
	if b := newBlueprint(set, ""); b.fit(node) == wanted {
		return b.podFor(node.Name)
	}
	return nil
}
