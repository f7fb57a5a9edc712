package nodepool

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1validation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/proa-project/proa/internal/simulator"
)

// Label names the pool of a Node.
const Label = "autoscaler.proa/pool"

const defaultLinger = 10 * time.Minute

// Pool is a group of nodes that grows from its Count to Max. proa.NodePool describes the fields.
type Pool struct {
	simulator.Group
	Max          int
	Boot, Linger time.Duration
	Real         bool
	Command      string
}

// Parse reads a pool such as "1-10,name=big,cpu=32,boot=90s".
func Parse(text string) (p Pool, err error) {
	parts := strings.Split(text, ",")
	from, to, _ := strings.Cut(strings.TrimSpace(parts[0]), "-")
	least, noLeast := strconv.Atoi(from)
	if p.Max, err = strconv.Atoi(to); err != nil || noLeast != nil {
		return p, fmt.Errorf("%q is not the least and the most nodes: write as in 1-10,name=big,cpu=32", parts[0])
	}
	var rest []string
	for _, part := range parts[1:] {
		switch setting, value, _ := strings.Cut(strings.TrimSpace(part), "="); {
		case setting == "boot":
			p.Boot, err = time.ParseDuration(value)
		case setting == "linger":
			if p.Linger, err = time.ParseDuration(value); err == nil && p.Linger == 0 {
				err = errors.New("choose at least 1s")
			}
		case setting == "real" && (value == "" || value == "true"):
			p.Real = true
		case setting == "command" && value != "":
			p.Command = value
		default:
			rest = append(rest, part)
		}
		if err != nil {
			return p, fmt.Errorf("%q: %w", part, err)
		}
	}
	if p.Group, err = simulator.ParseSettings(least, rest); err != nil {
		err = fmt.Errorf("%w (a pool also takes boot, linger, real and command)", err)
	}
	return p, err
}

// Check gives pools their defaults, and refuses mistakes. The names of other groups are taken.
func Check(pools []Pool, others []simulator.Group) error {
	taken := map[string]bool{"node": true}
	for _, group := range others {
		if group.Count > 0 {
			taken[cmp.Or(group.Name, "sim")] = true
		}
	}
	for i := range pools {
		p := &pools[i]
		p.Name, p.Linger = cmp.Or(p.Name, "pool"), cmp.Or(p.Linger, defaultLinger)
		if err := p.check(taken); err != nil {
			return fmt.Errorf("node pool %q: %w", p.Name, err)
		}
		taken[p.Name] = true
	}
	return nil
}

func (p *Pool) check(taken map[string]bool) error {
	switch {
	case taken[p.Name]:
		return errors.New("other nodes have that name: choose another")
	case len(p.Name) > 57:
		return errors.New("choose a name of at most 57 characters")
	case p.Max < max(p.Count, 1) || p.Max > simulator.MaxNodes:
		return fmt.Errorf("the most nodes must be from %d to %d", max(p.Count, 1), simulator.MaxNodes)
	case p.Boot < 0 || p.Boot >= provisionPatience || p.Linger < 0:
		return fmt.Errorf("boot must be from 0 to under %v, and linger more than 0", provisionPatience)
	case p.Real && p.Command != "":
		return errors.New("choose real or command, not both")
	case !p.simulated() && (p.Boot > 0 || len(p.Devices) > 0):
		return errors.New("boot and device are for simulated nodes")
	case p.Real && len(p.Capacity) > 0:
		return errors.New("a real node has its share of this machine, so state no capacity")
	case p.Command != "" && (p.Capacity.Cpu().IsZero() || p.Capacity.Memory().IsZero()):
		return errors.New("state the cpu and memory of the machines that the command makes")
	}
	// No Node may be made for hours, so the API is not there to find these.
	errs := metav1validation.ValidateLabels(p.Labels, field.NewPath("label"))
	for _, zone := range p.Zones {
		errs = append(errs, metav1validation.ValidateLabels(map[string]string{corev1.LabelTopologyZone: zone}, field.NewPath("zone"))...)
	}
	effects := []corev1.TaintEffect{corev1.TaintEffectNoSchedule, corev1.TaintEffectPreferNoSchedule, corev1.TaintEffectNoExecute}
	for _, taint := range p.Taints {
		if errs = append(errs, metav1validation.ValidateLabels(map[string]string{taint.Key: taint.Value}, field.NewPath("taint"))...); !slices.Contains(effects, taint.Effect) {
			errs = append(errs, field.NotSupported(field.NewPath("taint"), taint.Effect, effects))
		}
	}
	if len(errs) > 0 {
		return errs[0]
	}
	return p.Check(p.Max)
}

func (p *Pool) simulated() bool { return !p.Real && p.Command == "" }

func (p *Pool) kind() string {
	switch {
	case p.Real:
		return "real"
	case p.Command != "":
		return "command"
	}
	return "simulated"
}

// First returns the names of the nodes that a pool begins with.
func (p *Pool) First() (names []string) {
	for i := range p.Count {
		names = append(names, fmt.Sprint(p.Name, "-", i+1))
	}
	return names
}

// Names reports whether a name is one that the pool gives its nodes.
func (p *Pool) Names(node string) bool {
	rest, found := strings.CutPrefix(node, p.Name+"-")
	n, err := strconv.Atoi(rest)
	return found && err == nil && n > 0 && strconv.Itoa(n) == rest
}

// node returns what a member is to register as.
func (p *Pool) node(name, zone string) *corev1.Node {
	node := p.Node(name, zone)
	if node.Labels[Label] = p.Name; !p.simulated() {
		delete(node.Labels, simulator.Label)
	}
	node.Spec.Taints, node.Status.Capacity = slices.Clone(node.Spec.Taints), maps.Clone(node.Status.Capacity)
	return node
}
