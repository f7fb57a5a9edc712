package qos

import (
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/proa-project/proa/internal/runtime"
	"github.com/proa-project/proa/internal/runtime/cgroup"
)

const mi, ms = 1 << 20, time.Millisecond

func policy() Policy {
	return Policy{Settings: runtime.DefaultSettings(), Memory: 1000 * mi, Swap: 500 * mi}
}

func parse(t *testing.T, class corev1.PodQOSClass, spec string) *corev1.Pod {
	pod := &corev1.Pod{Status: corev1.PodStatus{QOSClass: class}}
	if err := yaml.UnmarshalStrict([]byte("{"+spec+"}"), &pod.Spec); err != nil {
		t.Fatal(err)
	}
	return pod
}

const (
	small = "{name: small, resources: {requests: {cpu: 100m, memory: 100Mi}, limits: {cpu: 200m, memory: 200Mi}}}"
	large = "{name: large, resources: {requests: {cpu: 1, memory: 300Mi}, limits: {cpu: 1, memory: 300Mi}}}"
	aside = "{name: aside, restartPolicy: Always, resources: {requests: {cpu: 50m, memory: 10Mi}, limits: {cpu: 50m, memory: 10Mi}}}"
)

func TestPodLimits(t *testing.T) {
	for spec, want := range map[string]cgroup.Limits{
		"containers: [" + small + ", " + large + "]":                          {Shares: 1126, Quota: 120 * ms, Memory: 500 * mi},
		"containers: [" + small + ", {}]":                                     {Shares: 102},
		"containers: [" + small + "], initContainers: [{}]":                   {Shares: 102},
		"containers: [" + small + "], initContainers: [" + large + "]":        {Shares: 1024, Quota: 100 * ms, Memory: 300 * mi},
		"containers: [" + small + "], initContainers: [" + aside + "]":        {Shares: 153, Quota: 25 * ms, Memory: 210 * mi},
		"containers: [" + small + "], overhead: {cpu: 100m, memory: 20Mi}":    {Shares: 204, Quota: 30 * ms, Memory: 220 * mi},
		"containers: [{}], resources: {requests: {cpu: 2}, limits: {cpu: 3}}": {Shares: 2048, Quota: 300 * ms},
		"containers: [{resources: {requests: {cpu: 1m}, limits: {cpu: 1m}}}]": {Shares: 2, Quota: ms},
		"containers: [{resources: {requests: {cpu: 9T}, limits: {cpu: 9T}}}]": {Shares: cgroup.MaxShares, Quota: maxQuota},
	} {
		want.Period, want.HugePages = 100*ms, map[string]int64{}
		if diff := cmp.Diff(want, policy().Pod(parse(t, corev1.PodQOSBurstable, spec))); diff != "" {
			t.Errorf("%s:\n%s", spec, diff)
		}
	}
}

func TestContainerLimits(t *testing.T) {
	for _, test := range []struct {
		name, spec, cpus string
		class            corev1.PodQOSClass
		change           func(*Policy)
		want             cgroup.Limits
	}{
		{name: "its own", spec: "containers: [" + small + "]", want: cgroup.Limits{Shares: 102, Quota: 20 * ms, Memory: 200 * mi}},
		{name: "the Pod's", spec: "containers: [{}], resources: {limits: {cpu: 2, memory: 1Mi}}", want: cgroup.Limits{Shares: 2048, Quota: 200 * ms, Memory: mi}},
		{name: "CPUs of its own", spec: "containers: [" + large + "]", class: corev1.PodQOSGuaranteed, cpus: "3", want: cgroup.Limits{Shares: 1024, Memory: 300 * mi}},
		{name: "shared CPUs", spec: "containers: [" + large + "]", cpus: "0-2", want: cgroup.Limits{Shares: 1024, Quota: 100 * ms, Memory: 300 * mi}},
		{name: "no quotas", spec: "containers: [" + small + "]", change: func(p *Policy) { p.CPUPeriod = 0 }, want: cgroup.Limits{Shares: 102, Memory: 200 * mi}},
		{
			name: "huge pages", spec: "containers: [{resources: {limits: {hugepages-2Mi: 4Mi}}}]", change: func(p *Policy) { p.PageSizes = []int64{2 * mi, 1024 * mi} },
			want: cgroup.Limits{Shares: 2, HugePages: map[string]int64{"2MB": 4 * mi, "1GB": 0}},
		},
	} {
		p, pod, want := policy(), parse(t, test.class, test.spec), test.want
		if test.change != nil {
			test.change(&p)
		}
		want.Period, want.Swap, want.KillTogether, want.CPUs = p.CPUPeriod, new(int64(0)), true, test.cpus
		if want.HugePages == nil {
			want.HugePages = map[string]int64{}
		}
		if diff := cmp.Diff(want, p.Container(runtime.ContainerSpec{Pod: pod, Container: &pod.Spec.Containers[0], CPUs: test.cpus})); diff != "" {
			t.Errorf("%s:\n%s", test.name, diff)
		}
	}
}

func TestLimitedSwap(t *testing.T) {
	p := policy()
	p.LimitedSwap = true
	for spec, want := range map[string]int64{
		"containers: [" + small + "]":                       50 * mi,
		"containers: [" + large + "]":                       0,
		"containers: [{}]":                                  0,
		"containers: [" + small + "], priority: 2000000000": 0,
	} {
		pod := parse(t, corev1.PodQOSBurstable, spec)
		if got := *p.Container(runtime.ContainerSpec{Pod: pod, Container: &pod.Spec.Containers[0]}).Swap; got != want {
			t.Errorf("%s: got %d, want %d", spec, got, want)
		}
	}
}

func TestOOMScores(t *testing.T) {
	for _, test := range []struct {
		class corev1.PodQOSClass
		spec  string
		want  int
	}{
		{corev1.PodQOSGuaranteed, "containers: [" + large + "]", -997},
		{corev1.PodQOSBestEffort, "containers: [{}]", 1000},
		{corev1.PodQOSBestEffort, "containers: [{}], priorityClassName: system-node-critical, priority: 2000001000", -997},
		{corev1.PodQOSBurstable, "containers: [" + small + "]", 900},
		{corev1.PodQOSBurstable, "containers: [{}]", 999},
		{corev1.PodQOSBurstable, "containers: [{resources: {requests: {memory: 7Ei}}}]", 3},
		{corev1.PodQOSBurstable, "containers: [" + large + ", " + small + "], initContainers: [" + aside + "]", 900},
		{corev1.PodQOSBurstable, "containers: [" + small + ", {}], resources: {requests: {memory: 300Mi}}", 800},
	} {
		pod := parse(t, test.class, test.spec)
		first := append(pod.Spec.InitContainers, pod.Spec.Containers...)[0]
		if got := policy().OOMScore(pod, &first); got != test.want {
			t.Errorf("%s: got %d, want %d", test.spec, got, test.want)
		}
	}
}
