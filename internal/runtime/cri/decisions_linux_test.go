package cri

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	api "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/proa-project/proa/internal/runtime"
)

func TestEachDriverPlacesAPodItsOwnWay(t *testing.T) {
	for _, each := range []struct {
		systemd bool
		class   corev1.PodQOSClass
		want    string
	}{
		{false, corev1.PodQOSBurstable, "/proa-1f/burstable/poda-b"},
		{true, corev1.PodQOSGuaranteed, "/proa_1f.slice/proa_1f-poda_b.slice"},
		{true, corev1.PodQOSBestEffort, "/proa_1f.slice/proa_1f-besteffort.slice/proa_1f-besteffort-poda_b.slice"},
	} {
		if got := (&cgroups{name: "proa-1f", systemd: each.systemd}).podPath("a-b", each.class); got != each.want {
			t.Errorf("got %s, want %s", got, each.want)
		}
	}
}

func TestTheDriverIsThatOfContainerdsDefaultRuntime(t *testing.T) {
	const config = `{"containerd": {"defaultRuntimeName": "NAME", "runtimes": {"a": {"options": {"SystemdCgroup": true}}, "b": {"options": null}}}}`
	for name, want := range map[string]bool{"a": true, "b": false, "c": false} {
		if got := configuredForSystemd(strings.Replace(config, "NAME", name, 1)); got != want {
			t.Errorf("%s: got %v", name, got)
		}
	}
}

func runtimeNamed(name, version string) *Runtime {
	return &Runtime{Images: &Images{client: &client{version: &api.VersionResponse{RuntimeName: name, RuntimeVersion: version}}}}
}

func TestImageVolumesAreRefusedWhereTheyWouldBeIgnored(t *testing.T) {
	for _, each := range []struct {
		name, version, subPath string
		works                  bool
	}{
		{"containerd", "1.6.20~ds1", "", false},
		{"containerd", "v2.1.4", "", true},
		{"containerd", "v2.1.4", "etc", false},
		{"cri-o", "1.33.0", "etc", true},
		{"docker", "28.0.0", "", false},
	} {
		if err := runtimeNamed(each.name, each.version).checkImageVolume(each.subPath); (err == nil) != each.works {
			t.Errorf("%+v: %v", each, err)
		}
	}
}

func TestAUserNamespaceIsRefusedWhereItWouldBeIgnored(t *testing.T) {
	_, err := runtimeNamed("containerd", "1.6.20").register(runtime.SandboxSpec{Pod: &corev1.Pod{Spec: corev1.PodSpec{HostUsers: new(false)}}})
	if err == nil || !strings.Contains(err.Error(), "containerd://1.6.20 does not support user namespaces") {
		t.Errorf("got %v", err)
	}
}

func TestASysctlIsSpelledWithDots(t *testing.T) {
	for _, name := range []string{"net/ipv4/conf/eth0.1/rp_filter", "net.ipv4.conf.eth0/1.rp_filter"} {
		if got := dotted(name); got != "net.ipv4.conf.eth0/1.rp_filter" {
			t.Errorf("%s became %s", name, got)
		}
	}
}
