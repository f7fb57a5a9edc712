package placement

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
)

const host, zone = corev1.LabelHostname, corev1.LabelTopologyZone

var seeds = flag.Int("seeds", 50, "how many random histories to try")

// trialRun makes the same random changes to a Cluster and to the naive scheduler.
type trialRun struct {
	*testing.T
	*rand.Rand
	naive
	cluster   *Cluster
	templates []*corev1.Pod
	made      int
	// waiting holds the Pods that found no node, and that nothing since was said to help.
	waiting map[*corev1.Pod]*Wait
}

func pick[T any](r *trialRun, from ...T) T { return from[r.IntN(len(from))] }

func (r *trialRun) oneIn(n int) bool { return r.IntN(n) == 0 }

// some returns mostly nothing, and otherwise one or two.
func some[T any](r *trialRun, rarity int, one func() T) (made []T) {
	if r.oneIn(rarity) {
		for range pick(r, 1, 1, 2) {
			made = append(made, one())
		}
	}
	return made
}

func (r *trialRun) labels() map[string]string {
	return map[string]string{"app": pick(r, "a", "b", "c"), "track": pick(r, "new", "old")}
}

func (r *trialRun) selector() *metav1.LabelSelector {
	operator := pick(r, metav1.LabelSelectorOpIn, metav1.LabelSelectorOpNotIn)
	return pick(r, &metav1.LabelSelector{MatchLabels: r.labels()}, &metav1.LabelSelector{MatchLabels: map[string]string{"app": pick(r, "a", "b", "c")}},
		&metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{{Key: "app", Operator: operator, Values: []string{"a", "b"}}}})
}

func (r *trialRun) affinity(rarity int) *corev1.PodAffinity {
	term := func() corev1.PodAffinityTerm {
		return corev1.PodAffinityTerm{
			TopologyKey: pick(r, host, host, zone, "rack"), LabelSelector: r.selector(), Namespaces: pick(r, nil, nil, []string{"x", "y"}),
			NamespaceSelector: pick(r, nil, nil, nil, &metav1.LabelSelector{}, r.selector()),
		}
	}
	return &corev1.PodAffinity{
		RequiredDuringSchedulingIgnoredDuringExecution: some(r, rarity, term),
		PreferredDuringSchedulingIgnoredDuringExecution: some(r, rarity, func() corev1.WeightedPodAffinityTerm {
			return corev1.WeightedPodAffinityTerm{Weight: pick[int32](r, 1, 30), PodAffinityTerm: term()}
		}),
	}
}

func amounts(cpu, gibibytes int64) corev1.ResourceList {
	return corev1.ResourceList{"cpu": *resource.NewQuantity(cpu, resource.DecimalSI), "memory": *resource.NewQuantity(gibibytes<<30, resource.BinarySI)}
}

// template makes a Pod. In a plain run most differ only in labels, and so share views.
func (r *trialRun) template(rarity int) *corev1.Pod {
	c := corev1.Container{Image: pick(r, "big", "small"), Resources: corev1.ResourceRequirements{Requests: amounts(1, 1)}}
	spec := corev1.PodSpec{Priority: new(int32(0)), Affinity: &corev1.Affinity{
		NodeAffinity: &corev1.NodeAffinity{}, PodAffinity: r.affinity(2 * rarity), PodAntiAffinity: (*corev1.PodAntiAffinity)(r.affinity(rarity)),
	}}
	if r.oneIn(rarity - 1) {
		c.Resources.Requests, spec.Priority = pick(r, nil, amounts(2, 1), amounts(1, 4)), new(pick[int32](r, 0, 1, 2))
		c.Ports = pick(r, nil, nil, []corev1.ContainerPort{{HostPort: 80}})
		spec.Tolerations = pick(r, nil, []corev1.Toleration{{Key: "hard", Operator: corev1.TolerationOpExists}})
		spec.NodeSelector = pick(r, nil, nil, map[string]string{"disk": "ssd"})
		spec.Affinity.NodeAffinity.PreferredDuringSchedulingIgnoredDuringExecution = some(r, 2, func() corev1.PreferredSchedulingTerm {
			wanted := corev1.NodeSelectorRequirement{Key: zone, Operator: corev1.NodeSelectorOpIn, Values: []string{pick(r, "1", "2")}}
			return corev1.PreferredSchedulingTerm{Weight: pick[int32](r, 5, 9), Preference: corev1.NodeSelectorTerm{MatchExpressions: []corev1.NodeSelectorRequirement{wanted}}}
		})
	}
	spec.TopologySpreadConstraints = some(r, rarity, func() corev1.TopologySpreadConstraint {
		return corev1.TopologySpreadConstraint{
			TopologyKey: pick(r, host, zone, "rack"), MaxSkew: pick[int32](r, 1, 2), LabelSelector: r.selector(), MatchLabelKeys: pick(r, nil, []string{"track"}),
			WhenUnsatisfiable: pick(r, corev1.DoNotSchedule, corev1.ScheduleAnyway), MinDomains: pick(r, nil, nil, new(int32(3))),
			NodeAffinityPolicy: pick(r, nil, new(corev1.NodeInclusionPolicyIgnore)), NodeTaintsPolicy: pick(r, nil, new(corev1.NodeInclusionPolicyHonor)),
		}
	})
	spec.Containers = []corev1.Container{c}
	return &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: pick(r, "x", "x", "y"), Labels: r.labels()}, Spec: spec}
}

