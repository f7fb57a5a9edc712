package podspec

import (
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/proa-project/proa/internal/kinds/check"
)

// advice gathers warnings, each about one field.
type advice []string

func (a *advice) add(at *field.Path, format string, args ...any) {
	*a = append(*a, at.String()+": "+fmt.Sprintf(format, args...))
}

// Warnings returns advice on a valid Pod, or on a template found at the given path.
// For a Pod the path is nil.
func Warnings(at *field.Path, meta *metav1.ObjectMeta, spec *corev1.PodSpec) []string {
	var a advice
	specPath := at.Child("spec")
	a.scheduling(specPath, spec)
	a.volumes(specPath, spec.Volumes)
	a.repeats(specPath, spec)
	if len(meta.Annotations) > 0 {
		a.annotations(at.Child("metadata", "annotations"), meta.Annotations, spec, at == nil)
	}
	for where, c := range allContainers(spec) {
		a.container(where.under(specPath), c)
	}
	a.ports(specPath, spec)
	if *spec.TerminationGracePeriodSeconds < 0 {
		a.add(specPath.Child("terminationGracePeriodSeconds"), "must be >= 0; negative values are invalid and will be treated as 1")
	}
	if spec.DNSConfig != nil {
		for i, address := range spec.DNSConfig.Nameservers {
			a = append(a, validation.GetWarningsForIP(specPath.Child("dnsConfig", "nameservers").Index(i), address)...)
		}
	}
	for i, alias := range spec.HostAliases {
		a = append(a, validation.GetWarningsForIP(specPath.Child("hostAliases").Index(i).Child("ip"), alias.IP)...)
	}
	return a
}

// NodeLabelAdvice says what has replaced a deprecated node label. It is empty for any other.
func NodeLabelAdvice(key string) string {
	switch key {
	case "beta.kubernetes.io/arch", "beta.kubernetes.io/os":
		return fmt.Sprintf("deprecated since v1.14; use %q instead", strings.TrimPrefix(key, "beta."))
	case corev1.LabelFailureDomainBetaRegion, corev1.LabelFailureDomainBetaZone:
		return fmt.Sprintf("deprecated since v1.17; use %q instead", "topology.kubernetes.io/"+path.Base(key))
	case corev1.LabelInstanceType:
		return fmt.Sprintf("deprecated since v1.17; use %q instead", corev1.LabelInstanceTypeStable)
	case "node-role.kubernetes.io/master":
		return `use "node-role.kubernetes.io/control-plane" instead`
	}
	return ""
}

func (a *advice) nodeLabel(at *field.Path, key string) {
	if text := NodeLabelAdvice(key); text != "" {
		a.add(at, "%s is %s", key, text)
	}
}

func (a *advice) scheduling(at *field.Path, spec *corev1.PodSpec) {
	const matchesNothing = "a null labelSelector results in matching no pod"
	for _, key := range slices.Sorted(maps.Keys(spec.NodeSelector)) {
		if text := NodeLabelAdvice(key); text != "" {
			a.add(at.Child("nodeSelector").Key(key), "%s", text)
		}
	}
	if spec.Affinity != nil && spec.Affinity.NodeAffinity != nil {
		at := at.Child("affinity", "nodeAffinity")
		for i, term := range requiredNodeTerms(spec.Affinity) {
			a.nodeTerm(at.Child(requiredTerms, "nodeSelectorTerms").Index(i), term)
		}
		for i, term := range spec.Affinity.NodeAffinity.PreferredDuringSchedulingIgnoredDuringExecution {
			a.nodeTerm(at.Child(preferredTerms).Index(i).Child("preference"), term.Preference)
		}
	}
	for i, constraint := range spec.TopologySpreadConstraints {
		at := at.Child("topologySpreadConstraints").Index(i)
		a.nodeLabel(at.Child("topologyKey"), constraint.TopologyKey)
		if constraint.LabelSelector == nil {
			a.add(at.Child("labelSelector"), matchesNothing)
		}
	}
	for term, at := range podAffinityTerms(spec.Affinity, at.Child("affinity")) {
		if term.LabelSelector == nil {
			a.add(at.Child("labelSelector"), matchesNothing)
		}
	}
}

