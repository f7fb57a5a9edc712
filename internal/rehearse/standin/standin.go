// Package standin does, for a rehearsal, the least that Pods need of programs that are not
// there: CSI drivers, the controllers behind readiness gates, and whoever fills Secrets.
package standin

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/proa-project/proa/internal/client"
	"github.com/proa-project/proa/internal/controller/podstate"
	"github.com/proa-project/proa/internal/loop"
	"github.com/proa-project/proa/internal/object"
)

// Config describes the stand-ins.
type Config struct {
	// InventSecrets has a Secret made that a Pod needs and nobody has.
	InventSecrets bool
	// Tell hears of each program that is stood in for, perhaps many times.
	Tell func(format string, args ...any)
}

type standIns struct {
	Config
	env *loop.Env
}

// Component returns them all.
func Component(config Config) loop.Component {
	return func(env *loop.Env) {
		s := &standIns{config, env}
		s.watchSecrets()
		s.watchStorage()
		gates := loop.NewQueue(env, s.decideGates)
		loop.Watch(env, client.Scope{}, func(_, pod *corev1.Pod) {
			if pod != nil && len(pod.Spec.ReadinessGates) > 0 {
				gates.Add(object.KeyOf(pod))
			}
		})
	}
}

// decideGates opens those of a Pod that nobody has spoken of, once its containers are ready.
func (s *standIns) decideGates(key object.Key) loop.Plan {
	pod := client.Get[*corev1.Pod](s.env, key)
	if pod == nil || !podstate.Active(pod) || !slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.ContainersReady && c.Status == corev1.ConditionTrue
	}) {
		return loop.Plan{}
	}
	opened := object.Shallow(pod)
	for _, gate := range pod.Spec.ReadinessGates {
		if !slices.ContainsFunc(opened.Status.Conditions, func(c corev1.PodCondition) bool { return c.Type == gate.ConditionType }) {
			s.Tell("The readiness gate %s opens as soon as a Pod's containers are ready.", gate.ConditionType)
			opened.Status.Conditions = append(slices.Clip(opened.Status.Conditions),
				corev1.PodCondition{Type: gate.ConditionType, Status: corev1.ConditionTrue, LastTransitionTime: metav1.NewTime(s.env.Now())})
		}
	}
	if len(opened.Status.Conditions) == len(pod.Status.Conditions) {
		return loop.Plan{}
	}
	return loop.Do(loop.Write(client.UpdateStatus(opened)))
}
