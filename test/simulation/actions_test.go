package simulation

import (
	"fmt"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/proa-project/proa/internal/kinds"
	"github.com/proa-project/proa/internal/object"
)

// versionAnnotation makes a template a new one. It has few values, so some changes are rollbacks.
const versionAnnotation = "simulation.proa/version"

// actions are what users do.
var actions = []step{
	{"deploy", 10, (*run).redeploy},
	{"roll out", 14, (*run).rollOut},
	{"scale", 8, (*run).scale},
	{"pause", 2, (*run).pause},
	{"delete a workload", 4, (*run).deleteWorkload},
	{"delete a ReplicaSet", 1, deleteSome[*appsv1.ReplicaSet]},
	{"delete a Pod", 5, (*run).deletePod},
	{"delete a volume claim", 2, deleteSome[*corev1.PersistentVolumeClaim]},
	{"delete a device claim", 1, deleteSome[*resourcev1.ResourceClaim]},
	{"free a volume", 3, (*run).freeVolume},
	{"delete a namespace", 1, (*run).deleteNamespace},
	{"evict", 6, (*run).evictWorkload},
	{"drain", 4, (*run).drain},
	{"add a Service", 6, (*run).addService},
	{"change a Service", 3, (*run).changeService},
	{"delete a Service", 3, deleteSome[*corev1.Service]},
	{"set a quota", 5, (*run).setQuota},
	{"fill a quota", 2, (*run).fillQuota},
}

// current returns the object of the same kind and name that exists now, or nil.
func (r *run) current(obj object.Object) object.Object {
	return r.state.table(kinds.ResourceOf(obj)).Get(object.KeyOf(obj)).Object()
}

func (r *run) someWorkload() object.Object { return r.current(pick(r, r.workloads...).main) }

func (r *run) redeploy() bool {
	before := r.writes
	r.deploy(pick(r, r.workloads...))
	return r.writes > before
}

func (r *run) rollOut() bool {
	switch w := r.someWorkload(); w.(type) {
	case *appsv1.Deployment, *appsv1.StatefulSet, *appsv1.DaemonSet:
		r.patch(w, `"template": {"metadata": {"annotations": {%q: "%d"}}}`, versionAnnotation, r.IntN(3))
		return true
	}
	return false
}

func (r *run) scale() bool {
	switch w := r.someWorkload(); w.(type) {
	case *appsv1.Deployment, *appsv1.StatefulSet:
		r.patch(w, `"replicas": %d`, r.IntN(6))
		return true
	}
	return false
}

func (r *run) pause() bool {
	switch w := r.someWorkload().(type) {
	case *appsv1.Deployment:
		r.patch(w, `"paused": %t`, !w.Spec.Paused)
	case *batchv1.Job:
		r.patch(w, `"suspend": %t`, !*w.Spec.Suspend)
	case *batchv1.CronJob:
		r.patch(w, `"suspend": %t`, !*w.Spec.Suspend)
	default:
		return false
	}
	return true
}

func (r *run) anyCascade() metav1.DeleteOptions {
	return metav1.DeleteOptions{PropagationPolicy: new(pick(r, metav1.DeletePropagationBackground, metav1.DeletePropagationForeground, metav1.DeletePropagationOrphan))}
}

func (r *run) deleteWorkload() bool {
	w := pick(r, r.workloads...)
	if r.current(w.main) == nil {
		return false
	}
	if r.delete(w.main, r.anyCascade()); r.chance(0.5) {
		r.soon(func() { r.deploy(w) })
	}
	return true
}

func deleteSome[T object.Object](r *run) bool {
	found := all[T](r)
	if len(found) > 0 {
		r.delete(pick(r, found...), r.anyCascade())
	}
	return len(found) > 0
}

func (r *run) deletePod() bool {
	pod := some[*corev1.Pod](r)
	if pod != nil {
		r.delete(pod, metav1.DeleteOptions{GracePeriodSeconds: pick(r, nil, nil, new(int64(0)))})
	}
	return pod != nil
}

