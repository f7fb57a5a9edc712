package rehearse

import (
	"log/slog"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/proa-project/proa/internal/auth"
	"github.com/proa-project/proa/internal/client"
	"github.com/proa-project/proa/internal/cluster"
	"github.com/proa-project/proa/internal/controller/endpointslice"
	"github.com/proa-project/proa/internal/controller/nodepool"
	"github.com/proa-project/proa/internal/controller/podstate"
	"github.com/proa-project/proa/internal/kinds"
	"github.com/proa-project/proa/internal/loop"
	"github.com/proa-project/proa/internal/network/addressing"
	"github.com/proa-project/proa/internal/node/kubeletconfig"
	"github.com/proa-project/proa/internal/object"
	"github.com/proa-project/proa/internal/rehearse/origin"
	"github.com/proa-project/proa/internal/rehearse/scenario"
	"github.com/proa-project/proa/internal/rehearse/standin"
	"github.com/proa-project/proa/internal/simulator"
	"github.com/proa-project/proa/internal/store"
)

func admin() *auth.User {
	return &auth.User{Name: "rehearsal", Groups: []string{auth.GroupMasters, auth.GroupAuthenticated}}
}

// open starts a cluster that listens nowhere. None of it has run when it returns.
func (r *run) open() error {
	authority, err := auth.NewAuthority()
	if err != nil {
		return err
	}
	config := cluster.Config{
		Backend: store.Memory(), Authority: authority, Plan: addressing.Default(), NodeSettings: kubeletconfig.Simulated(),
		Disable: []string{cluster.Vertical}, Controllers: []string{"*", "-endpoints-controller", "-endpointslice-controller"},
		Unserved: true, Log: slog.New(slog.DiscardHandler),
	}
	config.NodeSettings.UnsafeSysctls = []string{"*"} // what the real nodes allow is unknown
	start := time.Date(2030, time.January, 1, 0, 0, 0, 0, time.UTC)
	if r.copied != nil {
		if config.Backend, start = r.copied.Backend(), r.copied.Taken; len(r.copied.ServiceRanges) > 0 {
			config.Plan.Services = r.copied.ServiceRanges
		}
		if r.notSimulated.Insert(r.copied.LeftOut...); !r.copied.HasLocalStorage {
			config.Disable = append(config.Disable, cluster.Storage) // it would add a default class
		}
	}
	r.clock = loop.NewVirtual(r.seed, start, config.Log)
	r.clock.Outside = func(<-chan struct{}) (bool, error) {
		r.tellProgress()
		return true, r.ctx.Err()
	}
	config.Loop, r.clock.Unheard = r.clock.Loop, isRoutine
	if r.cluster, err = cluster.Start(r.ctx, config); err != nil {
		return err
	}
	r.publishEndpoints()
	r.admin = r.cluster.Client(admin(), origin.Manager)
	r.habits = newHabits(r)
	r.cluster.Simulator.Scripts.Habits = r.habits.of
	r.cluster.Simulator.Inherited = func(node *corev1.Node) []*corev1.Pod {
		return slices.DeleteFunc(r.podsOn(node.Name), func(pod *corev1.Pod) bool { return !r.inherited(pod) })
	}
	r.cluster.Run("stand-ins", admin(), "proa-rehearse", standin.Component(standin.Config{InventSecrets: r.copied == nil || !r.copied.KnowsSecrets, Tell: r.lacks}))
	return nil
}

// publishEndpoints does so only for the Services that get a demand. Nobody looks at the others.
func (r *run) publishEndpoints() {
	var services []object.Key
	for _, step := range r.Timeline {
		if step.Demand != nil {
			services = append(services, step.Demand.Ref.Key)
		}
	}
	if name := "endpointslice-controller"; len(services) > 0 {
		r.cluster.Run(name, auth.Controller(name), "kube-controller-manager", endpointslice.For(services))
	}
}

// isRoutine picks out the events that every Pod has, and that explain nothing.
func isRoutine(event loop.Event) bool {
	switch event.Reason {
	case "Scheduled", "Pulling", "Pulled", "Created", "Started":
		return true
	}
	return false
}

// inherited reports whether an object came with a copy.
func (r *run) inherited(obj object.Object) bool { return r.copied != nil && r.copied.Has(obj.GetUID()) }

func (r *run) podsOn(node string) []*corev1.Pod {
	return client.List[*corev1.Pod](r.admin, client.Scope{Node: node}.Query())
}

func (r *run) get(ref scenario.Ref) object.Object { return r.admin.Get(ref.Kind.Resource(), ref.Key) }

