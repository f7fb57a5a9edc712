// Package scenario reads the file of a rehearsal. Its types are a public format.
//
// The tags of a field say all that the reader and the JSON Schema need. yaml is its name. A verb
// is a field of which an item has exactly one, and its tag lists the fields that it needs. with
// lists the verbs that a field goes with, and takes what a Target may name.
package scenario

import (
	"fmt"
	"time"
)

// Scenario is one rehearsal.
type Scenario struct {
	Place
	Name      string        `yaml:"name" doc:"The title of the report. The default is the file's name."`
	Namespace string        `yaml:"namespace" doc:"That of manifests and objects that name none. The default is default."`
	Start     Start         `yaml:"start" required:"true" doc:"The state to begin from."`
	Timing    Timing        `yaml:"timing" doc:"How long things take."`
	Pods      []Pods        `yaml:"pods" doc:"How some Pods differ. A later entry overrides an earlier one."`
	Timeline  []Step        `yaml:"timeline" doc:"What happens."`
	Duration  *Duration     `yaml:"duration" doc:"How long it runs. The default is until 15m after the last step has ended."`
	Expect    []Expectation `yaml:"expect" doc:"What must hold. Without any: no workload goes down, no Pod is Pending for over 10m, and drains and rollouts finish."`
}

// Start is a copy of a cluster, or nodes and manifests, or a copy with those added.
type Start struct {
	Place
	Cluster   bool    `yaml:"cluster" doc:"Copy the cluster that kubectl's flags and KUBECONFIG name."`
	Snapshot  *Path   `yaml:"snapshot" doc:"Copy a file that proa snapshot has saved."`
	Nodes     []Nodes `yaml:"nodes" doc:"Groups of nodes."`
	Manifests []Path  `yaml:"manifests" doc:"Files, directories, kustomizations and rendered charts."`
}

// Nodes is a group of nodes that are alike.
type Nodes struct {
	Place
	Name      string              `yaml:"name" doc:"Its nodes are NAME-1 onward. The default is sim."`
	Count     int                 `yaml:"count" required:"true" doc:"How many it begins with."`
	Max       int                 `yaml:"max" doc:"Lets the node autoscaler keep from count to this many."`
	CPU       *Quantity           `yaml:"cpu" doc:"What each offers to Pods. The default is 8."`
	Memory    *Quantity           `yaml:"memory" doc:"What each offers to Pods. The default is 32Gi."`
	Resources map[string]Quantity `yaml:"resources" doc:"Others, such as pods or nvidia.com/gpu."`
	Zones     []string            `yaml:"zones" doc:"Its nodes take these in turn."`
	Labels    map[string]string   `yaml:"labels" doc:"Those of each node."`
	Taints    []Taint             `yaml:"taints" doc:"Each is KEY=VALUE:EFFECT."`
	Devices   []string            `yaml:"devices" doc:"For ResourceClaims. Each is DRIVER:COUNT[:NAME=VALUE]..."`
}

// Timing holds the times that are not Kubernetes' own.
type Timing struct {
	ImagePull Duration `yaml:"imagePull" doc:"From a Pod's arrival on a node to its first container's start. The default is 2s."`
	Startup   Duration `yaml:"startup" doc:"From a container's start until it serves and passes its probes. The default is 5s."`
	Shutdown  Duration `yaml:"shutdown" doc:"How long a container serves on after SIGTERM. The default is 0s."`
	Job       Duration `yaml:"job" doc:"How long a Job's Pod runs. The default is 1m."`
	NodeBoot  Duration `yaml:"nodeBoot" doc:"How long a new or upgraded node takes to come up. The default is 1m."`
	Endpoints Duration `yaml:"endpoints" doc:"How long a change of a Service's endpoints takes to reach the proxies. The default is 1s."`
}

// Pods says how some Pods behave.
type Pods struct {
	Of        Target    `yaml:"of" required:"true" takes:"deployment statefulset daemonset replicaset replicationcontroller job cronjob pod selector all" doc:"Whose Pods."`
	ImagePull *Duration `yaml:"imagePull" doc:"In place of that of timing."`
	Startup   *Duration `yaml:"startup" doc:"In place of that of timing."`
	Shutdown  *Duration `yaml:"shutdown" doc:"In place of that of timing."`
	PreStop   *Duration `yaml:"preStop" doc:"How long an exec or HTTP preStop hook takes. The default is what its sleep command says, or 0s."`
	RunFor    *Duration `yaml:"runFor" doc:"Their containers succeed after this long."`
	CPU       *Quantity `yaml:"cpu" doc:"What each Pod uses besides what a demand brings."`
	Memory    *Quantity `yaml:"memory" doc:"What each Pod uses. The default is 80% of its request."`
}

