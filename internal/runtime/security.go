package runtime

import (
	"cmp"
	"errors"
	"hash/crc32"
	"path/filepath"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
)

const (
	maskedPaths = `/proc/acpi /proc/asound /proc/interrupts /proc/kcore /proc/keys /proc/latency_stats
		/proc/sched_debug /proc/scsi /proc/timer_list /proc/timer_stats /sys/devices/virtual/powercap
		/sys/firmware`
	readOnlyPaths = `/proc/bus /proc/fs /proc/irq /proc/sys /proc/sysrq-trigger`
)

// The users and groups of a Pod with hostUsers: false stand for a range of IDsPerPod of the
// host's. The ranges lie above those that useradd and systemd hand out, and below 2³¹.
const (
	IDsPerPod   = 1 << 16
	firstHostID = 0x7000_0000
	idRanges    = 4000
)

// EffectiveSecurity fills a container's settings in from its Pod's.
func EffectiveSecurity(pod *corev1.Pod, container *corev1.Container) corev1.SecurityContext {
	security := *cmp.Or(container.SecurityContext, &corev1.SecurityContext{})
	if shared := pod.Spec.SecurityContext; shared != nil {
		security.RunAsUser = cmp.Or(security.RunAsUser, shared.RunAsUser)
		security.RunAsGroup = cmp.Or(security.RunAsGroup, shared.RunAsGroup)
		security.SeccompProfile = cmp.Or(security.SeccompProfile, shared.SeccompProfile)
		security.AppArmorProfile = cmp.Or(security.AppArmorProfile, shared.AppArmorProfile)
	}
	return security
}

// MaskedPaths lists what a container cannot see, unless its procMount is Unmasked. The list is shared.
func MaskedPaths() []string { return allMaskedPaths() }

var allMaskedPaths = sync.OnceValue(func() []string {
	throttles, _ := filepath.Glob("/sys/devices/system/cpu/cpu[0-9]*/thermal_throttle") // The pattern is well formed.
	return append(strings.Fields(maskedPaths), throttles...)
})

// ReadOnlyPaths lists what such a container cannot write.
func ReadOnlyPaths() []string { return strings.Fields(readOnlyPaths) }

// FreeHostID returns the start of a range that is not taken. It begins at a place that depends on
// the Pod, so that nodes on one host, which know nothing of each other, seldom choose the same.
func FreeHostID(pod types.UID, taken map[uint32]bool) (uint32, error) {
	start := crc32.ChecksumIEEE([]byte(pod)) % idRanges
	for i := range uint32(idRanges) {
		if id := firstHostID + (start+i)%idRanges*IDsPerPod; !taken[id] {
			return id, nil
		}
	}
	return 0, errors.New("could not find an empty slot to allocate a user namespace")
}