func (a *advice) nodeTerm(termPath *field.Path, term corev1.NodeSelectorTerm) {
	for i, match := range term.MatchExpressions {
		at := termPath.Child("matchExpressions").Index(i)
		a.nodeLabel(at.Child("key"), match.Key)
		for j, value := range match.Values {
			for _, reason := range content.IsLabelValue(value) {
				a.add(at.Child("values").Index(j), "%s is invalid, %s", value, reason)
			}
		}
	}
}

func (a *advice) volumes(spec *field.Path, volumes []corev1.Volume) {
	for i := range volumes {
		v, at := &volumes[i], spec.Child("volumes").Index(i)
		if source, text := retiredSource(&v.VolumeSource); source != "" {
			a.add(at.Child(source), "%s", text)
		}
		if v.Ephemeral != nil && v.Ephemeral.VolumeClaimTemplate != nil {
			claim := at.Child("ephemeral", "volumeClaimTemplate", "spec", "resources")
			resources := v.Ephemeral.VolumeClaimTemplate.Spec.Resources
			a.wholeBytes(claim, "requests", resources.Requests, corev1.ResourceStorage)
			a.wholeBytes(claim, "limits", resources.Limits, corev1.ResourceStorage)
		}
		a.overlaps(v)
	}
}

func retiredSource(v *corev1.VolumeSource) (source, text string) {
	switch {
	case v.PhotonPersistentDisk != nil:
		return "photonPersistentDisk", "deprecated in v1.11, non-functional in v1.16+"
	case v.GitRepo != nil:
		return "gitRepo", "deprecated in v1.11, and disabled by default in v1.33+"
	case v.ScaleIO != nil:
		return "scaleIO", "deprecated in v1.16, non-functional in v1.22+"
	case v.Flocker != nil:
		return "flocker", "deprecated in v1.22, non-functional in v1.25+"
	case v.StorageOS != nil:
		return "storageOS", "deprecated in v1.22, non-functional in v1.25+"
	case v.Quobyte != nil:
		return "quobyte", "deprecated in v1.22, non-functional in v1.25+"
	case v.Glusterfs != nil:
		return "glusterfs", "deprecated in v1.25, non-functional in v1.26+"
	case v.CephFS != nil:
		return "cephfs", "deprecated in v1.28, non-functional in v1.31+"
	case v.RBD != nil:
		return "rbd", "deprecated in v1.28, non-functional in v1.31+"
	}
	return "", ""
}

func (a *advice) wholeBytes(resources *field.Path, side string, list corev1.ResourceList, name corev1.ResourceName) {
	if amount, set := list[name]; set && amount.MilliValue()%1000 != 0 {
		a.add(resources.Child(side).Key(string(name)), "fractional byte value %q is invalid, must be an integer", check.Amount(amount))
	}
}

func (a *advice) repeats(at *field.Path, spec *corev1.PodSpec) {
	for i, alias := range spec.HostAliases {
		if slices.ContainsFunc(spec.HostAliases[:i], func(earlier corev1.HostAlias) bool { return earlier.IP == alias.IP }) {
			a.add(at.Child("hostAliases").Index(i).Child("ip"), "duplicate ip %q", alias.IP)
		}
	}
	for i, secret := range spec.ImagePullSecrets {
		name := at.Child("imagePullSecrets").Index(i).Child("name")
		if secret.Name == "" {
			a.add(name, "invalid empty name %q", secret.Name)
		}
		if slices.Contains(spec.ImagePullSecrets[:i], secret) {
			a.add(name, "duplicate name %q", secret.Name)
		}
	}
}