func (r *trialRun) newPod() *corev1.Pod {
	pod := *pick(r, r.templates...)
	if r.made++; r.oneIn(3) {
		pod.Labels = r.labels()
	}
	if r.oneIn(6) {
		named := corev1.NodeSelectorRequirement{Key: "metadata.name", Operator: corev1.NodeSelectorOpIn, Values: []string{r.nodeName()}}
		pod.Spec.Affinity = pod.Spec.Affinity.DeepCopy()
		pod.Spec.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution = &corev1.NodeSelector{
			NodeSelectorTerms: []corev1.NodeSelectorTerm{{MatchFields: []corev1.NodeSelectorRequirement{named}}},
		}
	}
	pod.UID = types.UID(fmt.Sprint(r.made))
	return &pod
}

func (r *trialRun) nodeName() string { return fmt.Sprint("n", r.IntN(12)) }

func (r *trialRun) changeNode() {
	name := r.nodeName()
	n := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{
		host: name, zone: pick(r, "1", "2", "3"), "rack": fmt.Sprint(r.IntN(20)), "disk": pick(r, "ssd", "hdd"),
	}}}
	delete(n.Labels, pick(r, host, zone, "rack", "", "", "", "", "", "", ""))
	n.Spec.Unschedulable, n.Spec.Taints = r.oneIn(12), some(r, 4, func() corev1.Taint {
		return pick(r, corev1.Taint{Key: "hard", Effect: corev1.TaintEffectNoSchedule}, corev1.Taint{Key: "soft", Effect: corev1.TaintEffectPreferNoSchedule})
	})
	n.Status.Allocatable = amounts(pick[int64](r, 2, 4, 8), pick[int64](r, 4, 16))
	n.Status.Allocatable["pods"] = resource.MustParse("5")
	n.Status.Images = pick(r, nil, []corev1.ContainerImage{{Names: []string{"big:latest"}, SizeBytes: 900 << 20}})
	if r.nodes[name] = n; r.oneIn(6) && len(r.nodes) > 1 {
		delete(r.nodes, name)
	}
	if r.cluster.SetNode(name, r.nodes[name]) {
		clear(r.waiting)
	}
}

func (r *trialRun) changeNamespace(name string) {
	r.namespaces[name] = r.labels()
	if r.cluster.SetNamespace(name, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Labels: r.namespaces[name]}}) {
		maps.DeleteFunc(r.waiting, func(_ *corev1.Pod, w *Wait) bool { return w.Relational() })
	}
}

func (r *trialRun) changeService() {
	s := &corev1.Service{ObjectMeta: metav1.ObjectMeta{Namespace: "x", Name: pick(r, "s", "t", "u")}, Spec: corev1.ServiceSpec{Selector: r.labels()}}
	delete(s.Spec.Selector, pick(r, "app", "track", "track", ""))
	r.cluster.SetService(r.services[s.Name], s)
	r.services[s.Name] = s
}

// put records a version of a Pod. One that is neither placed nor nominated is removed.
func (r *trialRun) put(pod corev1.Pod, node, nominated string) {
	pod.Spec.NodeName, pod.Status.NominatedNodeName = node, nominated
	r.pods = slices.DeleteFunc(r.pods, func(p *corev1.Pod) bool { return p.UID == pod.UID })
	var changes []Change
	switch {
	case node != "":
		r.pods, changes = append(r.pods, &pod), r.cluster.Place(&pod, node)
	case nominated != "":
		r.pods, changes = append(r.pods, &pod), r.cluster.Nominate(&pod, nominated)
	default:
		changes = r.cluster.Remove(pod.UID)
	}
	maps.DeleteFunc(r.waiting, func(_ *corev1.Pod, w *Wait) bool { return slices.ContainsFunc(changes, w.HelpedBy) })
}

