package explain

import (
	"fmt"
	"maps"
	"slices"
	"sort"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	helpers "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/klog/v2"

	"github.com/proa-project/proa/internal/client"
	"github.com/proa-project/proa/internal/controller/podstate"
	"github.com/proa-project/proa/internal/nearest"
	"github.com/proa-project/proa/internal/object"
	"github.com/proa-project/proa/internal/scheduler/claims"
	"github.com/proa-project/proa/internal/scheduler/placement"
	"github.com/proa-project/proa/internal/storage"
)

func isCordon(taint corev1.Taint) bool {
	return taint.Key == corev1.TaintNodeUnschedulable && taint.Effect == corev1.TaintEffectNoSchedule
}

func barringTaints(pod *corev1.Pod, node *corev1.Node) []corev1.Taint {
	return slices.DeleteFunc(slices.Clone(node.Spec.Taints), func(taint corev1.Taint) bool {
		return taint.Effect == corev1.TaintEffectPreferNoSchedule || node.Spec.Unschedulable && isCordon(taint) ||
			helpers.TolerationsTolerateTaint(klog.Logger{}, pod.Spec.Tolerations, &taint, false)
	})
}

func unmetLabels(pod *corev1.Pod, node *corev1.Node) map[string]string {
	unmet := maps.Clone(pod.Spec.NodeSelector)
	maps.DeleteFunc(unmet, func(key, value string) bool { return labels.Set(node.Labels).Has(key) && node.Labels[key] == value })
	return unmet
}

func labelsText(set map[string]string) string { return labels.Set(set).String() }

// proposal is a change that would let a Pod onto one node.
type proposal struct {
	*inquiry
	pod  *corev1.Pod
	node *corev1.Node

	steps    []string
	edits    []edit
	commands []Command
	// others are fixes of another kind.
	others []Fix
}

func (p *proposal) edit(step string, apply edit) {
	p.steps, p.edits = append(p.steps, step), append(p.edits, apply)
}

func (p *proposal) apply(spec *corev1.PodSpec) {
	for _, apply := range p.edits {
		apply(spec)
	}
}

func (p *proposal) changed() *corev1.Pod {
	pod := p.pod.DeepCopy()
	pod.Status = corev1.PodStatus{}
	p.apply(&pod.Spec)
	return pod
}

// smallestChange removes each of a node's objections, and offers that only if the scheduler's filters then agree.
func (q *inquiry) smallestChange(pod *corev1.Pod, node *corev1.Node, rejections []placement.Rejection) []Fix {
	p := &proposal{inquiry: q, pod: pod, node: node}
	supposed := node.DeepCopy()
	if node.Spec.Unschedulable {
		supposed.Spec.Unschedulable = false
		supposed.Spec.Taints = slices.DeleteFunc(supposed.Spec.Taints, isCordon)
	}
	q.placed.SetNode(node.Name, supposed)
	defer q.placed.SetNode(node.Name, node)
	// A filter tells only of the first thing that it finds, so another may show once that is out of the way.
	const rounds = 4
	for round := 0; len(rejections) > 0 && round < rounds; round++ {
		before := len(p.steps)
		for _, r := range rejections {
			p.answer(r)
		}
		changed := p.changed()
		all := q.assess(changed, q.demandOf(changed))
		if rejections = all[max(0, slices.IndexFunc(all, func(a placement.Assessment) bool { return a.Node == node.Name }))].Rejections; len(p.steps) == before {
			break
		}
	}
	var fixes []Fix
	if len(rejections) == 0 {
		summary := strings.Join(p.steps, ", and ") + ". It then fits on " + node.Name + "."
		change := fix(strings.ToUpper(summary[:1]) + summary[1:])
		if p.edits != nil {
			change = q.change(pod, change.Summary, p.apply)
		}
		fixes = []Fix{fix(change.Summary, append(p.commands, change.Commands...)...)}
	}
	for _, other := range p.others { // each round offers them anew
		if !slices.ContainsFunc(fixes, func(f Fix) bool { return f.Summary == other.Summary && f.Script == other.Script }) {
			fixes = append(fixes, other)
		}
	}
	return slices.Concat(fixes, q.fewerReplicas(pod), q.rollBack(pod))
}

