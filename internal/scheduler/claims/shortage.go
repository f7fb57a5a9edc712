package claims

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/dynamic-resource-allocation/cel"
	"k8s.io/dynamic-resource-allocation/structured"

	"github.com/proa-project/proa/internal/client"
	"github.com/proa-project/proa/internal/object"
)

// rememberedSelectors bounds stock.matching.
const rememberedSelectors = 256

const notAllClaims = "cannot allocate all claims"

// Shortage is why a claim has no devices.
type Shortage struct {
	Claim   *resourcev1.ResourceClaim
	Message string
}

// Shortages counts devices for each unallocated claim, if they were sought on some node and found on none.
func (d *Demand) Shortages() (all []Shortage) {
	for _, claim := range d.devices.mistaken {
		all = append(all, Shortage{claim, fmt.Sprintf("Pod %s cannot have its devices: %s", d.pod.Name, d.obstacle)})
	}
	if len(d.devices.outcomes) == 0 || d.obstacle != "" {
		return all
	}
	special := ""
	for _, found := range d.devices.outcomes {
		if found.reason == "" {
			return nil
		} else if found.reason != notAllClaims {
			special = max(special, ". On some node: "+found.reason)
		}
	}
	for _, claim := range d.devices.unallocated {
		var parts []string
		for _, request := range choicesOf(claim) {
			matching, wanted, free, others := d.matches(request), "all", 0, map[string]int{}
			for _, device := range matching {
				switch _, shared := d.stock.state.AggregatedCapacity[device.id]; {
				case d.stock.state.AllocatedDevices.Has(device.id):
				case device.tainted:
					others["tainted"]++
				case shared:
					others["shared already"]++
				default:
					free++
				}
			}
			if request.Count > 0 {
				wanted = fmt.Sprint(request.Count)
			}
			part := fmt.Sprintf("request %s of class %s: %s wanted, %d matching, %d of those free", request.Name, request.DeviceClassName, wanted, len(matching), free)
			for _, state := range slices.Sorted(maps.Keys(others)) {
				part += fmt.Sprintf(", %d %s", others[state], state)
			}
			parts = append(parts, part)
		}
		all = append(all, Shortage{claim, fmt.Sprintf("No node that suits Pod %s can provide its devices. In the whole cluster, %s%s", d.pod.Name, strings.Join(parts, "; "), special)})
	}
	return all
}

type match struct {
	id      structured.DeviceID
	tainted bool
}

// matches lists the published devices that pass the selectors of a request and its class.
func (d *Demand) matches(request resourcev1.DeviceSubRequest) []match {
	var expressions []string
	if class, err := (classLister{d.cluster}).Get(request.DeviceClassName); err == nil {
		for _, selector := range slices.Concat(class.Spec.Selectors, request.Selectors) {
			expressions = append(expressions, selector.CEL.Expression)
		}
	}
	key := strings.Join(expressions, "\x00")
	found, known := d.stock.matching[key]
	if known {
		return found
	}
	for _, slice := range client.List[*resourcev1.ResourceSlice](d.cluster, object.Query{}) {
		for _, device := range slice.Spec.Devices {
			input := cel.Device{Driver: slice.Spec.Driver, AllowMultipleAllocations: device.AllowMultipleAllocations, Attributes: device.Attributes, Capacity: device.Capacity}
			if !slices.ContainsFunc(expressions, func(expression string) bool { return !d.passes(expression, input) }) {
				found = append(found, match{structured.MakeDeviceID(slice.Spec.Driver, slice.Spec.Pool.Name, device.Name), len(device.Taints) > 0})
			}
		}
	}
	if len(d.stock.matching) == rememberedSelectors {
		clear(d.stock.matching)
	}
	d.stock.matching[key] = found
	return found
}

func (d *Demand) passes(expression string, device cel.Device) bool {
	compiled := d.stock.expressions().GetOrCompile(expression)
	if compiled.Error != nil {
		return false
	}
	matches, _, err := compiled.DeviceMatches(d.devices.budget.Context, device)
	return matches && err == nil
}