// furnish adds the nodes and manifests of the start, and lets them come up.
func (r *run) furnish() error {
	if len(r.Start.Nodes)+len(r.Start.Manifests) == 0 {
		return nil
	}
	if err := r.addNodes(); err != nil {
		return err
	}
	var documents []origin.Document
	for _, path := range r.Start.Manifests {
		documents = append(documents, r.manifests[path]...)
	}
	for _, wave := range waves(documents) {
		for _, document := range wave {
			if err := r.apply(document, true); err != nil {
				return err
			}
		}
		if err := r.clock.Settle(); err != nil {
			return err
		}
	}
	return r.warmUp()
}

func (r *run) addNodes() error {
	var groups []simulator.Group
	var pools []nodepool.Pool
	made := 0
	for _, stated := range r.Start.Nodes {
		if stated.Max > 0 {
			pools = append(pools, nodepool.Pool{Group: groupOf(stated), Max: stated.Max, Boot: time.Duration(r.Timing.NodeBoot)})
		} else {
			groups = append(groups, groupOf(stated))
		}
		nodes, err := simulator.Nodes(groups)
		if err == nil {
			err = nodepool.Check(pools, groups)
		}
		for ; err == nil && made < len(nodes); made++ {
			err = r.write(client.Create(nodes[made]))
		}
		if err != nil {
			return stated.Errorf("%w", err)
		}
	}
	first, err := r.cluster.ScaleNodes(r.ctx, pools, nil)
	if err != nil || len(first) == 0 {
		return err
	}
	// The first nodes of a pool boot like any other.
	const firstScan = 10 * time.Second
	return r.clock.Advance(firstScan + time.Duration(r.Timing.NodeBoot))
}

func groupOf(stated scenario.Nodes) simulator.Group {
	// A rehearsal must not depend on the machine that runs it.
	labels := map[string]string{corev1.LabelArchStable: "amd64"}
	maps.Copy(labels, stated.Labels)
	g := simulator.Group{Name: stated.Name, Count: stated.Count, Capacity: corev1.ResourceList{}, Zones: stated.Zones, Labels: labels, Devices: stated.Devices}
	if g.Name == "" {
		g.Name = "sim"
	}
	for name, amount := range stated.Resources {
		g.Capacity[corev1.ResourceName(name)] = amount.DeepCopy()
	}
	for name, amount := range map[corev1.ResourceName]*scenario.Quantity{corev1.ResourceCPU: stated.CPU, corev1.ResourceMemory: stated.Memory} {
		if amount != nil {
			g.Capacity[name] = amount.DeepCopy()
		}
	}
	for _, taint := range stated.Taints {
		g.Taints = append(g.Taints, taint.Taint)
	}
	return g
}

// warmUp runs until the Pods that are to stay all serve, or none has changed for longer than anything takes.
func (r *run) warmUp() error {
	const stride, longest = 5 * time.Second, time.Hour
	began := r.clock.Now()
	changed, patience := began, 2*time.Minute+time.Duration(r.Timing.NodeBoot)+r.habits.longestStart()
	defer r.cluster.API.View(kinds.Pod.Resource()).Subscribe(object.Query{}, func(change store.Change) {
		old, _ := change.Old.Object().(*corev1.Pod)
		if pod, _ := change.New.Object().(*corev1.Pod); old != nil && pod != nil && !ofJob(pod) && !podstate.Ready(old) && podstate.Ready(pod) {
			changed = r.clock.Now()
		}
	})()
	for !r.warm() && r.clock.Now().Sub(changed) < patience && r.clock.Now().Sub(began) < longest {
		if err := r.clock.Advance(stride); err != nil {
			return err
		}
	}
	return nil
}

func (r *run) warm() bool {
	for _, pod := range client.List[*corev1.Pod](r.admin, object.Query{}) {
		if podstate.Finished(pod) || ofJob(pod) || r.inherited(pod) && pod.DeletionTimestamp == nil {
			continue
		}
		if from, runs := r.habits.servesFrom(pod); !podstate.Active(pod) || !podstate.Ready(pod) || !runs || from.After(r.clock.Now()) {
			return false
		}
	}
	for _, kind := range workloadKinds() {
		if slices.ContainsFunc(r.admin.List(kind.Resource(), object.Query{}), func(obj object.Object) bool { return !r.inherited(obj) && !shapeOf(obj).rolledOut }) {
			return false
		}
	}
	return true
}

func ofJob(pod *corev1.Pod) bool {
	owner := metav1.GetControllerOfNoCopy(pod)
	return owner != nil && owner.Kind == kinds.Job.Kind
}

func (r *run) write(w client.Write) error { return r.admin.Write(r.ctx, w)[0].Err }
