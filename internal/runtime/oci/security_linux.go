package oci

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/moby/profiles/seccomp"
	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"
	corev1 "k8s.io/api/core/v1"

	"github.com/proa-project/proa/internal/runtime"
)

const (
	// allCapabilities is in the order of the kernel's numbers.
	allCapabilities = `CHOWN DAC_OVERRIDE DAC_READ_SEARCH FOWNER FSETID KILL SETGID SETUID SETPCAP
		LINUX_IMMUTABLE NET_BIND_SERVICE NET_BROADCAST NET_ADMIN NET_RAW IPC_LOCK IPC_OWNER SYS_MODULE
		SYS_RAWIO SYS_CHROOT SYS_PTRACE SYS_PACCT SYS_ADMIN SYS_BOOT SYS_NICE SYS_RESOURCE SYS_TIME
		SYS_TTY_CONFIG MKNOD LEASE AUDIT_WRITE AUDIT_CONTROL SETFCAP MAC_OVERRIDE MAC_ADMIN SYSLOG
		WAKE_ALARM BLOCK_SUSPEND AUDIT_READ PERFMON BPF CHECKPOINT_RESTORE`
	defaultCapabilities = `AUDIT_WRITE CHOWN DAC_OVERRIDE FOWNER FSETID KILL MKNOD NET_BIND_SERVICE
		NET_RAW SETFCAP SETGID SETPCAP SETUID SYS_CHROOT`
)

// confine sets what a container may do.
func (r *Runtime) confine(config *specs.Spec, security corev1.SecurityContext) (err error) {
	granted := capabilities(security, hasCapability)
	config.Process.Capabilities = &specs.LinuxCapabilities{Bounding: granted, Effective: granted, Permitted: granted}
	config.Process.NoNewPrivileges = security.AllowPrivilegeEscalation != nil && !*security.AllowPrivilegeEscalation
	if isTrue(security.Privileged) {
		config.Linux.Resources.Devices = []specs.LinuxDeviceCgroup{{Allow: true, Access: "rwm"}}
		config.Linux.Devices = hostDevices()
		return nil
	}
	config.Linux.Resources.Devices = deviceRules()
	if security.ProcMount == nil || *security.ProcMount != corev1.UnmaskedProcMount {
		config.Linux.MaskedPaths, config.Linux.ReadonlyPaths = runtime.MaskedPaths(), runtime.ReadOnlyPaths()
	}
	if config.Process.ApparmorProfile, err = r.appArmor.profile(security.AppArmorProfile); err != nil {
		return err
	}
	config.Linux.Seccomp, err = r.seccompFilter(config, security.SeccompProfile)
	return err
}

// seccompFilter returns nil for a container that may make any system call.
func (r *Runtime) seccompFilter(config *specs.Spec, profile *corev1.SeccompProfile) (*specs.LinuxSeccomp, error) {
	switch {
	case profile == nil && !r.config.SeccompDefault, profile != nil && profile.Type == corev1.SeccompProfileTypeUnconfined:
		return nil, nil
	case profile == nil || profile.Type == corev1.SeccompProfileTypeRuntimeDefault:
		return seccomp.GetDefaultProfile(config)
	case profile.LocalhostProfile == nil || !filepath.IsLocal(*profile.LocalhostProfile):
		return nil, errors.New("localhostProfile must be a path within the node's seccomp directory")
	}
	path := filepath.Join(r.config.SeccompDir, *profile.LocalhostProfile)
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("cannot load seccomp profile %q: %w", path, err)
	}
	filter := &specs.LinuxSeccomp{}
	if err := json.Unmarshal(bytes.TrimPrefix(text, []byte("\ufeff")), filter); err != nil {
		return nil, fmt.Errorf("decoding seccomp profile failed %q: %w", path, err)
	}
	if filter.DefaultAction == "" { // An engine would take it for no filter at all.
		return nil, fmt.Errorf("seccomp profile %q has no defaultAction", path)
	}
	return filter, nil
}

// capabilities returns those that a container asks for and that we have to give. A name
// outweighs ALL, and a drop outweighs an add.
func capabilities(security corev1.SecurityContext, available func(number int) bool) []string {
	asked := cmp.Or(security.Capabilities, &corev1.Capabilities{})
	names := func(list []corev1.Capability, name string) bool {
		return slices.ContainsFunc(list, func(c corev1.Capability) bool { return strings.EqualFold(string(c), name) })
	}
	var granted []string
	defaults := strings.Fields(defaultCapabilities)
	for number, name := range strings.Fields(allCapabilities) {
		wanted := (slices.Contains(defaults, name) || names(asked.Add, "ALL")) && !names(asked.Drop, "ALL")
		wanted = (wanted || names(asked.Add, name)) && !names(asked.Drop, name)
		if (wanted || isTrue(security.Privileged)) && available(number) {
			granted = append(granted, "CAP_"+name)
		}
	}
	return granted
}

func hasCapability(number int) bool {
	held, err := unix.PrctlRetInt(unix.PR_CAPBSET_READ, uintptr(number), 0, 0, 0)
	return err == nil && held == 1
}

// deviceRules let a container make any device node, but open only the harmless ones.
func deviceRules() []specs.LinuxDeviceCgroup {
	rules := []specs.LinuxDeviceCgroup{
		{Access: "rwm"},
		{Allow: true, Type: "c", Access: "m"},
		{Allow: true, Type: "b", Access: "m"},
		{Allow: true, Type: "c", Major: new(int64(136)), Access: "rwm"}, // Pseudo-terminals.
	}
	// null, zero, full, random, urandom, tty and ptmx.
	for _, device := range [][2]int64{{1, 3}, {1, 5}, {1, 7}, {1, 8}, {1, 9}, {5, 0}, {5, 2}} {
		rules = append(rules, specs.LinuxDeviceCgroup{Allow: true, Type: "c", Major: &device[0], Minor: &device[1], Access: "rwm"})
	}
	return rules
}
