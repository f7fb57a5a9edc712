package horizontal

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	autoscalingv1 "k8s.io/api/autoscaling/v1"
	v2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	totals "k8s.io/component-helpers/resource"

	"github.com/proa-project/proa/internal/controller/podstate"
)

// Upstream's defaults.
const (
	defaultTolerance = 0.1
	// warmUp is how long a new Pod's use of CPU counts only if it was ready all through the sample.
	warmUp = 5 * time.Minute
	// firstReadiness is how soon after its start a Pod's turning unready means that it never was ready.
	firstReadiness = 30 * time.Second
)

// tolerance is how far the ratio of a metric to its target may stray from 1.
type tolerance struct{ down, up float64 }

func toleranceOf(behavior *v2.HorizontalPodAutoscalerBehavior) tolerance {
	of := func(rules *v2.HPAScalingRules) float64 {
		if rules == nil || rules.Tolerance == nil {
			return defaultTolerance
		}
		return new(rules.Tolerance.DeepCopy()).AsApproximateFloat64()
	}
	if behavior == nil {
		return tolerance{defaultTolerance, defaultTolerance}
	}
	return tolerance{of(behavior.ScaleDown), of(behavior.ScaleUp)}
}

func (t tolerance) covers(ratio float64) bool { return 1-t.down <= ratio && ratio <= 1+t.up }

// situation is all that a count rests on, besides the metric.
type situation struct {
	scale     *autoscalingv1.Scale
	pods      []*corev1.Pod
	tolerance tolerance
	now       time.Time
}

func ceiling(n float64) int32 { return int32(min(max(math.Ceil(n), 0), math.MaxInt32)) }

// census sorts Pods by whether their metric can be believed.
type census struct {
	counted          values
	unready, missing []string
	// ready is how many of the target's Pods are counted.
	ready int
}

func (s situation) censusOf(read values, name corev1.ResourceName) (census, error) {
	c := census{counted: maps.Clone(read)}
	for _, pod := range s.pods {
		sample, measured := read[pod.Name]
		switch {
		case pod.DeletionTimestamp != nil || pod.Status.Phase == corev1.PodFailed:
			delete(c.counted, pod.Name)
		case pod.Status.Phase == corev1.PodPending, measured && name == corev1.ResourceCPU && s.warmingUp(pod, sample):
			c.unready = append(c.unready, pod.Name)
			delete(c.counted, pod.Name)
		case !measured:
			c.missing = append(c.missing, pod.Name)
		default:
			c.ready++
		}
	}
	switch {
	case len(s.pods) == 0:
		return c, errors.New("no pods returned by selector while calculating replica count")
	case len(c.counted) == 0:
		return c, errors.New("did not receive metrics for targeted pods (pods might be unready)")
	}
	return c, nil
}

func (s situation) warmingUp(pod *corev1.Pod, sample value) bool {
	i := slices.IndexFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool { return c.Type == corev1.PodReady })
	if i < 0 || pod.Status.StartTime == nil {
		return true
	}
	started, unready, turned := pod.Status.StartTime.Time, pod.Status.Conditions[i].Status == corev1.ConditionFalse, pod.Status.Conditions[i].LastTransitionTime.Time
	if s.now.Before(started.Add(warmUp)) {
		return unready || sample.at.Before(turned.Add(sample.window))
	}
	return unready && turned.Before(started.Add(firstReadiness))
}

// settle finds the count from the Pods that are believed, and then supposes of the others
// whatever speaks most against a change: that they use nothing, or all that busy returns.
func (s situation) settle(c census, ratioOf func(values) float64, busy func(pod string) int64) int32 {
	current, ratio := s.scale.Spec.Replicas, ratioOf(c.counted)
	doubted := c.missing
	if ratio > 1 {
		doubted = slices.Concat(doubted, c.unready)
	}
	if s.tolerance.covers(ratio) && (len(doubted) == 0 || ratio == 1) {
		return current
	} else if len(doubted) == 0 {
		return ceiling(ratio * float64(c.ready))
	}
	for _, pod := range doubted {
		if c.counted[pod] = (value{}); ratio < 1 {
			c.counted[pod] = value{milli: busy(pod)}
		}
	}
	cautious := ratioOf(c.counted)
	replicas := ceiling(cautious * float64(len(c.counted)))
	if s.tolerance.covers(cautious) || (ratio < 1) != (cautious < 1) || (cautious < 1) != (replicas < current) {
		return current
	}
	return replicas
}

