package kinds

import (
	"net/netip"
	"time"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/proa-project/proa/internal/kinds/check"
	"github.com/proa-project/proa/internal/kinds/fill"
)

// NetworkPolicy says what traffic some Pods may send and receive.
var NetworkPolicy = define(Info{
	Group: networkingv1.GroupName, Version: "v1", Kind: "NetworkPolicy", Plural: "networkpolicies", ShortNames: []string{"netpol"}, Namespaced: true,
}, Rules[*networkingv1.NetworkPolicy]{
	Default:        defaultNetworkPolicy,
	PrepareCreate:  func(p *networkingv1.NetworkPolicy, _ time.Time) { p.Generation = 1 },
	PrepareUpdate:  func(p, old *networkingv1.NetworkPolicy) { countChange(&p.ObjectMeta, &p.Spec, &old.Spec) },
	ValidateCreate: validateNetworkPolicy,
	ValidateUpdate: revalidate(validateNetworkPolicy, nil),
	Columns:        columns{nameColumn, column("Pod-Selector", "The Pods that it applies to."), ageColumn},
	Row: func(p *networkingv1.NetworkPolicy, now time.Time) metav1.TableRow {
		return row(p.Name, metav1.FormatLabelSelector(&p.Spec.PodSelector), age(p.CreationTimestamp, now))
	},
})

func defaultNetworkPolicy(p *networkingv1.NetworkPolicy) {
	defaultPorts := func(ports []networkingv1.NetworkPolicyPort) {
		for i := range ports {
			fill.Nil(&ports[i].Protocol, corev1.ProtocolTCP)
		}
	}
	for _, rule := range p.Spec.Ingress {
		defaultPorts(rule.Ports)
	}
	for _, rule := range p.Spec.Egress {
		defaultPorts(rule.Ports)
	}
	if len(p.Spec.PolicyTypes) == 0 {
		p.Spec.PolicyTypes = []networkingv1.PolicyType{networkingv1.PolicyTypeIngress}
		if len(p.Spec.Egress) > 0 {
			p.Spec.PolicyTypes = append(p.Spec.PolicyTypes, networkingv1.PolicyTypeEgress)
		}
	}
}

func validateNetworkPolicy(p *networkingv1.NetworkPolicy) field.ErrorList {
	errs := checkCoreMeta(&p.ObjectMeta, namespaced, apivalidation.NameIsDNSSubdomain)
	errs.Selector(specPath.Child("podSelector"), &p.Spec.PodSelector)
	for i, rule := range p.Spec.Ingress {
		at := specPath.Child("ingress").Index(i)
		checkPolicyPorts(&errs, at.Child("ports"), rule.Ports)
		checkPolicyPeers(&errs, at.Child("from"), rule.From)
	}
	for i, rule := range p.Spec.Egress {
		at := specPath.Child("egress").Index(i)
		checkPolicyPorts(&errs, at.Child("ports"), rule.Ports)
		checkPolicyPeers(&errs, at.Child("to"), rule.To)
	}
	if len(p.Spec.PolicyTypes) > 2 {
		errs.Invalid(specPath.Child("policyTypes"), p.Spec.PolicyTypes, "may not specify more than two policyTypes")
		return errs.List
	}
	for i, direction := range p.Spec.PolicyTypes {
		check.OneOf(&errs, specPath.Child("policyTypes").Index(i), direction, networkingv1.PolicyTypeIngress, networkingv1.PolicyTypeEgress)
	}
	return errs.List
}

func checkPolicyPorts(errs *check.Errors, list *field.Path, ports []networkingv1.NetworkPolicyPort) {
	for i, port := range ports {
		at := list.Index(i)
		check.OneOf(errs, at.Child("protocol"), *port.Protocol, corev1.ProtocolTCP, corev1.ProtocolUDP, corev1.ProtocolSCTP)
		if port.Port != nil {
			errs.PortOrName(at.Child("port"), *port.Port)
		}
		switch at := at.Child("endPort"); {
		case port.EndPort == nil:
		case port.Port == nil:
			errs.Invalid(at, *port.EndPort, "may not be specified when `port` is not specified")
		case port.Port.Type == intstr.String:
			errs.Invalid(at, *port.EndPort, "may not be specified when `port` is non-numeric")
		default:
			if *port.EndPort < port.Port.IntVal {
				errs.Invalid(at, port.Port.IntVal, "must be greater than or equal to `port`")
			}
			errs.Port(at, *port.EndPort)
		}
	}
}

func checkPolicyPeers(errs *check.Errors, list *field.Path, peers []networkingv1.NetworkPolicyPeer) {
	for i, peer := range peers {
		at, selects := list.Index(i), peer.PodSelector != nil || peer.NamespaceSelector != nil
		errs.Selector(at.Child("podSelector"), peer.PodSelector)
		errs.Selector(at.Child("namespaceSelector"), peer.NamespaceSelector)
		if peer.IPBlock != nil {
			checkIPBlock(errs, at.Child("ipBlock"), peer.IPBlock)
		}
		switch check.Count(selects, peer.IPBlock != nil) {
		case 0:
			errs.Required(at, "must specify a peer")
		case 2:
			errs.Forbidden(at, "may not specify both ipBlock and another peer")
		}
	}
}

func checkIPBlock(errs *check.Errors, at *field.Path, block *networkingv1.IPBlock) {
	if !errs.Present(at.Child("cidr"), block.CIDR) {
		return
	}
	errs.CIDR(at.Child("cidr"), block.CIDR)
	whole, err := netip.ParsePrefix(block.CIDR)
	if err != nil {
		return
	}
	for i, except := range block.Except {
		errs.CIDR(at.Child("except").Index(i), except)
		if part, err := netip.ParsePrefix(except); err == nil && (!whole.Contains(part.Addr()) || part.Bits() <= whole.Bits()) {
			errs.Invalid(at.Child("except").Index(i), except, "must be a strict subset of `cidr`")
		}
	}
}
