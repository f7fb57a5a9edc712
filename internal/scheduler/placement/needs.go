package placement

import (
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	helpers "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"k8s.io/klog/v2"

	"github.com/proa-project/proa/internal/object"
)

// needs is a Pod's spec as filters and scores read it. Pods with equal keys share one, so
// whatever is added here must be added to a key.
type needs struct {
	// placesKey covers what makes a node acceptable or likeable whatever runs there.
	placesKey   string
	tolerations []corev1.Toleration
	required    nodeaffinity.RequiredNodeAffinity
	preferred   *nodeaffinity.PreferredSchedulingTerms
	// pinned says that no node will do but those in names.
	pinned bool
	names  []string

	// shapeKey covers placesKey, and all else that a node alone can answer.
	shapeKey  string
	footprint Footprint
	priority  int32

	// rulesKey covers what speaks of other Pods.
	rulesKey string
	terms    []*term
	spread   []constraint
}

// precedent is a Pod whose needs are known.
type precedent struct {
	pod   *corev1.Pod
	needs *needs
}

// needsOf is quick for siblings, whose specs share their memory and so compare at a glance.
func (c *Cluster) needsOf(pod *corev1.Pod) *needs {
	if len(pod.Spec.Containers) == 0 || reportsResources(pod) {
		return c.compile(pod)
	}
	known := remember(c.precedents, &pod.Spec.Containers[0], func() *precedent { return &precedent{pod, c.compile(pod)} })
	if known.pod != pod && !alike(known.pod, pod) {
		*known = precedent{pod, c.compile(pod)}
	}
	return known.needs
}

// alike passes over what a binding adds: the node's name, and labels, which only spreading reads.
func alike(a, b *corev1.Pod) bool {
	spec := &b.Spec
	if spec.NodeName != a.Spec.NodeName {
		spec = new(b.Spec)
		spec.NodeName = a.Spec.NodeName
	}
	return a.Namespace == b.Namespace && (len(spec.TopologySpreadConstraints) == 0 || maps.Equal(a.Labels, b.Labels)) && object.Equal(&a.Spec, spec)
}

func (c *Cluster) compile(pod *corev1.Pod) *needs {
	s := &pod.Spec
	places := corev1.PodSpec{Tolerations: s.Tolerations, NodeSelector: s.NodeSelector}
	relations := corev1.PodSpec{TopologySpreadConstraints: s.TopologySpreadConstraints}
	if a := s.Affinity; a != nil {
		places.Affinity = &corev1.Affinity{NodeAffinity: a.NodeAffinity}
		relations.Affinity = &corev1.Affinity{PodAffinity: a.PodAffinity, PodAntiAffinity: a.PodAntiAffinity}
	}
	footprint, priority := FootprintOf(pod), helpers.PodPriority(pod)
	placesKey, rulesKey := encode(&places), ""
	if s.Affinity != nil || len(s.TopologySpreadConstraints) > 0 {
		k := key{}.text(pod.Namespace).text(encode(&relations))
		for _, constraint := range s.TopologySpreadConstraints {
			for _, name := range constraint.MatchLabelKeys {
				value, labelled := pod.Labels[name]
				k = k.flag(labelled).text(value)
			}
		}
		rulesKey = string(k)
	}
	shapeKey := string(footprint.key().number(int64(priority)).text(placesKey))

	return remember(c.needs, shapeKey+rulesKey, func() *needs {
		n := &needs{
			placesKey: placesKey, tolerations: s.Tolerations, required: nodeaffinity.GetRequiredNodeAffinity(pod),
			shapeKey: shapeKey, footprint: footprint, priority: priority,
			rulesKey: rulesKey, terms: termsOf(pod), spread: constraintsOf(pod),
		}
		if s.Affinity != nil && s.Affinity.NodeAffinity != nil {
			// Terms that do not parse prefer nothing.
			n.preferred, _ = nodeaffinity.NewPreferredSchedulingTerms(s.Affinity.NodeAffinity.PreferredDuringSchedulingIgnoredDuringExecution)
			n.names, n.pinned = namedNodes(s.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution)
		}
		return n
	})
}

func encode(part interface{ Marshal() ([]byte, error) }) string {
	encoded, _ := part.Marshal() // it was stored in this encoding
	return string(encoded)
}

// Pinned returns the only nodes that a Pod may go to, if it names them as a DaemonSet's does.
func Pinned(pod *corev1.Pod) (names []string, pinned bool) {
	if affinity := pod.Spec.Affinity; affinity != nil && affinity.NodeAffinity != nil {
		return namedNodes(affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution)
	}
	return nil, false
}

// namedNodes returns the only nodes that a selector can match, if each of its terms names some.
func namedNodes(selector *corev1.NodeSelector) (names []string, pinned bool) {
	if selector == nil || len(selector.NodeSelectorTerms) == 0 {
		return nil, false
	}
	for _, term := range selector.NodeSelectorTerms {
		var common []string
		named := false
		for _, field := range term.MatchFields {
			switch {
			case field.Key != metav1.ObjectNameField || field.Operator != corev1.NodeSelectorOpIn:
			case named:
				common = slices.DeleteFunc(common, func(name string) bool { return !slices.Contains(field.Values, name) })
			default:
				common, named = slices.Clone(field.Values), true
			}
		}
		if !named {
			return nil, false
		}
		names = append(names, common...)
	}
	slices.Sort(names)
	return slices.Compact(names), true
}

func (pod *needs) tolerates(taint *corev1.Taint) bool {
	return helpers.TolerationsTolerateTaint(klog.Logger{}, pod.tolerations, taint, false)
}

// barringTaint returns the first taint that keeps the Pod off a node, or nil.
func (pod *needs) barringTaint(n *node) *corev1.Taint {
	for i := range n.taints {
		if taint := &n.taints[i]; taint.Effect != corev1.TaintEffectPreferNoSchedule && !pod.tolerates(taint) {
			return taint
		}
	}
	return nil
}

func (pod *needs) selects(n *node) bool {
	matches, _ := pod.required.Match(n.object) // a term that does not parse matches nothing
	return matches
}

// imagesOf lists a Pod's images as nodes report them, once for each container.
func imagesOf(pod *corev1.Pod) (images []string) {
	for _, containers := range [][]corev1.Container{pod.Spec.InitContainers, pod.Spec.Containers} {
		for i := range containers {
			image := containers[i].Image
			if !strings.Contains(image[strings.LastIndex(image, "/")+1:], ":") {
				image += ":latest"
			}
			images = append(images, image)
		}
	}
	return images
}