func (p *proposal) answer(r placement.Rejection) {
	switch r.Filter {
	case placement.NodeUnschedulable:
		p.steps, p.commands = append(p.steps, "uncordon the node"), append(p.commands, on(p.node, "uncordon"))
	case placement.TaintToleration:
		for _, taint := range barringTaints(p.pod, p.node) {
			p.edit("tolerate "+taint.ToString(), func(spec *corev1.PodSpec) {
				spec.Tolerations = append(spec.Tolerations, corev1.Toleration{Key: taint.Key, Value: taint.Value, Effect: taint.Effect})
			})
		}
	case placement.NodeAffinity:
		p.answerSelector()
	case placement.NodePorts:
		p.edit(fmt.Sprintf("give up the host port %d for a Service", r.Wanted), func(spec *corev1.PodSpec) {
			for _, c := range containersOf(spec) {
				for i := range c.Ports {
					if int64(c.Ports[i].HostPort) == r.Wanted && !spec.HostNetwork {
						c.Ports[i].HostPort = 0
					}
				}
			}
		})
	case placement.NodeResourcesFit:
		p.answerShortage(corev1.ResourceName(r.Subject), r)
	case placement.PodTopologySpread:
		p.edit("make the spread over "+r.Subject+" a preference", func(spec *corev1.PodSpec) {
			for i := range spec.TopologySpreadConstraints {
				if c := &spec.TopologySpreadConstraints[i]; c.TopologyKey == r.Subject {
					c.WhenUnsatisfiable, c.MinDomains = corev1.ScheduleAnyway, nil
				}
			}
		})
	case placement.InterPodAffinity:
		p.answerAffinity(r)
	case placement.VolumeRestrictions:
		p.answerRival()
	case placement.VolumeBinding, placement.VolumeZone:
		p.others = append(p.others, fix("Add a node where its volume is, or make its claim anew, which loses the data."))
	}
}

func (p *proposal) answerSelector() {
	unmet := unmetLabels(p.changed(), p.node)
	for _, key := range slices.Sorted(maps.Keys(unmet)) {
		if has := p.node.Labels[key]; nearest.Matches(unmet[key], []string{has}) != nil {
			p.edit(fmt.Sprintf("select %s=%s in place of %s", key, has, unmet[key]), func(spec *corev1.PodSpec) { spec.NodeSelector = with(spec.NodeSelector, key, has) })
			continue
		}
		p.edit(fmt.Sprintf("drop %s=%s from the nodeSelector", key, unmet[key]), func(spec *corev1.PodSpec) { delete(spec.NodeSelector, key) })
		if !labels.Set(p.node.Labels).Has(key) {
			p.others = append(p.others, fix("If the node is of that kind, label it.", on(p.node, "label", key+"="+unmet[key])))
		}
	}
	if len(unmet) == 0 {
		p.edit("drop the required node affinity", func(spec *corev1.PodSpec) {
			if spec.Affinity != nil && spec.Affinity.NodeAffinity != nil {
				spec.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution = nil
			}
		})
	}
}

func (p *proposal) answerAffinity(r placement.Rejection) {
	relax := func(required *[]corev1.PodAffinityTerm, preferred *[]corev1.WeightedPodAffinityTerm) {
		for _, term := range *required {
			*preferred = append(*preferred, corev1.WeightedPodAffinityTerm{Weight: 100, PodAffinityTerm: term})
		}
		*required = nil
	}
	switch {
	case strings.Contains(r.Reason, "existing"):
		p.others = append(p.others, fix("Add a node. It is the anti-affinity of the Pods there that keeps this one away."))
	case strings.Contains(r.Reason, "anti-affinity"):
		p.edit("make the anti-affinity a preference", func(spec *corev1.PodSpec) {
			if spec.Affinity != nil && spec.Affinity.PodAntiAffinity != nil {
				a := spec.Affinity.PodAntiAffinity
				relax(&a.RequiredDuringSchedulingIgnoredDuringExecution, &a.PreferredDuringSchedulingIgnoredDuringExecution)
			}
		})
	default:
		p.edit("make the affinity to other Pods a preference", func(spec *corev1.PodSpec) {
			if spec.Affinity != nil && spec.Affinity.PodAffinity != nil {
				a := spec.Affinity.PodAffinity
				relax(&a.RequiredDuringSchedulingIgnoredDuringExecution, &a.PreferredDuringSchedulingIgnoredDuringExecution)
			}
		})
	}
}

func (p *proposal) answerRival() {
	for i := range p.pod.Spec.Volumes {
		name := storage.ClaimName(p.pod, &p.pod.Spec.Volumes[i])
		for _, other := range client.List[*corev1.Pod](p, storage.Users(object.Key{Namespace: p.pod.Namespace, Name: name})) {
			if name != "" && other.Spec.NodeName != "" && !podstate.Finished(other) {
				p.others = append(p.others, fix(fmt.Sprintf("The claim %s is for one Pod at a time. Stop the one that has it.", name), on(other, "delete", "--wait=false")))
			}
		}
	}
}

