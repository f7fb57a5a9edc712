// Package simulator stands in for the machines of simulated nodes. Each Node with its label
// gets the real node agent, over a runtime without processes.
package simulator

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net/netip"
	goruntime "runtime"
	"slices"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/types"

	"github.com/proa-project/proa/internal/client"
	"github.com/proa-project/proa/internal/loop"
	"github.com/proa-project/proa/internal/node"
	"github.com/proa-project/proa/internal/node/volume"
	"github.com/proa-project/proa/internal/object"
	"github.com/proa-project/proa/internal/runtime/sim"
)

const (
	// Label makes a Node simulated, with the value "true".
	Label = "sim.proa/node"
	// FailedAnnotation cuts a node's power for as long as it is "true".
	FailedAnnotation = "sim.proa/failed"
)

var defaultCapacity = corev1.ResourceList{
	corev1.ResourceCPU:              resource.MustParse("8"),
	corev1.ResourceMemory:           resource.MustParse("32Gi"),
	corev1.ResourceEphemeralStorage: resource.MustParse("100Gi"),
	corev1.ResourcePods:             resource.MustParse("110"),
}

// Simulated reports whether a Node is for the simulator to run.
func Simulated(node *corev1.Node) bool { return node != nil && node.Labels[Label] == "true" }

// Powered reports whether a Node is simulated, and has not been made to fail.
func Powered(node *corev1.Node) bool {
	return Simulated(node) && node.Annotations[FailedAnnotation] != "true"
}

// Agents starts and stops node agents. Neither waits.
type Agents interface {
	AddNode(node.Config)
	StopNode(name string)
}

// Simulator holds the machines, which outlast a restart of its component.
type Simulator struct {
	Clock  loop.Clock
	Agents Agents
	// Scripts say how Pods behave, where their annotations do not.
	Scripts sim.Scripts
	// Inherited, if set, returns the Pods that a node runs already, as in a copy of another cluster.
	Inherited func(node *corev1.Node) []*corev1.Pod

	mu       sync.Mutex
	machines map[string]*machine
	slots    slots

	// These are RunDemand's alone. played has the keys of demands in an order that repeats.
	demands map[workload]*demand
	played  []workload
}

type machine struct {
	node    types.UID
	runtime *sim.Runtime
	on      bool
}

// Runtime returns the runtime of a node that has power, or nil.
func (s *Simulator) Runtime(node string) *sim.Runtime {
	s.mu.Lock()
	defer s.mu.Unlock()
	if m := s.machines[node]; m != nil && m.on {
		return m.runtime
	}
	return nil
}

// Run is the simulator as a component.
func (s *Simulator) Run(env *loop.Env) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.machines == nil {
		s.machines, s.slots = map[string]*machine{}, slots{byNode: map[string]slot{}, taken: map[slot]bool{}}
	}
	queue := loop.NewQueue(env, func(name string) loop.Plan {
		return s.decide(name, client.Get[*corev1.Node](env, object.Key{Name: name}))
	})
	for _, name := range slices.Sorted(maps.Keys(s.machines)) {
		queue.Add(name)
	}
	publishDevices(env)
	loop.Watch(env, client.Scope{}, func(old, node *corev1.Node) {
		if Simulated(node) {
			s.mu.Lock()
			s.slots.reserve(node.Name, slotOf(node))
			s.mu.Unlock()
		}
		if Simulated(old) != Simulated(node) || Powered(old) != Powered(node) || Simulated(node) && (old.UID != node.UID || incomplete(node)) {
			queue.Add(loop.Latest(old, node).Name)
		}
		if problem := mistakeIn(node); problem != "" && problem != mistakeIn(old) {
			env.Record(loop.Warning(node, "BadSimulation", "%s", problem))
		}
	})
}

// Unplug takes the place of Run once another server has the simulator.
func (s *Simulator) Unplug(*loop.Env) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, name := range slices.Sorted(maps.Keys(s.machines)) {
		if m := s.machines[name]; m.on {
			s.Agents.StopNode(name)
			m.runtime.PowerOff()
		}
	}
	s.machines = nil
}

