package kinds

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/proa-project/proa/internal/kinds/check"
	"github.com/proa-project/proa/internal/kinds/fill"
)

// Node is a machine that runs Pods. It may be created with a status.
var Node = define(Info{
	Version: "v1", Kind: "Node", Plural: "nodes", ShortNames: []string{"no"}, StorageName: "minions",
}, Rules[*corev1.Node]{
	Default:        defaultNode,
	PrepareCreate:  func(node *corev1.Node, _ time.Time) { node.Spec.ConfigSource, node.Status.Config = nil, nil }, //nolint:staticcheck // a removed feature, so it is dropped
	PrepareUpdate:  func(node, old *corev1.Node) { node.Spec.ConfigSource, node.Status = nil, old.Status },         //nolint:staticcheck // likewise
	ValidateCreate: validateNode,
	ValidateUpdate: revalidate(validateNode, checkNodeChange),
	Warnings: func(node, _ *corev1.Node) []string {
		if node.Spec.DoNotUseExternalID != "" {
			return []string{"spec.externalID: this field is deprecated, and is unused by Kubernetes"}
		}
		return nil
	},
	Subresources: statusSubresource(
		func(node, old *corev1.Node) { node.Spec, node.Status.Config = old.Spec, nil },
		revalidate(validateNode, checkNodeChange)),
	Columns: columns{
		nameColumn, column("Status", "The status of the node"), column("Roles", "The roles of the node"), ageColumn,
		column("Version", "The version of the node's agent."),
		wideColumn("Internal-IP", "The node's address within the cluster."), wideColumn("External-IP", "The node's address from outside."),
		wideColumn("OS-Image", "The node's operating system."), wideColumn("Kernel-Version", "The node's kernel."),
		wideColumn("Container-Runtime", "What runs the node's containers."),
	},
	Row: nodeRow,
	Fields: map[string]func(*corev1.Node) string{
		"spec.unschedulable": func(node *corev1.Node) string { return strconv.FormatBool(node.Spec.Unschedulable) },
	},
})

func defaultNode(node *corev1.Node) {
	node.Spec.PodCIDR, node.Spec.PodCIDRs = leadWith(node.Spec.PodCIDR, node.Spec.PodCIDRs)
	fill.Millis(node.Status.Capacity, node.Status.Allocatable)
	if node.Status.Allocatable == nil {
		node.Status.Allocatable = node.Status.Capacity.DeepCopy()
	}
}

// leadWith reconciles a field with the list that superseded it. Where they differ the
// field wins, since a client that changed only the field does not know of the list.
func leadWith(single string, list []string) (string, []string) {
	switch {
	case single != "" && (len(list) == 0 || list[0] != single):
		return single, []string{single}
	case len(list) > 0:
		return list[0], list
	}
	return single, list
}

func validateNode(node *corev1.Node) field.ErrorList {
	errs := checkCoreMeta(&node.ObjectMeta, clusterScoped, apivalidation.NameIsDNSSubdomain)
	for i, taint := range node.Spec.Taints {
		at := metadataPath.Child("taints").Index(i) // where Kubernetes reports them
		errs.Text(at.Child("key"), taint.Key, content.IsLabelKey)
		if reasons := content.IsLabelValue(taint.Value); len(reasons) > 0 {
			errs.Invalid(at.Child("value"), taint.Value, strings.Join(reasons, ";"))
		}
		check.RequiredOneOf(&errs, at.Child("effect"), taint.Effect,
			corev1.TaintEffectNoSchedule, corev1.TaintEffectPreferNoSchedule, corev1.TaintEffectNoExecute)
		if slices.ContainsFunc(node.Spec.Taints[:i], func(earlier corev1.Taint) bool { return earlier.MatchTaint(&taint) }) {
			repeat := field.Duplicate(at, taint)
			repeat.Detail = "taints must be unique by key and effect pair"
			errs.Add(repeat)
		}
	}
	for name, amount := range node.Status.Capacity {
		errs.Quantity(statusPath.Child("capacity", string(name)), name, amount)
	}
	for name, amount := range node.Status.Allocatable {
		errs.Quantity(statusPath.Child("allocatable", string(name)), name, amount)
	}
	cidrs := node.Spec.PodCIDRs
	for i, cidr := range cidrs {
		errs.CIDR(specPath.Child("podCIDRs").Index(i), cidr)
	}
	if !onePerFamily(cidrs) {
		errs.Invalid(specPath.Child("podCIDRs"), cidrs, "may specify no more than one CIDR for each IP family")
	}
	return errs.List
}

func isIPv6(address string) bool { return strings.Contains(address, ":") }

func onePerFamily(addresses []string) bool {
	return len(addresses) < 2 || len(addresses) == 2 && isIPv6(addresses[0]) != isIPv6(addresses[1])
}

func checkNodeChange(errs *check.Errors, node, old *corev1.Node) {
	for i, address := range node.Status.Addresses {
		if slices.Contains(node.Status.Addresses[:i], address) {
			errs.Duplicate(statusPath.Child("addresses").Index(i), address)
		}
	}
	if len(old.Spec.PodCIDRs) > 0 && !slices.Equal(node.Spec.PodCIDRs, old.Spec.PodCIDRs) {
		errs.Forbidden(specPath.Child("podCIDRs"), `node updates may not change podCIDR except from "" to valid`)
	}
	if old.Spec.ProviderID != "" && node.Spec.ProviderID != old.Spec.ProviderID {
		errs.Forbidden(specPath.Child("providerID"), `node updates may not change providerID except from "" to valid`)
	}
	if node.Spec.DoNotUseExternalID != old.Spec.DoNotUseExternalID {
		errs.Forbidden(specPath.Child("externalID"), "may not be updated")
	}
}

func nodeRow(node *corev1.Node, now time.Time) metav1.TableRow {
	status := "Unknown"
	for _, condition := range node.Status.Conditions {
		if condition.Type == corev1.NodeReady {
			if status = "NotReady"; condition.Status == corev1.ConditionTrue {
				status = "Ready"
			}
		}
	}
	if node.Spec.Unschedulable {
		status += ",SchedulingDisabled"
	}
	roles := sets.New(node.Labels["kubernetes.io/role"])
	for key := range node.Labels {
		if role, ok := strings.CutPrefix(key, "node-role.kubernetes.io/"); ok {
			roles.Insert(role)
		}
	}
	address := func(sort corev1.NodeAddressType) string {
		for _, address := range node.Status.Addresses {
			if address.Type == sort {
				return address.Address
			}
		}
		return none
	}
	info := &node.Status.NodeInfo
	return row(node.Name, status, cmp.Or(strings.Join(sets.List(roles.Delete("")), ","), none), age(node.CreationTimestamp, now),
		info.KubeletVersion, address(corev1.NodeInternalIP), address(corev1.NodeExternalIP),
		cmp.Or(info.OSImage, unknown), cmp.Or(info.KernelVersion, unknown), cmp.Or(info.ContainerRuntimeVersion, unknown))
}
