package oci

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
)

const appArmorDir = "/sys/kernel/security/apparmor/"

// defaultAppArmor is the RuntimeDefault profile. It allows what namespaces and capabilities
// already bound, and closes the ways in which /proc and /sys reach the host.
const defaultAppArmor = `profile NAME flags=(attach_disconnected,mediate_deleted) {
  capability,
  file,
  network,
  unix,
  umount,
  deny mount,

  signal (receive),
  signal (send) peer=NAME,
  ptrace (tracedby, readby),
  ptrace (trace, read) peer=NAME,

  deny /proc/* w,
  deny /proc/{kcore,kmem,mem,sysrq-trigger} rwlkx,
  deny /proc/{acpi,asound,bus,driver,fs,irq,scsi}/** w,
  deny /proc/sys/[^k]*/** w,
  deny /proc/sys/kernel/{[^s],s[^h]}** w,
  deny /sys/{[^f],f[^s],fs/[^c],fs/c[^g]}** wlkx,
  deny /sys/{firmware,kernel/security,devices/virtual/powercap}/** rwlkx,
}
`

// appArmorParser returns the program that loads profiles, or "" on a host without AppArmor.
var appArmorParser = sync.OnceValue(func() string {
	enabled, _ := os.ReadFile("/sys/module/apparmor/parameters/enabled") // Unreadable counts as no.
	if !bytes.HasPrefix(enabled, []byte("Y")) || !exists(appArmorDir+"profiles") {
		return ""
	}
	for _, name := range []string{"apparmor_parser", "/sbin/apparmor_parser"} {
		if path, err := exec.LookPath(name); err == nil {
			return path
		}
	}
	return ""
})

// appArmor is a node's own profile, which is loaded when first needed.
type appArmor struct {
	name   string
	mu     sync.Mutex
	loaded bool
}

// profile returns the name of the one that confines a container, or "" for none.
func (a *appArmor) profile(asked *corev1.AppArmorProfile) (string, error) {
	switch {
	case asked == nil && appArmorParser() == "", asked != nil && asked.Type == corev1.AppArmorProfileTypeUnconfined:
		return "", nil
	case appArmorParser() == "":
		return "", errors.New("apparmor is not supported")
	case asked == nil || asked.Type == corev1.AppArmorProfileTypeRuntimeDefault:
		return a.name, a.load()
	case asked.LocalhostProfile == nil:
		return "", errors.New("localhostProfile must be set if apparmorProfile type is Localhost")
	case !appArmorHas(*asked.LocalhostProfile):
		return "", fmt.Errorf("apparmor profile not found %s", *asked.LocalhostProfile)
	}
	return *asked.LocalhostProfile, nil
}

func (a *appArmor) load() error {
	a.mu.Lock()
	defer a.mu.Unlock()
	if !a.loaded && !appArmorHas(a.name) {
		parser := exec.Command(appArmorParser(), "--skip-cache", "--replace")
		parser.Stdin = strings.NewReader(strings.ReplaceAll(defaultAppArmor, "NAME", a.name))
		if output, err := parser.CombinedOutput(); err != nil {
			return fmt.Errorf("load the default AppArmor profile: %w: %s", err, bytes.TrimSpace(output))
		}
	}
	a.loaded = true
	return nil
}

func (a *appArmor) unload() error {
	if !appArmorHas(a.name) {
		return nil
	}
	return os.WriteFile(appArmorDir+".remove", []byte(a.name), 0)
}

func appArmorHas(name string) bool {
	profiles, _ := os.ReadFile(appArmorDir + "profiles") // Unreadable counts as none.
	return strings.Contains("\n"+string(profiles), "\n"+name+" (")
}
