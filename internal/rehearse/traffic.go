package rehearse

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/proa-project/proa/internal/client"
	"github.com/proa-project/proa/internal/rehearse/report"
	"github.com/proa-project/proa/internal/rehearse/scenario"
	"github.com/proa-project/proa/internal/runtime/sim"
)

// The ways in which a request is lost.
const (
	toStopped = iota
	toStarting
	overloaded
	unrouted
	ways
)

// flow is requests, or requests a second.
type flow struct {
	sent float64
	lost [ways]float64
}

func (f flow) allLost() (total float64) {
	for _, lost := range f.lost {
		total += lost
	}
	return total
}

// traffic is the demand on one Service. Requests are a fluid that the proxies divide evenly among
// the endpoints they know of. Its rates hold from one measure to the next, so its sums are exact.
type traffic struct {
	*run
	service scenario.Ref
	step    scenario.Step
	from    time.Time

	// routes has the endpoints that the proxies know first, and then the changes on their way to them.
	routes []route
	// loaded holds the Pods that have been given CPU to use.
	loaded map[types.UID]string

	version         int
	measuredAt, due time.Time
	rate, total     flow
	series          report.Service
}

type route struct {
	due  time.Time
	pods []types.UID
}

// demand takes the place of any before it on that Service.
func (r *run) demand(step scenario.Step) error {
	found, err := r.existing(step.Demand)
	if err != nil {
		return err
	}
	if spec := found.(*corev1.Service).Spec; spec.TrafficDistribution != nil || spec.SessionAffinity == corev1.ServiceAffinityClientIP ||
		ptr.Deref(spec.InternalTrafficPolicy, "") == corev1.ServiceInternalTrafficPolicyLocal || spec.ExternalTrafficPolicy == corev1.ServiceExternalTrafficPolicyLocal {
		r.lacks("The requests to %v are divided evenly, whatever its affinity and traffic policies.", step.Demand.Ref)
	}
	i := slices.IndexFunc(r.traffic, func(t *traffic) bool { return t.service == step.Demand.Ref })
	if i < 0 {
		t := &traffic{run: r, service: step.Demand.Ref}
		t.routes = []route{{pods: t.endpoints()}}
		i, r.traffic = len(r.traffic), append(r.traffic, t)
	}
	t, now := r.traffic[i], r.clock.Now()
	t.step, t.from, t.due = step, now, now
	r.extend(now.Add(step.Curve.Last()))
	r.journal.step("Demand on %v, in requests a second: %v", t.service, step.Curve)
	return nil
}

// endpoints turns to those that are terminating only if none is ready, as kube-proxy does.
func (t *traffic) endpoints() []types.UID {
	var ready, ending []types.UID
	for _, slice := range client.List[*discoveryv1.EndpointSlice](t.admin, client.Labelled(t.service.Namespace, discoveryv1.LabelServiceName, t.service.Name)) {
		for _, e := range slice.Endpoints {
			switch {
			case e.TargetRef == nil || len(slice.Ports) == 0:
			case ptr.Deref(e.Conditions.Ready, true):
				ready = append(ready, e.TargetRef.UID)
			case ptr.Deref(e.Conditions.Serving, true) && ptr.Deref(e.Conditions.Terminating, false):
				ending = append(ending, e.TargetRef.UID)
			}
		}
	}
	if len(ready) == 0 {
		ready = ending
	}
	slices.Sort(ready)
	return slices.Compact(ready)
}

