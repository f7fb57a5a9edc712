package podspec

import (
	"fmt"
	"regexp"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	nodesysctl "k8s.io/component-helpers/node/util/sysctl"
	"k8s.io/utils/ptr"

	"github.com/proa-project/proa/internal/kinds/check"
)

// id checks a user or group number.
func (v *validator) id(at *field.Path, id *int64) {
	if id != nil {
		v.Invalid(at, *id, validation.IsValidUserID(*id)...)
	}
}

func (v *validator) podSecurity(spec *field.Path) {
	c, at := v.spec.SecurityContext, spec.Child("securityContext")
	v.id(at.Child("fsGroup"), c.FSGroup)
	v.id(at.Child("runAsUser"), c.RunAsUser)
	v.id(at.Child("runAsGroup"), c.RunAsGroup)
	for i := range c.SupplementalGroups {
		v.id(at.Child("supplementalGroups").Index(i), &c.SupplementalGroups[i])
	}
	if v.spec.HostPID && ptr.Deref(v.spec.ShareProcessNamespace, false) {
		v.Invalid(at.Child("shareProcessNamespace"), true, "ShareProcessNamespace and HostPID cannot both be enabled")
	}
	v.sysctls(at, c.Sysctls)
	check.OptionalOneOf(&v.Errors, at.Child("fsGroupChangePolicy"), c.FSGroupChangePolicy, corev1.FSGroupChangeAlways, corev1.FSGroupChangeOnRootMismatch)
	v.profiles(at, c.SeccompProfile, c.AppArmorProfile)
	v.windowsOptions(at, c.WindowsOptions)
	check.OptionalOneOf(&v.Errors, at.Child("supplementalGroupsPolicy"), c.SupplementalGroupsPolicy,
		corev1.SupplementalGroupsPolicyMerge, corev1.SupplementalGroupsPolicyStrict)
	check.OptionalOneOf(&v.Errors, at.Child("seLinuxChangePolicy"), c.SELinuxChangePolicy,
		corev1.SELinuxChangePolicyMountOption, corev1.SELinuxChangePolicyRecursive)
	v.hostProcess(spec)
	if !ptr.Deref(v.spec.HostUsers, true) {
		v.userNamespace(spec)
	}
}

func (v *validator) userNamespace(spec *field.Path) {
	const detail = "when `hostUsers` is false"
	v.forbidAll(spec, detail, []presence{{"hostNetwork", v.spec.HostNetwork}, {"HostPID", v.spec.HostPID}, {"HostIPC", v.spec.HostIPC}})
	for where, c := range allContainers(v.spec) {
		if len(c.VolumeDevices) > 0 {
			v.Forbidden(where.under(spec).Child("volumeDevices"), detail)
		}
	}
}

const (
	sysctlFormat  = `([a-z0-9]([-_a-z0-9]*[a-z0-9])?[\./])*[a-z0-9]([-_a-z0-9]*[a-z0-9])?`
	maxSysctlName = 253
)

var sysctlName = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile("^" + sysctlFormat + "$") })

func (v *validator) sysctls(context *field.Path, sysctls []corev1.Sysctl) {
	seen := sets.Set[string]{}
	for i, sysctl := range sysctls {
		at, name := context.Child("sysctls").Index(i).Child("name"), sysctl.Name
		switch {
		case !v.Present(at, name):
		case len(name) > maxSysctlName || !sysctlName().MatchString(name):
			v.Invalid(at, name, fmt.Sprintf("must have at most %d characters and match regex ^%s$", maxSysctlName, sysctlFormat))
		case check.Repeats(seen, name):
			v.Duplicate(at, name)
		}
		switch namespace, _, _ := nodesysctl.GetNamespace(name); {
		case namespace == nodesysctl.NetNamespace && v.spec.HostNetwork:
			v.Invalid(at, name, "may not be specified when 'hostNetwork' is true")
		case namespace == nodesysctl.IPCNamespace && v.spec.HostIPC:
			v.Invalid(at, name, "may not be specified when 'hostIPC' is true")
		}
	}
}

func (v *validator) containerSecurity(at *field.Path, c *corev1.SecurityContext) {
	v.id(at.Child("runAsUser"), c.RunAsUser)
	v.id(at.Child("runAsGroup"), c.RunAsGroup)
	if c.ProcMount != nil {
		check.OneOf(&v.Errors, at.Child("procMount"), *c.ProcMount, corev1.DefaultProcMount, corev1.UnmaskedProcMount)
		if *c.ProcMount == corev1.UnmaskedProcMount && ptr.Deref(v.spec.HostUsers, true) {
			v.Invalid(at.Child("procMount"), *c.ProcMount, "`hostUsers` must be false to use `Unmasked`")
		}
	}
	v.profiles(at, c.SeccompProfile, c.AppArmorProfile)
	if !ptr.Deref(c.AllowPrivilegeEscalation, true) {
		if ptr.Deref(c.Privileged, false) {
			v.Invalid(at, c, "cannot set `allowPrivilegeEscalation` to false and `privileged` to true")
		}
		if c.Capabilities != nil && slices.Contains(c.Capabilities.Add, "CAP_SYS_ADMIN") {
			v.Invalid(at, c, "cannot set `allowPrivilegeEscalation` to false and `capabilities.Add` CAP_SYS_ADMIN")
		}
	}
	v.windowsOptions(at, c.WindowsOptions)
}