// scaled lowers the requests for a resource so that the Pod's come to at most some value.
func scaled(name corev1.ResourceName, from, to int64) edit {
	return func(spec *corev1.PodSpec) {
		lists := []*corev1.ResourceRequirements{spec.Resources}
		for _, c := range containersOf(spec) {
			lists = append(lists, &c.Resources)
		}
		for _, r := range slices.DeleteFunc(lists, func(r *corev1.ResourceRequirements) bool { return r == nil }) {
			request, stated := r.Requests[name]
			if !stated {
				request = r.Limits[name]
			}
			if value := valueOf(name, request); value > 0 {
				lowered := resource.MustParse(amount(name, int64(float64(value)*float64(to)/float64(from))))
				// Only CPU, memory and storage may have a limit above the request.
				if r.Requests = with(r.Requests, name, lowered); strings.ContainsAny(string(name), "/") || strings.HasPrefix(string(name), corev1.ResourceHugePagesPrefix) {
					r.Limits = with(r.Limits, name, lowered)
				}
			}
		}
	}
}

// answerShortage finds the largest request at which all of a workload's Pods would fit in the room
// that is free now, since a change of the template replaces them all.
func (p *proposal) answerShortage(name corev1.ResourceName, r placement.Rejection) {
	p.others = append(p.others, fix(fmt.Sprintf("Add a node that has %s %s free.", amount(name, r.Wanted), name)))
	replicas, _ := replicasOf(p.workloadOf(p.pod))
	var free []int64
	trial := p.changed()
	const beyondAnyNode = 1 << 50 // so that each says how much it has
	scaled(name, r.Wanted, beyondAnyNode)(&trial.Spec)
	for _, a := range p.assess(trial, p.demandOf(trial)) {
		if i := slices.IndexFunc(a.Rejections, func(r placement.Rejection) bool { return r.Subject == string(name) }); i >= 0 && (len(a.Rejections) == 1 || a.Node == p.node.Name) {
			free = append(free, max(0, a.Rejections[i].Limit-a.Rejections[i].Used))
		}
	}
	largest := int64(sort.Search(int(r.Limit-r.Used), func(less int) bool {
		var room int64
		for _, each := range free {
			room += each / int64(less+1)
		}
		return room < int64(max(replicas, 1))
	}))
	// A request that is cut to a sliver would be a lie.
	const leastShare = 100
	if name == corev1.ResourcePods || largest <= r.Wanted/leastShare {
		return
	}
	step := fmt.Sprintf("lower its request for %s from %s to %s, if that is enough for it", name, amount(name, r.Wanted), amount(name, largest))
	if largest < r.Limit-r.Used {
		step += fmt.Sprintf(" (%s would do for one Pod, but not for %d)", amount(name, r.Limit-r.Used), replicas)
	}
	p.edit(step, scaled(name, r.Wanted, largest))
}

// withoutSurge returns a fix if a Pod of a rollout would fit in the place of an old one.
func (q *inquiry) withoutSurge(pod *corev1.Pod, demand *claims.Demand) []Fix {
	d, is := q.workloadOf(pod).(*appsv1.Deployment)
	if !is || d.Spec.Strategy.RollingUpdate == nil || d.Status.AvailableReplicas < *d.Spec.Replicas {
		return nil
	}
	for _, set := range q.setsOf(d) {
		placed := slices.DeleteFunc(q.ownedPods(set.UID, set.Namespace), func(old *corev1.Pod) bool { return old.Spec.NodeName == "" || !podstate.Active(old) })
		if len(placed) == 0 || metav1.IsControlledBy(pod, set) {
			continue
		}
		q.placed.Remove(placed[0].UID)
		helps := slices.ContainsFunc(q.assess(pod, demand), fits)
		if q.placed.Place(placed[0], placed[0].Spec.NodeName); helps {
			return []Fix{fix("Let it stop an old Pod first, and be one short meanwhile. The new one fits in its place.", patch(d, 1, "spec", "strategy", "rollingUpdate", "maxUnavailable"))}
		}
	}
	return nil
}

// fewerReplicas returns a fix if others just like a Pod have found nodes.
func (q *inquiry) fewerReplicas(pod *corev1.Pod) []Fix {
	owner, workload := metav1.GetControllerOf(pod), q.workloadOf(pod)
	wanted, scales := replicasOf(workload)
	if owner == nil || !scales {
		return nil
	}
	var placed int32
	for _, other := range q.ownedPods(owner.UID, pod.Namespace) {
		if other.Spec.NodeName != "" && podstate.Active(other) {
			placed++
		}
	}
	// In a rollout, the Pods of another revision hold some of the room.
	if d, is := workload.(*appsv1.Deployment); placed == 0 || placed >= wanted || is && d.Status.Replicas > d.Status.UpdatedReplicas {
		return nil
	}
	return []Fix{fix(fmt.Sprintf("Make do with the %d that fit.", placed), scale(workload, placed))}
}

func (q *inquiry) ownedPods(owner types.UID, namespace string) []*corev1.Pod {
	return client.List[*corev1.Pod](q, object.Query{Namespace: namespace, Index: object.ByOwner, Value: string(owner)})
}
