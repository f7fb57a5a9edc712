package kubeletconfig

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/proa-project/proa/internal/node/eviction"
)

func read(t *testing.T, fields string) (*Settings, []string, error) {
	path := filepath.Join(t.TempDir(), "kubelet.yaml")
	content := "\ufeff# Saved on Windows.\r\n---\r\napiVersion: kubelet.config.k8s.io/v1beta1\r\nkind: KubeletConfiguration\r\n" + fields
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return Read(path)
}

// covers: disrupt.eviction-thresholds
func TestThresholds(t *testing.T) {
	for fields, want := range map[string]string{
		"":                                      "104857600 100 150",
		"evictionHard: {memory.available: 1Ki}": "1024 0 0",
		"evictionHard: {memory.available: 1Ki}\nmergeDefaultEvictionSettings: true": "1024 100 150",
		"evictionHard: {nodefs.available: 100%}":                                    "0 0 0",
	} {
		s, _, err := read(t, fields)
		if err != nil {
			t.Fatal(err)
		}
		p := &s.Eviction
		if got := fmt.Sprint(p.Hard(eviction.Memory, 1000), p.Hard(eviction.Disk, 1000), p.Hard(eviction.ImageDisk, 1000)); got != want {
			t.Errorf("%q: got %s, want %s", fields, got, want)
		}
	}
	if _, _, err := read(t, "evictionSoft: {memory.available: 1Gi}"); !strings.Contains(fmt.Sprint(err), "needs a grace period") {
		t.Errorf("a soft threshold without a grace period gave %v", err)
	}
}

func TestWithoutAFileALargeDiskMayFill(t *testing.T) {
	p := &Default().Eviction
	if large, small := p.Hard(eviction.Disk, 1<<40), p.Hard(eviction.Disk, 1000<<20); large != 1000<<20 || small != 100<<20 {
		t.Errorf("%d of 1 TiB and %d of 1000 MiB are kept free", large, small)
	}
}

func TestAllocatable(t *testing.T) {
	s, ignored, err := read(t, "kubeReserved: {cpu: 100m, memory: 1Gi}\nsystemReserved: {cpu: 400m}\nmaxPod: 3\nsyncFrequency: 0s\nimageMinimumGCAge: 0s")
	if err != nil || fmt.Sprint(ignored) != "[maxPod syncFrequency]" {
		t.Fatal(ignored, err)
	}
	offered := s.Allocatable(corev1.ResourceList{"cpu": resource.MustParse("2"), "memory": resource.MustParse("4Gi"), "hugepages-2Mi": resource.MustParse("1Gi")})
	if got := fmt.Sprint(offered.Cpu(), offered.Memory()); got != "1500m 1948Mi" {
		t.Errorf("got %s", got)
	}
}

func TestAMistakeNamesItsField(t *testing.T) {
	for _, fields := range []string{
		"maxPods: many", "containerLogMaxSize: big", "containerLogMaxFiles: 1", "cpuManagerPolicy: static", "cpuManagerPolicy: Static",
		"evictionHard: {memory.free: 1Gi}", "evictionHard: {memory.available: 120%}", "reservedSystemCPUs: a-b", "kubeReserved: {gpu: 1}",
		"memorySwap: {swapBehaviour: NoSwap}", "allowedUnsafeSysctls: [vm.swappiness]", "shutdownGracePeriodCriticalPods: 1s",
		"crashLoopBackOff: {maxContainerRestartPeriod: 1h}", "imageGCLowThresholdPercent: 90",
	} {
		name, _, _ := strings.Cut(fields, ":")
		if _, _, err := read(t, fields); err == nil || !strings.HasPrefix(err.Error(), name) {
			t.Errorf("%s: got %v", fields, err)
		}
	}
}

func TestFieldsThatSimulatedNodesPassOverAreNamed(t *testing.T) {
	for fields, want := range map[string]string{
		"maxPods: 110\nsystemReserved: {cpu: 1}":                                               "[]",
		"maxPods: 42\nstaticPodPath: pods\nregisterWithTaints: [{key: a, effect: NoSchedule}]": "[maxPods registerWithTaints staticPodPath]",
	} {
		s, _, err := read(t, fields)
		if err != nil {
			t.Fatal(err)
		}
		if got := fmt.Sprint(s.NotSimulated()); got != want {
			t.Errorf("%q: got %s, want %s", fields, got, want)
		}
	}
}