// mistakeIn says what is wrong with a Node's settings for the simulator, if anything is.
func mistakeIn(node *corev1.Node) string {
	if node == nil {
		return ""
	}
	if value, labelled := node.Labels[Label]; labelled && value != "true" {
		return "The label " + Label + ` must be "true"`
	}
	var mistakes []string
	if pods := node.Status.Capacity[corev1.ResourcePods]; Simulated(node) && pods.Value() > maxPods {
		mistakes = append(mistakes, fmt.Sprintf("The capacity is %d pods, but a simulated node has addresses for at most %d", pods.Value(), maxPods))
	}
	for key, value := range node.Annotations {
		switch {
		case !strings.HasPrefix(key, "sim.proa/"), key == GroupAnnotation:
		case key != FailedAnnotation && key != sim.ShuttingDownAnnotation && key != DevicesAnnotation && key != sim.MemoryAnnotation:
			mistakes = append(mistakes, "The annotation "+key+" means nothing on a Node: did you mean "+FailedAnnotation+"?")
		case !Simulated(node):
			mistakes = append(mistakes, "The annotation "+key+" acts only on a simulated node")
		case key == DevicesAnnotation:
			if _, err := parseDevices(value); err != nil {
				mistakes = append(mistakes, "The annotation "+key+" has "+err.Error())
			}
		case key == sim.MemoryAnnotation:
			if _, err := sim.BurdenOf(node); err != nil {
				mistakes = append(mistakes, "The annotation "+key+": "+err.Error())
			}
		case value != "true" && value != "false":
			mistakes = append(mistakes, "The annotation "+key+` must be "true" or "false"`)
		}
	}
	slices.Sort(mistakes)
	return strings.Join(mistakes, "; ")
}

func (s *Simulator) decide(name string, found *corev1.Node) loop.Plan {
	var plan loop.Plan
	if Simulated(found) {
		s.mu.Lock()
		given := s.slots.of(name)
		s.mu.Unlock()
		if given == 0 {
			return loop.Do(loop.Record(loop.Warning(found, "BadSimulation", "No more than %d nodes can be simulated", MaxNodes)))
		}
		// A Node that a user wrote gets what a kubelet would have registered with.
		if incomplete(found) {
			plan = loop.Do(loop.Write(client.Update(complete(found, given))))
		}
	}
	return plan.Then(loop.Effect(func(context.Context) error {
		s.power(name, found)
		return nil
	}))
}

func incomplete(found *corev1.Node) bool {
	for key := range node.OwnLabels(found.Name, systemInfo) {
		if _, has := found.Labels[key]; !has {
			return true
		}
	}
	return found.Spec.PodCIDR == ""
}

func complete(found *corev1.Node, given slot) *corev1.Node {
	completed := object.Shallow(found)
	completed.Labels = withDefaults(found.Labels, node.OwnLabels(found.Name, systemInfo))
	if completed.Spec.PodCIDR == "" {
		completed.Spec.PodCIDR = given.podRange().String()
		completed.Spec.PodCIDRs = []string{completed.Spec.PodCIDR}
	}
	return completed
}

var systemInfo = corev1.NodeSystemInfo{OperatingSystem: "linux", Architecture: goruntime.GOARCH, OSImage: "Simulated"}

// infoOf lets a Node's labels choose its system.
func infoOf(found *corev1.Node) corev1.NodeSystemInfo {
	info := systemInfo
	info.OperatingSystem = cmp.Or(found.Labels[corev1.LabelOSStable], info.OperatingSystem)
	info.Architecture = cmp.Or(found.Labels[corev1.LabelArchStable], info.Architecture)
	return info
}

// power brings a machine in line with its Node, which may be nil.
func (s *Simulator) power(name string, found *corev1.Node) {
	s.mu.Lock()
	defer s.mu.Unlock()
	m := s.machines[name]
	if m != nil && m.on && (!Powered(found) || found.UID != m.node) {
		s.Agents.StopNode(name)
		m.runtime.PowerOff()
		m.on = false
	}
	if !Simulated(found) {
		delete(s.machines, name)
		s.slots.release(name)
		return
	}
	given := s.slots.of(name)
	if m == nil || m.node != found.UID {
		m = &machine{node: found.UID, runtime: sim.New(s.Clock, given.podRange(), &s.Scripts)}
		if s.machines[name] = m; s.Inherited != nil && Powered(found) {
			for _, pod := range s.Inherited(found) {
				m.runtime.Inherit(pod, node.NoteFor)
			}
		}
	}
	if !m.on && Powered(found) {
		missing := maps.Clone(defaultCapacity)
		maps.DeleteFunc(missing, func(name corev1.ResourceName, _ resource.Quantity) bool {
			_, stated := found.Status.Capacity[name]
			return stated
		})
		s.Agents.AddNode(node.Config{
			Name: name, Registered: true, Addresses: []netip.Addr{given.address()}, PodRanges: []netip.Prefix{given.podRange()},
			Capacity: missing, Info: infoOf(found),
			Runtime: m.runtime, Prober: m.runtime, Script: m.runtime, Volumes: volume.Nowhere{},
		})
		m.on = true
	}
}
