package node

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	corehelpers "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/utils/ptr"

	"github.com/proa-project/proa/internal/scheduler/placement"
)

// safeSysctls are those that cannot reach beyond their Pod.
var safeSysctls = []string{
	"kernel.shm_rmid_forced", "net.ipv4.ip_local_port_range", "net.ipv4.ip_local_reserved_ports", "net.ipv4.ip_unprivileged_port_start",
	"net.ipv4.ping_group_range", "net.ipv4.tcp_fin_timeout", "net.ipv4.tcp_keepalive_intvl", "net.ipv4.tcp_keepalive_probes",
	"net.ipv4.tcp_keepalive_time", "net.ipv4.tcp_rmem", "net.ipv4.tcp_syncookies", "net.ipv4.tcp_wmem",
}

// vet refuses a Pod for the state that the node is in, or for what it cannot enforce.
func (a *agent) vet(state *podState) *placement.Refusal {
	pod := state.pod
	refuse := func(reason, format string, args ...any) *placement.Refusal {
		return &placement.Refusal{Reason: reason, Message: fmt.Sprintf(format, args...)}
	}
	switch {
	case a.shutdown.underWay:
		return refuse("NodeShutdown", "Pod was rejected as the node is shutting down.")
	case !state.critical() && !withstands(pod, a.pressure.conditions):
		return refuse(evictedReason, "The node had condition: %v. ", a.pressure.conditions)
	case pod.Spec.OS != nil && string(pod.Spec.OS.Name) != a.Info.OperatingSystem:
		return refuse("PodOSNotSupported", "Failed to admit pod as the OS field doesn't match node OS")
	case !a.Runtime.Features().AppArmor && needsAppArmor(state):
		return refuse("AppArmor", "Cannot enforce AppArmor: AppArmor is not enabled on the host")
	case pod.Spec.SecurityContext == nil:
		return nil
	case !a.Runtime.Features().StrictGroups && ptr.Deref(pod.Spec.SecurityContext.SupplementalGroupsPolicy, "") == corev1.SupplementalGroupsPolicyStrict:
		return refuse("SupplementalGroupsPolicyNotSupported", "SupplementalGroupsPolicy=Strict is not supported in this node")
	}
	for _, sysctl := range pod.Spec.SecurityContext.Sysctls {
		if !allowsSysctl(a.Settings.UnsafeSysctls, sysctl.Name) {
			return refuse("SysctlForbidden", "forbidden sysctl: %q not allowlisted", sysctl.Name)
		}
	}
	return nil
}

// withstands reports whether a Pod may start under some pressure. Only a want of memory alone admits any.
func withstands(pod *corev1.Pod, conditions []corev1.NodeConditionType) bool {
	if len(conditions) == 0 {
		return true
	}
	taint := &corev1.Taint{Key: corev1.TaintNodeMemoryPressure, Effect: corev1.TaintEffectNoSchedule}
	return len(conditions) == 1 && conditions[0] == corev1.NodeMemoryPressure &&
		(pod.Status.QOSClass != corev1.PodQOSBestEffort || corehelpers.TolerationsTolerateTaint(logr.Discard(), pod.Spec.Tolerations, taint, false))
}

func needsAppArmor(state *podState) bool {
	return slices.ContainsFunc(state.members(), func(m member) bool {
		own, wide := ptr.Deref(m.spec.SecurityContext, corev1.SecurityContext{}), ptr.Deref(state.pod.Spec.SecurityContext, corev1.PodSecurityContext{})
		profile := cmp.Or(own.AppArmorProfile, wide.AppArmorProfile)
		return profile != nil && profile.Type != corev1.AppArmorProfileTypeUnconfined
	})
}

func allowsSysctl(unsafe []string, name string) bool {
	// A name may have slashes between its parts, and dots are then the slashes within one.
	if i := strings.IndexAny(name, "./"); i >= 0 && name[i] == '/' {
		name = strings.NewReplacer("/", ".", ".", "/").Replace(name)
	}
	return slices.Contains(safeSysctls, name) || slices.ContainsFunc(unsafe, func(pattern string) bool {
		prefix, open := strings.CutSuffix(pattern, "*")
		return name == pattern || open && strings.HasPrefix(name, prefix)
	})
}
