package simulation

import (
	"encoding/json"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/proa-project/proa/internal/loop"
	"github.com/proa-project/proa/internal/simulator"
)

// weather is how often single writes go wrong.
type weather struct {
	components loop.Faults
	// refuse and doubt are the backend's: it fails before a commit, or after it.
	refuse, doubt float64
	// sever cuts a server off as it creates an object.
	sever float64
}

var faults = []step{
	{"change the weather", 8, (*run).changeWeather},
	{"restart components", 6, (*run).restartComponents},
	{"lose a node", 7, (*run).loseNode},
	{"delete a node", 2, (*run).deleteNode},
	{"crash a server", 3, onServer(func(s *server) { s.backend.doomed = true })},
	{"stop a server", 1, onServer((*server).restart)},
	{"cut a server off", 4, onServer((*server).cutOff)},
	{"cut into a user's write", 6, (*run).severUser},
	{"take a Lease away", 5, (*run).takeLease},
	{"delete a namespace under a create", 3, func(r *run) bool { r.ambush = len(r.servers) > 1; return r.ambush && r.redeploy() }},
	{"drop a watch", 4, onServer((*server).dropWatch)},
}

func (r *run) changeWeather() bool {
	often := func(most float64) float64 { return pick(r, 0, most/5, most) }
	r.setWeather(weather{
		components: loop.Faults{Fail: often(0.15), Ambiguous: often(0.15), Delay: often(0.4), Restart: often(0.03)},
		refuse:     often(0.05), doubt: often(0.1), sever: often(0.1),
	})
	for _, s := range r.servers {
		s.lag = pick(r, 0, 20*time.Millisecond, 3*time.Second)
		r.tell("%s lags by up to %v", s.name, s.lag)
	}
	return true
}

func (r *run) setWeather(w weather) {
	r.weather = w
	r.tell("the weather is %+v", w)
	for _, s := range r.running() {
		s.cluster.Loop.SetFaults(w.components)
	}
}

func onServer(befall func(*server)) func(*run) bool {
	return func(r *run) bool {
		s := pick(r, r.running()...)
		if s != nil {
			befall(s)
		}
		return s != nil
	}
}

func (r *run) restartComponents() bool {
	return onServer(func(s *server) {
		share := pick(r, 0.1, 0.3, 1)
		for _, name := range s.cluster.Loop.Components() {
			if r.chance(share) {
				r.tell("%s restarts %s", s.name, name)
				s.cluster.Loop.Restart(name)
			}
		}
	})(r)
}

// cutOff may last longer than a Lease.
func (s *server) cutOff() {
	c := s.backend
	s.tell("%s is cut off", s.name)
	c.cut = true
	s.later(s.upTo(pick(s.run, 3*time.Second, 30*time.Second, 3*leaseDuration)), c.reconnect)
}

// takeLease deposes a leader that has work to do, and may not hear of it for a while.
func (r *run) takeLease() bool {
	lease := get[*coordinationv1.Lease](r, metav1.NamespaceSystem, pick(r, "kube-controller-manager", "kube-scheduler"))
	if len(r.servers) == 1 || lease == nil {
		return false
	}
	r.scale()
	r.patch(lease, `"holderIdentity": "outsider", "leaseDurationSeconds": 5`)
	return true
}

// severUser is likely to cut a server off between a claim or a charge and the object that it is for.
func (r *run) severUser() bool {
	usual := r.weather.sever
	r.weather.sever = 0.6
	defer func() { r.weather.sever = usual }()
	return pick(r, r.fillQuota, r.fillQuota, r.addService)()
}

func (c *connection) reconnect() {
	if c.cut && c.exposed {
		c.tell("%s is connected again", c.name)
		c.cut = false
		c.deliver()
	}
}

// dropWatch loses what happens while the server is cut off, or else the commits under way.
func (s *server) dropWatch() {
	s.tell("%s loses its watch", s.name)
	if s.backend.dropped = true; s.chance(0.7) {
		s.cutOff()
	}
}

// loseNode cuts a node's power. An administrator may vouch for that, and it may come back.
func (r *run) loseNode() bool {
	node := pick(r, where(all[*corev1.Node](r), simulator.Powered)...)
	if node == nil {
		return false
	}
	r.annotate(node, simulator.FailedAnnotation, "true")
	if r.chance(0.3) {
		r.later(time.Minute, func() {
			if now := get[*corev1.Node](r, "", node.Name); now != nil && !simulator.Powered(now) {
				r.setTaints(now, append(withoutVerdict(now), corev1.Taint{Key: corev1.TaintNodeOutOfService, Effect: corev1.TaintEffectNoExecute}))
			}
		})
	}
	r.later(r.upTo(pick(r, 20*time.Second, 4*time.Minute)), func() { r.restore(node) })
	return true
}

func withoutVerdict(node *corev1.Node) []corev1.Taint {
	return slices.DeleteFunc(slices.Clone(node.Spec.Taints), func(t corev1.Taint) bool { return t.Key == corev1.TaintNodeOutOfService })
}

func (r *run) setTaints(node *corev1.Node, taints []corev1.Taint) {
	r.patch(node, `"taints": %s`, must(json.Marshal(taints)))
}

func (r *run) deleteNode() bool {
	node := pick(r, r.nodes...)
	if r.current(node) == nil {
		return false
	}
	r.delete(node, metav1.DeleteOptions{})
	r.later(r.upTo(pick(r, time.Second, 2*time.Minute)), func() { r.supply(node) })
	return true
}

// restore puts a node back in service, if it exists.
func (r *run) restore(like *corev1.Node) {
	node := get[*corev1.Node](r, "", like.Name)
	if node == nil {
		return
	}
	if taints := withoutVerdict(node); len(taints) < len(node.Spec.Taints) {
		r.setTaints(node, taints)
	}
	if !simulator.Powered(node) {
		r.annotate(node, simulator.FailedAnnotation, "false")
	}
	if node.Spec.Unschedulable {
		r.patch(node, `"unschedulable": false`)
	}
}

// heal ends all faults, and whatever users did that would keep a workload from coming to rest.
// A node that was deleted stays away.
func (r *run) heal() {
	r.tell("all faults stop")
	r.healed, r.interjection, r.ambush = true, nil, false
	r.setWeather(weather{})
	for _, s := range r.running() {
		s.backend.doomed = false
		s.backend.reconnect()
		s.backend.catchUp(r.log.revision())
		s.backend.dropped = false
	}
	for _, s := range r.servers {
		s.lag = 0
		s.start()
	}
	for _, node := range r.nodes {
		r.restore(node)
	}
	for _, d := range where(all[*appsv1.Deployment](r), func(d *appsv1.Deployment) bool { return d.Spec.Paused }) {
		r.patch(d, `"paused": false`)
	}
	for _, job := range where(all[*batchv1.Job](r), func(job *batchv1.Job) bool { return *job.Spec.Suspend }) {
		r.patch(job, `"suspend": false`)
	}
	for _, cronJob := range all[*batchv1.CronJob](r) {
		r.patch(cronJob, `"suspend": true`)
	}
}
