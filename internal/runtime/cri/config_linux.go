package cri

import (
	"cmp"
	"errors"
	"maps"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	api "k8s.io/cri-api/pkg/apis/runtime/v1"
	"k8s.io/utils/ptr"

	"github.com/proa-project/proa/internal/runtime"
	"github.com/proa-project/proa/internal/runtime/logs"
)

func (r *Runtime) sandboxConfig(s *sandbox, spec runtime.SandboxSpec) *api.PodSandboxConfig {
	pod, shared := spec.Pod, cmp.Or(spec.Pod.Spec.SecurityContext, &corev1.PodSecurityContext{})
	security := &api.LinuxSandboxSecurityContext{
		NamespaceOptions: s.namespaces(pod), SelinuxOptions: seLinux(shared.SELinuxOptions), SupplementalGroups: groupsOf(shared),
		Seccomp: &api.SecurityProfile{ProfileType: api.SecurityProfile_RuntimeDefault},
	}
	config := &api.PodSandboxConfig{
		Metadata:     &api.PodSandboxMetadata{Name: pod.Name, Namespace: pod.Namespace, Uid: string(pod.UID)},
		LogDirectory: s.logs().Dir(), DnsConfig: dnsConfig(string(spec.ResolvConf)),
		Labels: labelsOf(r.config.ID, pod, pod.Labels), Annotations: pod.Annotations,
		Linux: &api.LinuxPodSandboxConfig{
			CgroupParent: r.cgroups.podPath(s.uid, s.QOS), SecurityContext: security, Sysctls: map[string]string{},
			Resources: r.cgroups.resources(r.cgroups.tree.Policy().Pod(pod)),
		},
	}
	if s.Config != nil {
		config.Metadata.Attempt = s.Config.Metadata.GetAttempt() + 1
	}
	if !pod.Spec.HostNetwork {
		config.Hostname = spec.Hostname
	}
	for _, sysctl := range shared.Sysctls {
		config.Linux.Sysctls[dotted(sysctl.Name)] = sysctl.Value
	}
	for _, c := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		security.Privileged = security.Privileged || c.SecurityContext != nil && ptr.Deref(c.SecurityContext.Privileged, false)
		for _, port := range c.Ports {
			if port.HostPort != 0 && !pod.Spec.HostNetwork {
				config.PortMappings = append(config.PortMappings, &api.PortMapping{
					Protocol: api.Protocol(api.Protocol_value[string(port.Protocol)]), ContainerPort: port.ContainerPort, HostPort: port.HostPort, HostIp: port.HostIP,
				})
			}
		}
	}
	return config
}

// dotted spells a sysctl with dots between its words, if its first separator is a slash.
func dotted(name string) string {
	if at := strings.IndexAny(name, "./"); at >= 0 && name[at] == '/' {
		return strings.NewReplacer(".", "/", "/", ".").Replace(name)
	}
	return name
}

func dnsConfig(resolvConf string) *api.DNSConfig {
	config := &api.DNSConfig{}
	lists := map[string]*[]string{"nameserver": &config.Servers, "search": &config.Searches, "options": &config.Options}
	for line := range strings.Lines(resolvConf) {
		keyword, values, _ := strings.Cut(line, " ")
		if list := lists[keyword]; list != nil {
			*list = append(*list, strings.Fields(values)...)
		}
	}
	return config
}

func (s *sandbox) namespaces(pod *corev1.Pod) *api.NamespaceOption {
	options := &api.NamespaceOption{Pid: api.NamespaceMode_CONTAINER}
	if pod.Spec.HostNetwork {
		options.Network = api.NamespaceMode_NODE
	}
	if pod.Spec.HostIPC {
		options.Ipc = api.NamespaceMode_NODE
	}
	if pod.Spec.HostPID {
		options.Pid = api.NamespaceMode_NODE
	} else if ptr.Deref(pod.Spec.ShareProcessNamespace, false) {
		options.Pid = api.NamespaceMode_POD
	}
	if ids := s.idMappings(); ids != nil {
		options.UsernsOptions = &api.UserNamespace{Mode: api.NamespaceMode_POD, Uids: ids, Gids: ids}
	}
	return options
}

func (s *sandbox) idMappings() []*api.IDMapping {
	if s.HostID == 0 {
		return nil
	}
	return []*api.IDMapping{{HostId: s.HostID, Length: runtime.IDsPerPod}}
}