func (r *trialRun) changePod() {
	pod := *pick(r, r.pods...)
	switch r.IntN(5) {
	case 0:
		pod.Labels = r.labels()
	case 1:
		pod.DeletionTimestamp = &metav1.Time{}
	default:
		pod.Spec.NodeName, pod.Status.NominatedNodeName = "", ""
	}
	r.put(pod, pod.Spec.NodeName, pod.Status.NominatedNodeName)
}

// canPreempt reports whether a node would do without its lesser Pods.
func (r *trialRun) canPreempt(pod *corev1.Pod, n *corev1.Node) bool {
	said := strings.Join(r.reasons(r.pods, pod, n), "")
	rest := slices.DeleteFunc(slices.Clone(r.pods), func(p *corev1.Pod) bool { return p.Spec.NodeName == n.Name && *p.Spec.Priority < *pod.Spec.Priority })
	return !strings.Contains(said, "pod affinity") && r.reasons(rest, pod, n) == nil
}

func (r *trialRun) schedule() {
	pod := r.newPod()
	want := r.scores(pod)
	explained, viewed := map[string]Scores{}, map[string]int64{}
	for _, a := range r.cluster.Explain(pod, nil) {
		if a.Rejections == nil {
			explained[a.Node] = a.Scores
		}
	}
	cohorts, candidates := r.cluster.viewFor(r.cluster.questionOf(pod, r.cluster.needsOf(pod))).fitting()
	for i, h := range cohorts {
		for _, t := range h.tiers {
			for _, e := range t.entries {
				viewed[e.node.name] = candidates[i].scores.Total() + t.score
			}
		}
	}
	if !maps.Equal(explained, want) || !maps.EqualFunc(viewed, want, func(total int64, s Scores) bool { return total == s.Total() }) {
		r.Fatalf("for %v\nexplained %v\nviewed %v\nwant %v", pod, explained, viewed, want)
	}

	d := r.cluster.Decide(pod, nil)
	if len(want) > 0 {
		if d.Node == "" || viewed[d.Node] != slices.Max(slices.Collect(maps.Values(viewed))) {
			r.Fatalf("chose %q from %v", d.Node, viewed)
		}
		r.put(*pod, d.Node, "")
		return
	}
	if said, _, _ := strings.Cut(d.Diagnosis, " preemption"); d.Node != "" || said != r.diagnosis(pod) {
		r.Fatalf("got %+v, want %s", d, r.diagnosis(pod))
	}
	possible := slices.ContainsFunc(slices.Collect(maps.Values(r.nodes)), func(n *corev1.Node) bool { return r.canPreempt(pod, n) })
	if possible != (d.Nominated != "") {
		r.Fatalf("got %+v, but that preemption helps is %v", d, possible)
	}
	if !possible {
		r.waiting[pod] = d.Wait
		return
	}
	rest := slices.DeleteFunc(slices.Clone(r.pods), func(p *corev1.Pod) bool {
		return slices.Contains(d.Victims, p) && *p.Spec.Priority < *pod.Spec.Priority
	})
	if said := r.reasons(rest, pod, r.nodes[d.Nominated]); said != nil {
		r.Fatalf("without the victims: %v", said)
	}
	r.put(*pod, "", d.Nominated)
}

func TestAgreesWithANaiveScheduler(t *testing.T) {
	for seed := range uint64(*seeds) {
		t.Run(fmt.Sprint("seed", seed), func(t *testing.T) {
			r := &trialRun{
				T: t, Rand: rand.New(rand.NewPCG(seed, 1)), cluster: NewCluster(rand.New(rand.NewPCG(seed, 2))), waiting: map[*corev1.Pod]*Wait{},
				naive: naive{nodes: map[string]*corev1.Node{}, namespaces: map[string]labels.Set{}, services: map[string]*corev1.Service{}},
			}
			r.changeNamespace("x")
			r.changeNamespace("y")
			rarity := pick(r, 2, 3, 8)
			for range 6 {
				r.templates = append(r.templates, r.template(rarity))
				r.changeNode()
				r.changeNode()
				r.changeService()
			}
			for range 150 {
				r.step()
			}
		})
	}
}

func (r *trialRun) step() {
	switch roll := r.IntN(100); {
	case roll < 3:
		r.changeNode()
	case roll < 4:
		r.changeNamespace(pick(r, "x", "y"))
	case roll < 6:
		r.changeService()
	case roll < 12:
		r.put(*r.newPod(), r.nodeName(), "")
	case roll < 20:
		r.put(*r.newPod(), "", r.nodeName())
	case roll < 48 && len(r.pods) > 0:
		r.changePod()
	default:
		r.schedule()
	}
	// No wake-up is missed.
	for pod := range r.waiting {
		if d := r.cluster.Decide(pod, nil); d.Node != "" {
			r.Fatalf("%v was left to wait, but fits on %s", pod, d.Node)
		}
	}
}