// Step is one thing that happens.
type Step struct {
	Place
	At Duration `yaml:"at" doc:"When, from the start. The default is 0s."`

	Apply          *Path   `yaml:"apply" verb:"" doc:"Apply a file, a directory or a kustomization."`
	SetImage       *Target `yaml:"setImage" verb:"image" takes:"deployment statefulset daemonset" doc:"Change a workload's image."`
	Scale          *Target `yaml:"scale" verb:"replicas" takes:"deployment statefulset replicaset replicationcontroller" doc:"Change a workload's replicas."`
	Drain          *Target `yaml:"drain" verb:"" takes:"node selector all" doc:"Cordon nodes, and drain one after another."`
	Upgrade        *Target `yaml:"upgrade" verb:"" takes:"node selector all" doc:"Drain, reboot and uncordon nodes in turn."`
	Lose           *Target `yaml:"lose" verb:"" takes:"node selector all" doc:"Cut the power of nodes."`
	MemoryPressure *Target `yaml:"memoryPressure" verb:"memory" takes:"node selector all" doc:"Have something outside the Pods take memory on nodes."`
	Demand         *Target `yaml:"demand" verb:"curve" takes:"service" doc:"Send requests to a Service."`

	Image     string    `yaml:"image" with:"setImage" doc:"The new image."`
	Container string    `yaml:"container" with:"setImage" doc:"Whose image it is, if there are several."`
	Release   Release   `yaml:"release" with:"setImage apply" doc:"What is wrong with the images that the step brings in."`
	Replicas  int       `yaml:"replicas" with:"scale" doc:"The new number."`
	Batch     int       `yaml:"batch" with:"upgrade" doc:"How many nodes are out at once. The default is 1."`
	For       *Duration `yaml:"for" with:"lose memoryPressure" doc:"How long it lasts. The default is to the end."`
	Memory    *Share    `yaml:"memory" with:"memoryPressure" doc:"How much: a quantity, or a percentage of the node's."`
	Curve     *Curve    `yaml:"curve" with:"demand" doc:"Requests a second from the step on, as in: 100, 1m=400, 5m~100."`
	PerPod    int       `yaml:"perPod" with:"demand" doc:"The requests a second that a Pod can serve. It then uses its CPU limit, or else its request. The default is any number, at no CPU."`
}

// Expectation is a measure with a bound.
type Expectation struct {
	Place
	Available    *Target `yaml:"available" verb:"atLeast" takes:"deployment statefulset daemonset replicaset replicationcontroller all" doc:"A workload's available Pods, at every moment."`
	Pending      *Target `yaml:"pending" verb:"atMost" takes:"deployment statefulset daemonset replicaset replicationcontroller job cronjob pod selector all" doc:"How long any of some Pods is Pending."`
	Drain        *Target `yaml:"drain" verb:"atMost" takes:"node selector all" doc:"How long the drain of each node takes. It must finish."`
	Rollout      *Target `yaml:"rollout" verb:"atMost" takes:"deployment statefulset daemonset all" doc:"How long each rollout takes. It must finish."`
	LostRequests *Target `yaml:"lostRequests" verb:"atMost" takes:"service all" doc:"The requests of a demand that are not served."`

	AtLeast Bound `yaml:"atLeast" with:"available" doc:"A number, or a percentage of the replicas."`
	AtMost  Bound `yaml:"atMost" with:"pending drain rollout lostRequests" doc:"A duration, or for lostRequests a number or a percentage."`
}

// Place is where something was written. It is empty for what came from the command line.
type Place struct {
	File string
	Line int
}

// Errorf returns an error that begins with the place.
func (p Place) Errorf(format string, args ...any) error {
	if p.File == "" {
		return fmt.Errorf(format, args...)
	}
	return fmt.Errorf("%s:%d: %w", p.File, p.Line, fmt.Errorf(format, args...))
}

func (p *Place) setPlace(to Place) { *p = to }

// New returns a scenario with the defaults, and nothing in it.
func New() *Scenario {
	const second = Duration(time.Second)
	return &Scenario{Timing: Timing{ImagePull: 2 * second, Startup: 5 * second, Job: 60 * second, NodeBoot: 60 * second, Endpoints: second}}
}