func (r *Runtime) containerConfig(c *container, spec runtime.ContainerSpec) (*api.ContainerConfig, error) {
	limits, score, err := r.cgroups.admit(spec)
	if err != nil {
		return nil, err
	}
	own := spec.Container
	config := &api.ContainerConfig{
		Metadata: &api.ContainerMetadata{Name: c.Name, Attempt: uint32(c.Attempt)},
		Image:    &api.ImageSpec{Image: spec.Image.ID, UserSpecifiedImage: own.Image},
		Command:  spec.Command, Args: spec.Args, WorkingDir: own.WorkingDir, Stdin: own.Stdin, StdinOnce: own.StdinOnce, Tty: own.TTY,
		LogPath:    logs.File(c.Name, c.Attempt),
		StopSignal: api.Signal(api.Signal_value[strings.NewReplacer("+", "PLUS", "-", "MINUS").Replace(string(c.StopSignal))]),
		Labels:     labelsOf(r.config.ID, spec.Pod, map[string]string{containerNameLabel: c.Name}),
		Annotations: map[string]string{
			restartCountAnnotation: strconv.Itoa(int(c.Attempt)), graceAnnotation: strconv.Itoa(int(c.sandbox.Grace.Seconds())),
		},
		Linux: &api.LinuxContainerConfig{Resources: r.cgroups.resources(limits)},
	}
	config.Linux.Resources.OomScoreAdj = int64(score)
	for _, pair := range spec.Env {
		name, value, _ := strings.Cut(pair, "=")
		config.Envs = append(config.Envs, &api.KeyValue{Key: name, Value: []byte(value)})
	}
	for _, device := range spec.Devices {
		config.Devices = append(config.Devices, &api.Device{HostPath: device.Source, ContainerPath: device.Target, Permissions: device.Permissions})
	}
	for _, name := range spec.CDIDevices {
		if err := r.checkCDI(); err != nil {
			return nil, err
		}
		config.CDIDevices = append(config.CDIDevices, &api.CDIDevice{Name: name})
	}
	maps.Copy(config.Annotations, spec.Annotations)
	if config.Linux.SecurityContext, err = r.security(c.sandbox, spec); err != nil {
		return nil, err
	}
	return config, r.addMounts(config, c, spec)
}

func (r *Runtime) addMounts(config *api.ContainerConfig, c *container, spec runtime.ContainerSpec) error {
	ids := c.sandbox.idMappings()
	for _, m := range spec.Mounts {
		mount := &api.Mount{ContainerPath: path.Join("/", m.Target), Readonly: m.ReadOnly, RecursiveReadOnly: m.Recursive}
		if m.Image == nil {
			mount.HostPath, mount.UidMappings, mount.GidMappings = m.Source, ids, ids
		} else {
			if err := r.checkImageVolume(m.Source); err != nil {
				return err
			}
			mount.Image, mount.ImageSubPath, mount.Readonly = &api.ImageSpec{Image: m.Image.ID, UserSpecifiedImage: m.Image.Name}, m.Source, true
			config.Annotations[mountedImagesAnnotation] += m.Image.ID + " "
		}
		switch m.Propagation {
		case corev1.MountPropagationHostToContainer:
			mount.Propagation = api.MountPropagation_PROPAGATION_HOST_TO_CONTAINER
		case corev1.MountPropagationBidirectional:
			mount.Propagation = api.MountPropagation_PROPAGATION_BIDIRECTIONAL
		}
		config.Mounts = append(config.Mounts, mount)
	}
	for _, own := range [][2]string{{c.sandbox.path(hostsFile), "/etc/hosts"}, {c.messageFile(), spec.Container.TerminationMessagePath}} {
		source, target := own[0], path.Join("/", own[1])
		if target != "/" && !slices.ContainsFunc(config.Mounts, func(m *api.Mount) bool { return m.ContainerPath == target }) {
			config.Mounts = append(config.Mounts, &api.Mount{HostPath: source, ContainerPath: target, SelinuxRelabel: true, UidMappings: ids, GidMappings: ids})
		}
	}
	return nil
}