func (a *advice) annotations(at *field.Path, annotations map[string]string, spec *corev1.PodSpec, isPod bool) {
	const seccomp = `non-functional in v1.27+; use the "seccompProfile" field instead`
	retired := func(key, text string) {
		if _, set := annotations[key]; set {
			a.add(at.Key(key), "%s", text)
		}
	}
	retired("scheduler.alpha.kubernetes.io/critical-pod", `non-functional in v1.16+; use the "priorityClassName" field instead`)
	retired("security.alpha.kubernetes.io/sysctls", `non-functional in v1.11+; use the "sysctls" field instead`)
	retired("security.alpha.kubernetes.io/unsafe-sysctls", `non-functional in v1.11+; use the "sysctls" field instead`)
	if spec.SecurityContext.SeccompProfile == nil {
		retired(seccompPodKey, seccomp)
	}
	for _, c := range allContainers(spec) {
		own := ptr.Deref(c.SecurityContext, corev1.SecurityContext{})
		if own.SeccompProfile == nil {
			retired(seccompContainerPrefix+c.Name, seccomp)
		}
		// A Pod has had its annotations copied to its fields, and its template was warned about.
		if !isPod && own.AppArmorProfile == nil && spec.SecurityContext.AppArmorProfile == nil {
			retired(appArmorPrefix+c.Name, `deprecated since v1.30; use the "appArmorProfile" field instead`)
		}
	}
}

func (a *advice) container(at *field.Path, c *corev1.Container) {
	resources := at.Child("resources")
	for _, name := range [...]corev1.ResourceName{corev1.ResourceMemory, corev1.ResourceEphemeralStorage} {
		a.wholeBytes(resources, "limits", c.Resources.Limits, name)
		a.wholeBytes(resources, "requests", c.Resources.Requests, name)
	}
	defined := sets.Set[string]{}
	for i, variable := range c.Env {
		// Building on the earlier value, as in PATH=$(PATH):/bin, is deliberate.
		if check.Repeats(defined, variable.Name) && !usedBetween(c.Env, i) {
			a.add(at.Child("env").Index(i), "hides previous definition of %q, which may be dropped when using apply", variable.Name)
		}
	}
}

// usedBetween reports whether the definition that env[i] hides is referred to before it is hidden.
func usedBetween(env []corev1.EnvVar, i int) bool {
	mention := "$(" + env[i].Name + ")"
	for j := i; j == i || env[j].Name != env[i].Name; j-- {
		if strings.Contains(env[j].Value, mention) {
			return true
		}
	}
	return false
}

func (a *advice) ports(spec *field.Path, pod *corev1.PodSpec) {
	type declared struct {
		corev1.ContainerPort
		at *field.Path
	}
	var earlier []declared
	for where, c := range allContainers(pod) {
		for i, port := range c.Ports {
			at := where.under(spec).Child("ports").Index(i)
			if port.HostIP != "" && port.HostPort == 0 {
				a.add(at, "hostIP set without hostPort: %+v", port)
			}
			for _, other := range earlier {
				switch {
				case other.ContainerPort.ContainerPort != port.ContainerPort || other.Protocol != port.Protocol:
				case other.HostIP == port.HostIP && other.HostPort == port.HostPort:
					a.add(at, "duplicate port definition with %s", other.at)
				case other.HostPort == 0 || port.HostPort == 0:
					a.add(at, "overlapping port definition with %s", other.at)
				case other.HostPort == port.HostPort && (other.HostIP == "") != (port.HostIP == ""):
					a.add(at, "dangerously ambiguous port definition with %s", other.at)
				}
			}
			if j := slices.IndexFunc(earlier, func(other declared) bool { return other.Name == port.Name }); j >= 0 && port.Name != "" {
				a.add(at, "duplicate port name %q with %s, services and probes that select ports by name will use %[2]s", port.Name, earlier[j].at)
			}
			earlier = append(earlier, declared{port, at})
		}
	}
}