// freeVolume offers a static volume again, after its claim has gone.
func (r *run) freeVolume() bool {
	volume := pick(r, where(all[*corev1.PersistentVolume](r), func(volume *corev1.PersistentVolume) bool {
		return volume.Spec.NFS != nil && volume.Status.Phase == corev1.VolumeReleased
	})...)
	if volume != nil {
		r.patch(volume, `"claimRef": null`)
	}
	return volume != nil
}

func (r *run) deleteNamespace() bool {
	namespace := get[*corev1.Namespace](r, "", pick(r, namespaces...))
	if namespace != nil {
		r.delete(namespace, metav1.DeleteOptions{})
	}
	return namespace != nil
}

// evictWorkload asks for every Pod of a workload, which is more than its budget allows.
func (r *run) evictWorkload() bool {
	w := pick(r, r.workloads...)
	pods := where(within[*corev1.Pod](r, w.namespace), func(pod *corev1.Pod) bool { return active(pod) && pod.Labels["app"] == w.name })
	for _, pod := range pods {
		r.soon(func() { r.evict(pod) })
	}
	return len(pods) > 0
}

// drain asks a few times, as kubectl would, and then opens the node again.
func (r *run) drain() bool {
	node := some[*corev1.Node](r)
	if node == nil {
		return false
	}
	r.patch(node, `"unschedulable": true`)
	for try := range 3 {
		r.later(time.Duration(try)*5*time.Second, func() {
			for _, pod := range slices.DeleteFunc(r.occupants(node.Name), func(pod *corev1.Pod) bool { return controllerOf[*appsv1.DaemonSet](r, pod) != nil }) {
				r.evict(pod)
			}
		})
	}
	r.later(30*time.Second, func() { r.patch(node, `"unschedulable": false`) })
	return true
}

// later takes the next part of a step, unless all steps have stopped by then.
func (r *run) later(d time.Duration, fn func()) {
	r.clock.AfterFunc(d, func() {
		if !r.healed {
			fn()
		}
	})
}

// addService adds two at once, which may well ask for the same address or port.
func (r *run) addService() bool {
	add := func() {
		w := pick(r, r.workloads...)
		r.supply(r.service(metav1.ObjectMeta{Namespace: w.namespace, Name: fmt.Sprint("extra", r.IntN(3))}, w.labels()))
	}
	if len(r.servers) > 1 {
		r.interjection = add
	} else {
		r.soon(add)
	}
	add()
	return true
}

func (r *run) changeService() bool {
	service := some[*corev1.Service](r)
	if service == nil {
		return false
	}
	wanted := r.service(service.ObjectMeta, nil).Spec
	r.patch(service, `"type": %q, "ports": [{"port": 80, "nodePort": %d}]`, wanted.Type, wanted.Ports[0].NodePort)
	return true
}

// fillQuota frees the one place that a quota has for a Secret, and asks for it again and again.
func (r *run) fillQuota() bool {
	quota := some[*corev1.ResourceQuota](r)
	if quota == nil {
		return false
	}
	for _, secret := range within[*corev1.Secret](r, quota.Namespace) {
		r.delete(secret, metav1.DeleteOptions{})
	}
	add := func() {
		r.supply(&corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: quota.Namespace, Name: fmt.Sprint("secret", r.writes)}})
	}
	add()
	r.later(r.upTo(time.Second), add)
	r.later(6*time.Second, add) // once a charge without its object has been taken back
	return true
}

// setQuota may set one below what is used.
func (r *run) setQuota() bool {
	quota := r.quota(pick(r, r.workloads...).namespace)
	switch {
	case r.current(quota) == nil:
		r.supply(quota)
	case r.chance(0.8):
		r.patch(quota, `"hard": {"pods": "%d"}`, r.between(1, 8))
	default:
		r.delete(quota, metav1.DeleteOptions{})
	}
	return true
}