func (r *Runtime) security(s *sandbox, spec runtime.ContainerSpec) (_ *api.LinuxContainerSecurityContext, err error) {
	asked, shared := runtime.EffectiveSecurity(spec.Pod, spec.Container), cmp.Or(spec.Pod.Spec.SecurityContext, &corev1.PodSecurityContext{})
	security := &api.LinuxContainerSecurityContext{
		NamespaceOptions: s.namespaces(spec.Pod), SelinuxOptions: seLinux(cmp.Or(asked.SELinuxOptions, shared.SELinuxOptions)),
		Privileged: ptr.Deref(asked.Privileged, false), ReadonlyRootfs: ptr.Deref(asked.ReadOnlyRootFilesystem, false),
		NoNewPrivs: !ptr.Deref(asked.AllowPrivilegeEscalation, true), SupplementalGroups: groupsOf(shared),
		Capabilities: &api.Capability{}, Apparmor: appArmor(asked.AppArmorProfile),
	}
	if spec.Target != "" {
		security.NamespaceOptions.Pid, security.NamespaceOptions.TargetId = api.NamespaceMode_TARGET, path.Base(spec.Target)
	}
	// A runtime takes a group only beside a user.
	switch uid, notNumber := strconv.ParseInt(cmp.Or(spec.Image.User, "0"), 10, 64); {
	case asked.RunAsUser != nil:
		security.RunAsUser = &api.Int64Value{Value: *asked.RunAsUser}
	case asked.RunAsGroup == nil:
	case notNumber != nil:
		security.RunAsUsername = spec.Image.User
	default:
		security.RunAsUser = &api.Int64Value{Value: uid}
	}
	if asked.RunAsGroup != nil {
		security.RunAsGroup = &api.Int64Value{Value: *asked.RunAsGroup}
	}
	if ptr.Deref(shared.SupplementalGroupsPolicy, "") == corev1.SupplementalGroupsPolicyStrict {
		security.SupplementalGroupsPolicy = api.SupplementalGroupsPolicy_Strict
	}
	if asked.Capabilities != nil {
		security.Capabilities = &api.Capability{AddCapabilities: names(asked.Capabilities.Add), DropCapabilities: names(asked.Capabilities.Drop)}
	}
	if ptr.Deref(asked.ProcMount, "") != corev1.UnmaskedProcMount {
		security.MaskedPaths, security.ReadonlyPaths = runtime.MaskedPaths(), runtime.ReadOnlyPaths()
	}
	security.Seccomp, err = r.seccomp(asked.SeccompProfile)
	return security, err
}

func names(capabilities []corev1.Capability) (list []string) {
	for _, capability := range capabilities {
		list = append(list, string(capability))
	}
	return list
}

func groupsOf(shared *corev1.PodSecurityContext) []int64 {
	if shared.FSGroup == nil {
		return shared.SupplementalGroups
	}
	return append([]int64{*shared.FSGroup}, shared.SupplementalGroups...)
}

func seLinux(options *corev1.SELinuxOptions) *api.SELinuxOption {
	if options == nil {
		return nil
	}
	return &api.SELinuxOption{User: options.User, Role: options.Role, Type: options.Type, Level: options.Level}
}

func appArmor(profile *corev1.AppArmorProfile) *api.SecurityProfile {
	if profile == nil {
		return nil
	}
	// The two APIs give the types the same names.
	kind := api.SecurityProfile_ProfileType(api.SecurityProfile_ProfileType_value[string(profile.Type)])
	return &api.SecurityProfile{ProfileType: kind, LocalhostRef: ptr.Deref(profile.LocalhostProfile, "")}
}

func (r *Runtime) seccomp(profile *corev1.SeccompProfile) (*api.SecurityProfile, error) {
	switch {
	case profile == nil && !r.config.SeccompDefault, profile != nil && profile.Type == corev1.SeccompProfileTypeUnconfined:
		return &api.SecurityProfile{ProfileType: api.SecurityProfile_Unconfined}, nil
	case profile == nil || profile.Type == corev1.SeccompProfileTypeRuntimeDefault:
		return &api.SecurityProfile{ProfileType: api.SecurityProfile_RuntimeDefault}, nil
	case profile.LocalhostProfile == nil || !filepath.IsLocal(*profile.LocalhostProfile):
		return nil, errors.New("localhostProfile must be a path within the node's seccomp directory")
	}
	return &api.SecurityProfile{ProfileType: api.SecurityProfile_Localhost, LocalhostRef: filepath.Join(r.config.SeccompDir, *profile.LocalhostProfile)}, nil
}
