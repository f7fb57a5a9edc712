package api

import (
	"errors"
	"fmt"
	"net/http"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/proa-project/proa/internal/kinds"
	"github.com/proa-project/proa/internal/object"
)

const firstNodePort, lastNodePort = 30000, 32767

// allocate fills in the addresses and node ports that a Service leaves open, and checks those
// that it asks for. It reserves nothing: claim does, once the Service has proved valid.
func (w *attempt) allocate(obj, old object.Object) (field.ErrorList, error) {
	service, is := obj.(*corev1.Service)
	if !is || w.Subresource != "" || service.Spec.Type == corev1.ServiceTypeExternalName {
		return nil, nil
	}
	previous, _ := old.(*corev1.Service)
	if problems := kinds.ValidateAddressing(service, previous); len(problems) > 0 {
		return problems, nil
	}
	if problems := kinds.FitFamilies(service, previous, w.api.serviceRanges.families()); len(problems) > 0 {
		return problems, nil
	}
	had := claimsOf(old)
	open := func(c claim) bool { return slices.Contains(had, c) || w.api.available(c, object.KeyOf(service)) }
	if problems, err := w.api.allocateAddresses(service, previous, open); len(problems) > 0 || err != nil {
		return problems, err
	}
	if problems, err := checkAskedPorts(service, previous, open); len(problems) > 0 || err != nil {
		return problems, err
	}
	return nil, w.api.allocatePorts(service, previous == nil, open)
}

// nodePort is one of a Service's fields that holds a node port.
type nodePort struct {
	number *int32
	// index is the place in spec.ports, or -1 for the health check's port.
	index int
}

func nodePortsOf(service *corev1.Service) []nodePort {
	spec := &service.Spec
	balanced := spec.Type == corev1.ServiceTypeLoadBalancer
	var ports []nodePort
	if balanced || spec.Type == corev1.ServiceTypeNodePort {
		for i := range spec.Ports {
			ports = append(ports, nodePort{&spec.Ports[i].NodePort, i})
		}
	}
	if balanced && spec.ExternalTrafficPolicy == corev1.ServiceExternalTrafficPolicyLocal {
		ports = append(ports, nodePort{&spec.HealthCheckNodePort, -1})
	}
	return ports
}

// checkAskedPorts refuses the node ports that a Service names and cannot have. Two of the
// refusals have the code 500, as upstream's do.
func checkAskedPorts(service, previous *corev1.Service, open func(claim) bool) (field.ErrorList, error) {
	for _, port := range nodePortsOf(service) {
		asked := *port.number
		switch {
		case asked == 0:
		case port.index < 0 && previous != nil && previous.Spec.HealthCheckNodePort != 0: // validation refuses a change
		case port.index < 0:
			shared := slices.ContainsFunc(service.Spec.Ports, func(p corev1.ServicePort) bool { return p.NodePort == asked })
			if refusal := refusePort(asked, shared, open); refusal != "" {
				return nil, fmt.Errorf("failed to allocate requested HealthCheck NodePort %d: %s", asked, refusal)
			}
		default:
			this := service.Spec.Ports[port.index]
			var taken bool
			for _, earlier := range service.Spec.Ports[:port.index] {
				switch {
				case earlier.NodePort != asked:
				case previous == nil:
					taken = taken || earlier.Port != this.Port
				case earlier.Protocol == this.Protocol:
					return nil, &apierrors.StatusError{ErrStatus: metav1.Status{
						Status: metav1.StatusFailure, Code: http.StatusInternalServerError,
						Message: fmt.Sprintf("duplicate nodePort: {%s %d}", this.Protocol, asked),
					}}
				}
			}
			if refusal := refusePort(asked, taken, open); refusal != "" {
				return field.ErrorList{field.Invalid(field.NewPath("spec", "ports").Index(port.index).Child("nodePort"), asked, refusal)}, nil
			}
		}
	}
	return nil, nil
}

// refusePort says why a node port cannot be had, if so. taken means by the same Service.
func refusePort(asked int32, taken bool, open func(claim) bool) string {
	switch {
	case asked < firstNodePort || asked > lastNodePort:
		return fmt.Sprintf("provided port is not in the valid range. The range of valid ports is %d-%d", firstNodePort, lastNodePort)
	case taken || !open(portClaim(asked)):
		return "provided port is already allocated"
	}
	return ""
}

// allocatePorts fills in the node ports left open. In a new Service, ports that differ only in
// protocol share one.
func (a *API) allocatePorts(service *corev1.Service, isNew bool, open func(claim) bool) error {
	ports := nodePortsOf(service)
	used := map[int32]bool{}
	shared := map[int32]int32{}
	for _, port := range slices.Backward(ports) {
		if used[*port.number] = true; *port.number != 0 && port.index >= 0 {
			shared[service.Spec.Ports[port.index].Port] = *port.number
		}
	}

	declined := service.Spec.AllocateLoadBalancerNodePorts != nil && !*service.Spec.AllocateLoadBalancerNodePorts
	for _, port := range ports {
		if *port.number != 0 || declined && port.index >= 0 {
			continue
		}
		servicePort := int32(-1)
		if port.index >= 0 {
			servicePort = service.Spec.Ports[port.index].Port
		}
		if !isNew || shared[servicePort] == 0 {
			const size = lastNodePort - firstNodePort + 1
			offset, found := a.pick(size, size/32, func(n int) bool {
				return !used[int32(firstNodePort+n)] && open(portClaim(int32(firstNodePort+n)))
			})
			if !found {
				return errors.New("failed to allocate a nodePort: range is full")
			}
			shared[servicePort] = int32(firstNodePort + offset)
		}
		*port.number, used[shared[servicePort]] = shared[servicePort], true
	}
	return nil
}

// pick draws a free number below size. It leaves the lowest few for those who choose their
// own, until nothing else is left.
func (a *API) pick(size, few int, free func(int) bool) (int, bool) {
	few = min(few, size)
	for _, band := range [][2]int{{few, size - few}, {0, few}} {
		if first, width := band[0], band[1]; width > 0 {
			start := a.random.IntN(width)
			for step := range width {
				if n := first + (start+step)%width; free(n) {
					return n, true
				}
			}
		}
	}
	return 0, false
}