// byAverage holds each Pod to a value.
func (s situation) byAverage(read values, name corev1.ResourceName, target int64) (replicas int32, average int64, err error) {
	c, err := s.censusOf(read, name)
	if err != nil {
		return 0, 0, err
	}
	mean := func(v values) int64 { return v.total() / int64(len(v)) }
	average = mean(c.counted)
	return s.settle(c, func(v values) float64 { return float64(mean(v)) / float64(target) }, func(string) int64 { return target }), average, nil
}

// byUtilization holds each Pod to a percentage of its request.
func (s situation) byUtilization(read values, name corev1.ResourceName, container string, target int32) (replicas, percent int32, average int64, err error) {
	c, err := s.censusOf(read, name)
	if err != nil {
		return 0, 0, 0, err
	}
	requests := map[string]int64{}
	for _, pod := range s.pods {
		if requests[pod.Name], err = requestOf(pod, name, container); err != nil {
			return 0, 0, 0, err
		}
	}
	sums := func(v values) (used, requested, pods int64) {
		for pod, each := range v {
			if request, known := requests[pod]; known {
				used, requested, pods = used+each.milli, requested+request, pods+1
			}
		}
		return used, requested, pods
	}
	percentOf := func(v values) int32 {
		used, requested, _ := sums(v)
		return ceiling(math.Floor(float64(used) * 100 / float64(requested)))
	}
	used, requested, pods := sums(c.counted)
	if requested == 0 {
		return 0, 0, 0, errors.New("no metrics returned matched known pods")
	}
	percent = percentOf(c.counted)
	busy := func(pod string) int64 { return requests[pod] * int64(max(target, 100)) / 100 }
	return s.settle(c, func(v values) float64 { return float64(percentOf(v)) / float64(target) }, busy), percent, used / pods, nil
}

// requestOf is that of one container, or else of the Pod.
func requestOf(pod *corev1.Pod, name corev1.ResourceName, container string) (sum int64, err error) {
	if container == "" && totals.IsPodLevelRequestsSet(pod) {
		request, stated := totals.PodRequests(pod, totals.PodResourcesOptions{})[name]
		if !stated {
			return 0, fmt.Errorf("missing pod-level request for %s in Pod %s", name, pod.Name)
		}
		return milli(&request), nil
	}
	sidecars := slices.DeleteFunc(slices.Clone(pod.Spec.InitContainers), func(c corev1.Container) bool {
		return c.RestartPolicy == nil || *c.RestartPolicy != corev1.ContainerRestartPolicyAlways
	})
	found := false
	for _, c := range slices.Concat(pod.Spec.Containers, sidecars) {
		if container != "" && c.Name != container {
			continue
		}
		request, stated := c.Resources.Requests[name]
		if !stated {
			return 0, fmt.Errorf("missing request for %s in container %s of Pod %s", name, c.Name, pod.Name)
		}
		sum, found = sum+milli(&request), true
	}
	if !found {
		return 0, fmt.Errorf("container %s not found in Pod %s", container, pod.Name)
	}
	return sum, nil
}

// byTotal holds one number to a value, and takes it to fall as the ready Pods grow in number.
func (s situation) byTotal(total, target int64) (int32, error) {
	ratio, ready := float64(total)/float64(target), 0
	if s.tolerance.covers(ratio) {
		return s.scale.Spec.Replicas, nil
	}
	if len(s.pods) == 0 {
		return 0, errors.New("unable to calculate ready pods: no pods returned by selector while calculating replica count")
	}
	for _, pod := range s.pods {
		if pod.Status.Phase == corev1.PodRunning && podstate.Ready(pod) {
			ready++
		}
	}
	return ceiling(ratio * float64(ready)), nil
}

// byShare holds one number, divided among the replicas, to a value.
func (s situation) byShare(total, target int64) (replicas int32, share int64) {
	if replicas = s.scale.Status.Replicas; replicas == 0 || !s.tolerance.covers(float64(total)/(float64(target)*float64(replicas))) {
		replicas = ceiling(float64(total) / float64(target))
	}
	return replicas, int64(math.Ceil(float64(total) / float64(max(s.scale.Status.Replicas, 1))))
}
