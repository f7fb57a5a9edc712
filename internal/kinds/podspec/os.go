package podspec

import (
	"cmp"
	"fmt"
	"regexp"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/proa-project/proa/internal/kinds/check"
)

func isWindows(spec *corev1.PodSpec) bool { return spec.OS != nil && spec.OS.Name == corev1.Windows }

// operatingSystem refuses the fields that mean nothing on the system a Pod says it needs.
func (v *validator) operatingSystem(spec *field.Path) {
	if v.spec.OS == nil {
		return
	}
	switch name := v.spec.OS.Name; name {
	case corev1.Linux:
		v.linuxPod(spec)
	case corev1.Windows:
		v.windowsPod(spec)
	case "":
		v.Required(spec.Child("os", "name"), "")
	default:
		check.OneOf(&v.Errors, spec.Child("os"), name, corev1.Linux, corev1.Windows)
	}
}

func (v *validator) linuxPod(spec *field.Path) {
	const detail = "windows options cannot be set for a linux pod"
	if v.spec.SecurityContext.WindowsOptions != nil {
		v.Forbidden(spec.Child("securityContext", "windowsOptions"), detail)
	}
	for where, c := range allContainers(v.spec) {
		if c.SecurityContext != nil && c.SecurityContext.WindowsOptions != nil {
			v.Forbidden(where.under(spec).Child("securityContext", "windowsOptions"), detail)
		}
	}
}

func (v *validator) windowsPod(spec *field.Path) {
	const detail = "cannot be set for a windows pod"
	v.forbidAll(spec, detail, []presence{
		{"hostUsers", v.spec.HostUsers != nil}, {"hostPID", v.spec.HostPID}, {"hostIPC", v.spec.HostIPC},
		{"shareProcessNamespace", v.spec.ShareProcessNamespace != nil},
	})
	pod := v.spec.SecurityContext
	v.forbidAll(spec.Child("securityContext"), detail, []presence{
		{"appArmorProfile", pod.AppArmorProfile != nil}, {"seLinuxOptions", pod.SELinuxOptions != nil},
		{"seccompProfile", pod.SeccompProfile != nil}, {"fsGroup", pod.FSGroup != nil},
		{"fsGroupChangePolicy", pod.FSGroupChangePolicy != nil}, {"sysctls", len(pod.Sysctls) > 0},
		{"runAsUser", pod.RunAsUser != nil}, {"runAsGroup", pod.RunAsGroup != nil},
		{"supplementalGroups", pod.SupplementalGroups != nil}, {"supplementalGroupsPolicy", pod.SupplementalGroupsPolicy != nil},
		{"seLinuxChangePolicy", pod.SELinuxChangePolicy != nil},
	})
	for where, container := range allContainers(v.spec) {
		if c := container.SecurityContext; c != nil {
			v.forbidAll(where.under(spec).Child("securityContext"), detail, []presence{
				{"appArmorProfile", c.AppArmorProfile != nil}, {"seLinuxOptions", c.SELinuxOptions != nil},
				{"seccompProfile", c.SeccompProfile != nil}, {"capabilities", c.Capabilities != nil},
				{"readOnlyRootFilesystem", c.ReadOnlyRootFilesystem != nil}, {"privileged", c.Privileged != nil},
				{"allowPrivilegeEscalation", c.AllowPrivilegeEscalation != nil}, {"procMount", c.ProcMount != nil},
				{"runAsUser", c.RunAsUser != nil}, {"runAsGroup", c.RunAsGroup != nil},
			})
		}
	}
}

func (v *validator) windowsOptions(context *field.Path, options *corev1.WindowsSecurityContextOptions) {
	if options == nil {
		return
	}
	at := context.Child("windowsOptions")
	if name := options.GMSACredentialSpecName; name != nil {
		v.Text(at.Child("gmsaCredentialSpecName"), *name, content.IsDNS1123Subdomain)
	}
	switch spec := options.GMSACredentialSpec; {
	case spec == nil:
	case *spec == "":
		v.Invalid(at.Child("gmsaCredentialSpec"), *spec, "gmsaCredentialSpec cannot be an empty string")
	case len(*spec) > 64<<10:
		v.Invalid(at.Child("gmsaCredentialSpec"), *spec, "gmsaCredentialSpec size must be under 64 KiB")
	}
	if options.RunAsUserName != nil {
		v.Text(at.Child("runAsUserName"), *options.RunAsUserName, isWindowsUser)
	}
}

var windowsDomain = sync.OnceValue(func() *regexp.Regexp {
	const netBIOS, label = `[^\\/:*?"<>|.][^\\/:*?"<>|]{0,14}`, `[a-zA-Z0-9](?:[a-zA-Z0-9-]{0,61}[a-zA-Z0-9])?`
	return regexp.MustCompile(`^(?:` + netBIOS + `|` + label + `(?:\.` + label + `)*)$`)
})

// isWindowsUser is the format USER or DOMAIN\USER.
func isWindowsUser(name string) []string {
	domain, user, qualified := strings.Cut(name, `\`)
	if !qualified {
		user = name
	}
	var reason string
	switch {
	case name == "":
		reason = " cannot be an empty string"
	case strings.ContainsFunc(name, func(r rune) bool { return r < ' ' || r == '\x7f' }):
		reason = " cannot contain control characters"
	case strings.Contains(user, `\`):
		reason = " cannot contain more than one backslash"
	case qualified && len(domain) >= 256:
		reason = "'s Domain length must be under 256 characters"
	case qualified && !windowsDomain().MatchString(domain):
		reason = "'s Domain doesn't match the NetBios nor the DNS format"
	case user == "":
		reason = "'s User cannot be empty"
	case len(user) > 104:
		reason = "'s User length must not be longer than 104 characters"
	case strings.Trim(user, ". ") == "":
		reason = "'s User cannot contain only periods or spaces"
	case strings.ContainsAny(user, `"/:;|=,+*?<>@[]`):
		reason = `'s User cannot contain the following characters: "/\:;|=,+*?<>@[]`
	default:
		return nil
	}
	return []string{"runAsUserName" + reason}
}

// hostProcess checks that a Windows Pod runs either all of its containers on the host, or none.
func (v *validator) hostProcess(spec *field.Path) {
	var pod *bool
	if options := v.spec.SecurityContext.WindowsOptions; options != nil {
		pod = options.HostProcess
	}
	onHost, total := 0, 0
	for where, c := range allContainers(v.spec) {
		var own *bool
		if c.SecurityContext != nil && c.SecurityContext.WindowsOptions != nil {
			own = c.SecurityContext.WindowsOptions.HostProcess
		}
		if own != nil && pod != nil && *own != *pod {
			v.Invalid(where.under(spec).Child("securityContext", "windowsOptions", "hostProcess"), *own,
				fmt.Sprintf("pod hostProcess value must be identical if both are specified, was %v", *pod))
		}
		total++
		onHost += check.Count(ptr.Deref(cmp.Or(own, pod), false))
	}
	if onHost > 0 && onHost != total {
		v.Invalid(spec, "", "If pod contains any hostProcess containers then all containers must be HostProcess containers")
	}
	if onHost > 0 && !v.spec.HostNetwork {
		v.Invalid(spec.Child("hostNetwork"), false, "hostNetwork must be true if pod contains any hostProcess containers")
	}
}
