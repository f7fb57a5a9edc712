package simulator

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
)

// GroupAnnotation holds a digest of the group that a Node was made for. One without it is a
// user's own.
const GroupAnnotation = "sim.proa/group"

// Group describes nodes that are alike. It is the same as proa.NodeGroup.
type Group struct {
	Name     string
	Count    int
	Capacity corev1.ResourceList
	Zones    []string
	Labels   map[string]string
	Taints   []corev1.Taint
	Devices  []string
}

// ParseGroup reads a group such as "3,name=gpu,cpu=16,zone=a,zone=b,label=k=v,taint=k=v:NoSchedule".
func ParseGroup(text string) (Group, error) {
	parts := strings.Split(text, ",")
	count, err := strconv.Atoi(strings.TrimSpace(parts[0]))
	if err != nil {
		return Group{}, fmt.Errorf("%q is not a number of nodes: write as in 3,cpu=4,zone=a,zone=b", parts[0])
	}
	return ParseSettings(count, parts[1:])
}

// ParseSettings reads what follows the count.
func ParseSettings(count int, parts []string) (Group, error) {
	g := Group{Count: count, Capacity: corev1.ResourceList{}, Labels: map[string]string{}}
	for _, part := range parts {
		setting, value, _ := strings.Cut(strings.TrimSpace(part), "=")
		if err := g.set(setting, value); err != nil {
			return g, fmt.Errorf("%q: %w", part, err)
		}
	}
	return g, nil
}

func (g *Group) set(setting, value string) (err error) {
	switch {
	case value == "":
		return errors.New("write it as NAME=VALUE")
	case setting == "name" && g.Name != "", g.Capacity[corev1.ResourceName(setting)].Format != "":
		return errors.New("it is set twice")
	case setting == "name":
		g.Name = value
	case setting == "zone":
		g.Zones = append(g.Zones, value)
	case setting == "device":
		g.Devices = append(g.Devices, value)
	case setting == "label":
		key, value, _ := strings.Cut(value, "=")
		if _, twice := g.Labels[key]; twice {
			return errors.New("it is set twice")
		}
		g.Labels[key] = value
	case setting == "taint":
		pair, effect, found := strings.Cut(value, ":")
		if !found {
			return errors.New("write it as taint=KEY=VALUE:EFFECT")
		}
		key, value, _ := strings.Cut(pair, "=")
		g.Taints = append(g.Taints, corev1.Taint{Key: key, Value: value, Effect: corev1.TaintEffect(effect)})
	case isResource(corev1.ResourceName(setting)):
		g.Capacity[corev1.ResourceName(setting)], err = resource.ParseQuantity(value)
	default:
		return errors.New("choose from name, zone, label, taint, device, cpu, memory, pods, ephemeral-storage, or a resource such as example.com/gpu")
	}
	return err
}

func isResource(name corev1.ResourceName) bool {
	_, standard := defaultCapacity[name]
	return standard || strings.Contains(string(name), "/") || strings.HasPrefix(string(name), corev1.ResourceHugePagesPrefix)
}

// Nodes returns the Nodes of some groups. Those of a group are named NAME-1 onward, and take
// its zones in turn. Groups of one name share the numbering.
func Nodes(groups []Group) ([]*corev1.Node, error) {
	var nodes []*corev1.Node
	numbered := map[string]int{}
	for _, g := range groups {
		g.Name = cmp.Or(g.Name, "sim")
		if err := g.Check(MaxNodes - len(nodes)); err != nil {
			return nil, fmt.Errorf("cannot run %d simulated nodes named %q: %w", g.Count, g.Name, err)
		}
		digest := g.digest()
		for i := range g.Count {
			numbered[g.Name]++
			zone := ""
			if len(g.Zones) > 0 {
				zone = g.Zones[i%len(g.Zones)]
			}
			node := g.Node(g.Name+"-"+strconv.Itoa(numbered[g.Name]), zone)
			node.Annotations[GroupAnnotation], nodes = digest, append(nodes, node)
		}
	}
	return nodes, nil
}

// Check leaves labels and taints to the API, which says what is wrong with them.
func (g Group) Check(room int) error {
	if g.Count < 0 || g.Count > room {
		return fmt.Errorf("choose from 0 to %d", room)
	}
	if problems := validation.IsDNS1123Label(g.Name); len(problems) > 0 {
		return fmt.Errorf("bad name: %s", problems[0])
	}
	for name := range g.Capacity {
		if !isResource(name) {
			return fmt.Errorf("%q is not a resource of a node", name)
		}
	}
	if value, given := g.Labels[Label]; given && value != "true" {
		return fmt.Errorf(`the label %s must be "true"`, Label)
	}
	if _, given := g.Labels[corev1.LabelTopologyZone]; given && len(g.Zones) > 0 {
		return fmt.Errorf("give zones or the label %s, not both", corev1.LabelTopologyZone)
	}
	if pods := g.Capacity[corev1.ResourcePods]; pods.Value() > maxPods {
		return fmt.Errorf("pods=%d: a node has addresses for at most %d", pods.Value(), maxPods)
	}
	_, err := parseDevices(strings.Join(g.Devices, ","))
	return err
}

// digest leaves out the count, so that a group can grow and shrink around the nodes that stay.
func (g Group) digest() string {
	capacity := map[corev1.ResourceName]int64{}
	for name, amount := range g.Capacity {
		capacity[name] = amount.MilliValue()
	}
	return fmt.Sprintf("%.4x", sha256.Sum256(fmt.Append(nil, capacity, g.Zones, g.Labels, g.Taints, g.Devices)))
}

// Node returns one of the group's, in a zone or none.
func (g Group) Node(name, zone string) *corev1.Node {
	node := &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{}, Annotations: map[string]string{}},
		Spec:       corev1.NodeSpec{Taints: g.Taints},
		Status:     corev1.NodeStatus{Capacity: withDefaults(g.Capacity, defaultCapacity)},
	}
	if maps.Copy(node.Labels, g.Labels); len(g.Devices) > 0 {
		node.Annotations[DevicesAnnotation] = strings.Join(g.Devices, ",")
	}
	if node.Labels[Label] = "true"; zone != "" {
		node.Labels[corev1.LabelTopologyZone] = zone
	}
	return node
}

func withDefaults[M ~map[K]V, K comparable, V any](given, defaults M) M {
	merged := maps.Clone(defaults)
	maps.Copy(merged, given)
	return merged
}
