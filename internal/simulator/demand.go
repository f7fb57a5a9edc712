package simulator

import (
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"github.com/proa-project/proa/internal/client"
	"github.com/proa-project/proa/internal/controller/podstate"
	"github.com/proa-project/proa/internal/loop"
	"github.com/proa-project/proa/internal/object"
	"github.com/proa-project/proa/internal/runtime/sim"
)

// DemandAnnotation gives a workload a curve of CPU, which its ready Pods share.
const DemandAnnotation = sim.AnnotationPrefix + "cpu-demand"

type workload struct {
	resource object.Resource
	object.Key
}

// demand is a curve that is being played.
type demand struct {
	uid      types.UID
	text     string
	curve    Curve
	began    time.Time
	selector labels.Selector
	// nodes holds where the Pods are that have a share.
	nodes map[types.UID]string
}

type demands struct {
	*Simulator
	env   *loop.Env
	queue *loop.Queue[workload]
	pods  loop.Lazy[workload]
}

// RunDemand is the component that plays the curves.
func (s *Simulator) RunDemand(env *loop.Env) {
	d := &demands{Simulator: s, env: env}
	if d.queue = loop.NewQueue(env, d.decide); s.demands == nil {
		s.demands = map[workload]*demand{}
	}
	d.pods = loop.Lazy[workload]{Env: env, Queue: d.queue, Resources: []object.Resource{corev1.Resource("pods")}, Changed: d.podChanged}
	for _, key := range s.played {
		d.queue.Add(key)
	}
	for _, plural := range []string{"daemonsets", "deployments", "replicasets", "statefulsets"} {
		env.Watch(appsv1.Resource(plural), client.Scope{}, func(old, obj object.Object) {
			if curveOf(old) != curveOf(obj) || curveOf(obj) != "" && old.GetUID() != obj.GetUID() {
				d.queue.Add(workload{appsv1.Resource(plural), object.KeyOf(loop.Latest(old, obj))})
			}
		})
	}
}

func curveOf(obj object.Object) string {
	// A Deployment hands its annotations down.
	if set, is := obj.(*appsv1.ReplicaSet); obj == nil || is && metav1.GetControllerOfNoCopy(set) != nil {
		return ""
	}
	return obj.GetAnnotations()[DemandAnnotation]
}

func selectorOf(obj object.Object) labels.Selector {
	var stated *metav1.LabelSelector
	switch w := obj.(type) {
	case *appsv1.DaemonSet:
		stated = w.Spec.Selector
	case *appsv1.Deployment:
		stated = w.Spec.Selector
	case *appsv1.ReplicaSet:
		stated = w.Spec.Selector
	case *appsv1.StatefulSet:
		stated = w.Spec.Selector
	}
	selector, _ := metav1.LabelSelectorAsSelector(stated) // it has been validated
	return selector
}

func (d *demands) podChanged(old, obj object.Object) {
	for _, key := range d.played {
		for _, pod := range []object.Object{old, obj} {
			if pod != nil && pod.GetNamespace() == key.Namespace && d.demands[key].selector.Matches(labels.Set(pod.GetLabels())) {
				d.queue.Add(key)
			}
		}
	}
}

func (d *demands) decide(key workload) (plan loop.Plan) {
	obj, now, playing := d.env.Get(key.resource, key.Key), d.env.Now(), d.demands[key]
	if playing == nil {
		playing = &demand{selector: labels.Nothing()}
		d.demands[key], d.played = playing, append(d.played, key)
	}
	text := curveOf(obj)
	if text != "" && (text != playing.text || obj.GetUID() != playing.uid) {
		var err error
		playing.uid, playing.text, playing.began, playing.selector = obj.GetUID(), text, now, selectorOf(obj)
		if playing.curve, err = parseCurve(text); err != nil {
			d.env.Record(loop.Warning(obj, "BadSimulation", "The annotation %s: %v", DemandAnnotation, err))
		}
	}
	var ready []*corev1.Pod
	total, holds := playing.curve.At(now.Sub(playing.began))
	switch {
	case text == "":
		d.pods.Release(key)
		delete(d.demands, key)
		d.played = slices.DeleteFunc(d.played, func(other workload) bool { return other == key })
	case !d.pods.Need(key):
		return plan
	default:
		ready = slices.DeleteFunc(client.Matching[*corev1.Pod](d.env, key.Namespace, playing.selector), func(pod *corev1.Pod) bool {
			return !podstate.Active(pod) || !podstate.Ready(pod)
		})
		if holds > 0 {
			plan.WakeAt = now.Add(holds)
		}
	}
	d.share(playing, total, ready)
	return plan
}

func (d *demands) share(playing *demand, millicores int64, ready []*corev1.Pod) {
	set := func(pod types.UID, node string, share sim.Share) {
		if machine := d.Runtime(node); machine != nil {
			machine.SetShare(pod, share)
		}
	}
	before := playing.nodes
	playing.nodes = map[types.UID]string{}
	for _, pod := range ready {
		chosen := func(c corev1.Container) bool {
			return c.Name == pod.Annotations["kubectl.kubernetes.io/default-container"]
		}
		container := pod.Spec.Containers[max(slices.IndexFunc(pod.Spec.Containers, chosen), 0)].Name
		set(pod.UID, pod.Spec.NodeName, sim.Share{Container: container, Millicores: millicores / int64(len(ready))})
		playing.nodes[pod.UID] = pod.Spec.NodeName
		delete(before, pod.UID)
	}
	for pod, node := range before {
		set(pod, node, sim.Share{})
	}
}