func (t *traffic) update() {
	now := t.clock.Now()
	if !t.measuredAt.IsZero() {
		seconds := now.Sub(t.measuredAt).Seconds()
		t.total.sent += float64(t.rate.sent * seconds) // the conversion keeps a machine from fusing the two operations
		for way, rate := range t.rate.lost {
			t.total.lost[way] += float64(rate * seconds)
		}
	}
	if t.measuredAt = now; t.version == t.census.version && (t.due.IsZero() || !t.reached(t.due)) {
		return
	}
	t.version, t.due = t.census.version, time.Time{}
	if pods := t.endpoints(); !slices.Equal(pods, t.routes[len(t.routes)-1].pods) {
		t.routes = append(t.routes, route{now.Add(time.Duration(t.Timing.Endpoints)), pods})
	}
	for len(t.routes) > 1 && t.passed(t.routes[1].due) {
		t.routes = t.routes[1:]
	}
	thousandths, holds := t.step.Curve.At(now.Sub(t.from))
	if holds > 0 {
		t.passed(now.Add(holds))
	}
	t.divide(float64(thousandths) / 1000)
}

// passed is reached for a time at which the rates change.
func (t *traffic) passed(at time.Time) bool {
	if t.reached(at) {
		return true
	}
	if t.due.IsZero() || at.Before(t.due) {
		t.due = at
	}
	return false
}

func (t *traffic) divide(demand float64) {
	routed, idle := t.routes[0].pods, t.loaded
	if t.rate, t.loaded = (flow{sent: demand}), map[types.UID]string{}; len(routed) == 0 {
		t.rate.lost[unrouted] = demand
	}
	each, perPod, capacity := demand/float64(len(routed)), float64(t.step.PerPod), 0.0
	for _, uid := range routed {
		m := t.census.pods[uid]
		from, runs := time.Time{}, m != nil && t.census.powered(m.pod)
		if runs {
			from, runs = t.habits.servesFrom(m.pod)
		}
		switch {
		case !runs:
			t.rate.lost[toStopped] += each
		case !t.passed(from):
			t.rate.lost[toStarting] += each
		case perPod > 0:
			capacity += perPod
			t.rate.lost[overloaded] += max(each-perPod, 0)
			t.load(m.pod, min(each/perPod, 1))
			delete(idle, uid)
		}
	}
	for uid, node := range idle {
		t.share(node, uid, sim.Share{})
	}
	t.series.Demand.Add(t.elapsed(), demand)
	if t.series.Losing.Add(t.elapsed(), t.rate.allLost()); perPod > 0 {
		t.series.Capacity.Add(t.elapsed(), capacity)
	}
}

// load has a Pod use a part of its CPU.
func (t *traffic) load(pod *corev1.Pod, part float64) {
	container := mainContainer(pod)
	whole := cmp.Or(container.Resources.Limits.Cpu().MilliValue(), container.Resources.Requests.Cpu().MilliValue(), 1000)
	t.share(pod.Spec.NodeName, pod.UID, sim.Share{Container: container.Name, Millicores: int64(part * float64(whole))})
	t.loaded[pod.UID] = pod.Spec.NodeName
}

func (t *traffic) share(node string, pod types.UID, share sim.Share) {
	if machine := t.cluster.Simulator.Runtime(node); machine != nil {
		machine.SetShare(pod, share)
	}
}

// causes says how the requests were lost.
func (t *traffic) causes() string {
	var parts []string
	for way, words := range [ways]string{"sent to Pods that had stopped", "sent to Pods that were Ready but still starting", "beyond what the Pods could serve", "with no endpoint to go to"} {
		if lost := math.Round(t.total.lost[way]); lost == math.Round(t.total.allLost()) {
			return "all " + words
		} else if lost > 0 {
			parts = append(parts, fmt.Sprint(report.Number(lost), " ", words))
		}
	}
	return strings.Join(parts, ", ")
}

func (t *traffic) report() report.Service {
	s, whole := t.series, func(n float64) int64 { return int64(math.Round(n)) }
	s.Object, s.Requests = t.service.String(), whole(t.total.sent)
	s.Lost = report.Lost{
		Total: whole(t.total.allLost()), Stopped: whole(t.total.lost[toStopped]), Starting: whole(t.total.lost[toStarting]),
		Overloaded: whole(t.total.lost[overloaded]), NoEndpoints: whole(t.total.lost[unrouted]),
	}
	return s
}
