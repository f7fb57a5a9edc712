package placement

import (
	"maps"
	"math"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// scores returns those of the nodes that fit.
func (w *naive) scores(pod *corev1.Pod) map[string]Scores {
	var fitting []*corev1.Node
	for _, n := range w.nodes {
		if w.reasons(w.pods, pod, n) == nil {
			fitting = append(fitting, n)
		}
	}
	dislike, _, mostDislike := measure(fitting, func(n *corev1.Node) int64 { return int64(len(untolerated(pod, n, true))) })
	liking, _, mostLiking := measure(fitting, func(n *corev1.Node) (sum int64) {
		for _, t := range pod.Spec.Affinity.NodeAffinity.PreferredDuringSchedulingIgnoredDuringExecution {
			if wanted := t.Preference.MatchExpressions[0]; n.Labels[wanted.Key] == wanted.Values[0] {
				sum += int64(t.Weight)
			}
		}
		return sum
	})
	company, leastCompany, mostCompany := measure(fitting, func(n *corev1.Node) int64 { return w.company(pod, n) })
	spread, all := w.spreadScores(pod, fitting), map[string]Scores{}
	for _, n := range fitting {
		s := w.ownScores(pod, n)
		s.TaintToleration, s.NodeAffinity = 3*(100-100*dislike[n]/max(mostDislike, 1)), 2*(100*liking[n]/max(mostLiking, 1))
		if s.PodTopologySpread = 2 * spread[n]; mostCompany > leastCompany {
			s.InterPodAffinity = 2 * int64(100*(float64(company[n]-leastCompany)/float64(mostCompany-leastCompany)))
		}
		all[n.Name] = s
	}
	return all
}

func measure(nodes []*corev1.Node, of func(*corev1.Node) int64) (values map[*corev1.Node]int64, least, most int64) {
	values, least, most = map[*corev1.Node]int64{}, math.MaxInt64, math.MinInt64
	for _, n := range nodes {
		values[n] = of(n)
		least, most = min(least, values[n]), max(most, values[n])
	}
	return values, least, most
}

func (w *naive) ownScores(pod *corev1.Pod, n *corev1.Node) (s Scores) {
	before := podsOn(w.pods, n)
	after := append(slices.Clone(before), pod)
	free := func(name corev1.ResourceName, standIn int64) int64 {
		return max(capacity(n, name)-requests(after, name, standIn), 0) * 100 / capacity(n, name)
	}
	s.LeastAllocated = (free("cpu", 100) + free("memory", 200<<20*1000)) / 2
	balance := func(pods []*corev1.Pod) int64 {
		share := func(name corev1.ResourceName) float64 {
			return min(float64(requests(pods, name, 0))/float64(capacity(n, name)), 1)
		}
		return int64((1 - math.Abs(share("cpu")-share("memory"))/2) * 100)
	}
	if len(pod.Spec.Containers[0].Resources.Requests) > 0 {
		s.BalancedAllocation = 50 + (50+balance(after)-balance(before))/2
	}
	has := func(n *corev1.Node) bool {
		return n.Status.Images != nil && n.Status.Images[0].Names[0] == pod.Spec.Containers[0].Image+":latest"
	}
	if has(n) {
		holders := slices.DeleteFunc(slices.Collect(maps.Values(w.nodes)), func(n *corev1.Node) bool { return !has(n) })
		size := int64(float64(n.Status.Images[0].SizeBytes) * (float64(len(holders)) / float64(len(w.nodes))))
		s.ImageLocality = 100 * (min(max(size, 23<<20), 1000<<20) - 23<<20) / (977 << 20)
	}
	return s
}

func (w *naive) company(pod *corev1.Pod, n *corev1.Node) (sum int64) {
	for _, p := range w.pods {
		add := func(t corev1.PodAffinityTerm, owner, other *corev1.Pod, weight int32) {
			if w.together(n, p, t.TopologyKey) && w.termMatches(t, owner, other) {
				sum += int64(weight)
			}
		}
		for owner, other := range map[*corev1.Pod]*corev1.Pod{pod: p, p: pod} {
			for _, t := range owner.Spec.Affinity.PodAffinity.PreferredDuringSchedulingIgnoredDuringExecution {
				add(t.PodAffinityTerm, owner, other, t.Weight)
			}
			for _, t := range owner.Spec.Affinity.PodAntiAffinity.PreferredDuringSchedulingIgnoredDuringExecution {
				add(t.PodAffinityTerm, owner, other, -t.Weight)
			}
		}
		for _, t := range p.Spec.Affinity.PodAffinity.RequiredDuringSchedulingIgnoredDuringExecution {
			add(t, p, pod, 1)
		}
	}
	return sum
}

func (w *naive) spreadScores(pod *corev1.Pod, fitting []*corev1.Node) map[*corev1.Node]int64 {
	soft := slices.DeleteFunc(slices.Clone(pod.Spec.TopologySpreadConstraints), func(c corev1.TopologySpreadConstraint) bool {
		return c.WhenUnsatisfiable == corev1.DoNotSchedule
	})
	served := &metav1.LabelSelector{MatchLabels: map[string]string{}}
	for _, s := range w.services {
		if s.Namespace == pod.Namespace && labels.SelectorFromSet(s.Spec.Selector).Matches(labels.Set(pod.Labels)) {
			maps.Copy(served.MatchLabels, s.Spec.Selector)
		}
	}
	if pod.Spec.TopologySpreadConstraints == nil && len(served.MatchLabels) > 0 && pinOf(pod) == "" {
		soft = []corev1.TopologySpreadConstraint{{TopologyKey: host, MaxSkew: 3, LabelSelector: served}, {TopologyKey: zone, MaxSkew: 5, LabelSelector: served}}
	}
	if len(soft) == 0 {
		return nil
	}
	rated := slices.DeleteFunc(slices.Clone(fitting), func(n *corev1.Node) bool { return lacksKey(pod, n, corev1.ScheduleAnyway) })
	sums := map[*corev1.Node]float64{}
	for _, c := range soft {
		counts, domains := w.domainCounts(w.pods, pod, c), map[string]bool{}
		for _, n := range rated {
			if c.TopologyKey == host {
				domains[n.Name] = true
			} else {
				domains[n.Labels[c.TopologyKey]] = true
			}
		}
		for _, n := range rated {
			if value := n.Labels[c.TopologyKey]; value != "" {
				sums[n] += float64(float64(counts[value])*math.Log(float64(len(domains)+2))) + float64(c.MaxSkew-1)
			}
		}
	}
	scores, least, most := measure(rated, func(n *corev1.Node) int64 { return int64(math.Round(sums[n])) })
	for n, raw := range scores {
		if scores[n] = 100; most > 0 {
			scores[n] = 100 * (most + least - raw) / most
		}
	}
	return scores
}
