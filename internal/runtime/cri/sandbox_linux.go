package cri

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	api "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/proa-project/proa/internal/runtime"
)

const podFile, hostsFile = "pod.json", "hosts"

// sandbox is a Pod, through all the runtime's sandboxes that it has had.
type sandbox struct {
	podRecord
	uid types.UID
	dir string
}

type podRecord struct {
	Namespace string             `json:"namespace"`
	Name      string             `json:"name"`
	QOS       corev1.PodQOSClass `json:"qos"`
	LogDir    string             `json:"logDir"`
	Grace     time.Duration      `json:"grace"`
	// HostID is the host's number for the root of the Pod's user namespace, or 0 if it has none.
	HostID uint32 `json:"hostID,omitempty"`

	// ID is that of its sandbox on the runtime, if it has one.
	ID        string       `json:"id,omitempty"`
	Running   bool         `json:"running"`
	Addresses []netip.Addr `json:"addresses,omitempty"`
	// Config is what the sandbox was made from, which the runtime wants again for each container.
	Config *api.PodSandboxConfig `json:"config,omitempty"`

	Containers []*container `json:"containers"`
}

func (r *Runtime) newSandbox(uid types.UID) *sandbox {
	return &sandbox{uid: uid, dir: filepath.Join(r.config.Dir, podsDir, string(uid))}
}

func (s *sandbox) path(name string) string { return filepath.Join(s.dir, name) }

// report is called with Runtime.mu held.
func (s *sandbox) report() runtime.Sandbox {
	report := runtime.Sandbox{Pod: s.uid, Namespace: s.Namespace, Name: s.Name, Running: s.Running, Addresses: s.Addresses}
	for _, c := range s.Containers {
		report.Containers = append(report.Containers, c.report())
	}
	slices.SortFunc(report.Containers, func(a, b runtime.Container) int {
		return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.Attempt, b.Attempt))
	})
	return report
}

// sandbox returns a Pod and its present record, or nil and an empty one.
func (r *Runtime) sandbox(pod types.UID) (*sandbox, podRecord) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if s := r.sandboxes[pod]; s != nil {
		return s, s.podRecord
	}
	return nil, podRecord{}
}

func (r *Runtime) allSandboxes() []*sandbox {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Collect(maps.Values(r.sandboxes))
}

// amend changes a Pod's record and stores it.
func (r *Runtime) amend(s *sandbox, change func()) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	change()
	return writeRecord(s.path(podFile), &s.podRecord)
}

// StartSandbox implements runtime.Runtime.
func (r *Runtime) StartSandbox(ctx context.Context, spec runtime.SandboxSpec) (runtime.Sandbox, error) {
	if !spec.Pod.Spec.HostNetwork {
		if err := r.CheckNetwork(ctx); err != nil {
			return runtime.Sandbox{}, err
		}
	}
	s, _ := r.sandbox(spec.Pod.UID)
	var err error
	if s == nil {
		s, err = r.register(spec)
	} else {
		err = r.clear(ctx, s)
	}
	if err == nil {
		err = r.runSandbox(ctx, s, spec)
	}
	if err != nil {
		return runtime.Sandbox{}, err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	return s.report(), nil
}

// register records a new Pod.
func (r *Runtime) register(spec runtime.SandboxSpec) (_ *sandbox, err error) {
	pod, s := spec.Pod, r.newSandbox(spec.Pod.UID)
	s.podRecord = podRecord{Namespace: pod.Namespace, Name: pod.Name, QOS: pod.Status.QOSClass, LogDir: r.config.LogDir, Grace: graceOf(pod)}
	r.mu.Lock()
	defer r.mu.Unlock()
	if pod.Spec.HostUsers != nil && !*pod.Spec.HostUsers {
		taken := map[uint32]bool{}
		for _, other := range r.sandboxes {
			taken[other.HostID] = true
		}
		s.HostID, err = runtime.FreeHostID(s.uid, taken)
		if err := cmp.Or(r.checkUserNamespaces(spec.Handler), err); err != nil {
			return nil, err
		}
	}
	r.sandboxes[s.uid] = s
	return s, nil
}

func graceOf(pod *corev1.Pod) time.Duration {
	seconds := cmp.Or(pod.Spec.TerminationGracePeriodSeconds, new(int64(corev1.DefaultTerminationGracePeriodSeconds)))
	return time.Duration(min(*seconds, 1<<33)) * time.Second
}

func (r *Runtime) runSandbox(ctx context.Context, s *sandbox, spec runtime.SandboxSpec) error {
	spec.Pod = s.classed(spec.Pod)
	config := r.sandboxConfig(s, spec)
	if err := cmp.Or(os.MkdirAll(s.dir, 0o700), r.amend(s, func() { s.Config = config })); err != nil {
		return err
	}
	if err := cmp.Or(os.MkdirAll(config.LogDirectory, 0o755), r.cgroups.addPod(spec.Pod)); err != nil {
		return err
	}
	made, err := r.pods.RunPodSandbox(ctx, &api.RunPodSandboxRequest{Config: config, RuntimeHandler: spec.Handler})
	if err != nil {
		return err
	}
	answer, err := r.pods.PodSandboxStatus(ctx, &api.PodSandboxStatusRequest{PodSandboxId: made.PodSandboxId, Verbose: true})
	if err != nil {
		return err
	}
	var addresses []netip.Addr
	if network := answer.Status.GetNetwork(); !spec.Pod.Spec.HostNetwork {
		for _, ip := range append([]*api.PodIP{{Ip: network.GetIp()}}, network.GetAdditionalIps()...) {
			if address, err := netip.ParseAddr(ip.Ip); err == nil {
				addresses = append(addresses, address)
			}
		}
		if len(addresses) == 0 {
			return errors.New("the runtime's CNI configuration gave the Pod no address")
		}
	}
	// Every user in the Pod may read it, whatever our umask.
	if err := cmp.Or(os.WriteFile(s.path(hostsFile), spec.Hosts(addresses), 0o644), os.Chmod(s.path(hostsFile), 0o644)); err != nil {
		return err
	}
	if err := r.amend(s, func() {
		s.ID, s.Running, s.Addresses = made.PodSandboxId, true, addresses
		for _, c := range s.Containers {
			c.Outdated = true
		}
	}); err != nil {
		return err
	}
	r.followSandbox(s, answer.Info)
	return r.announce()
}

// classed returns a Pod with the QoS class under which it was registered.
func (s *sandbox) classed(pod *corev1.Pod) *corev1.Pod {
	same := *pod
	same.Status.QOSClass = s.QOS
	return &same
}

// StopSandbox implements runtime.Runtime.
func (r *Runtime) StopSandbox(ctx context.Context, pod types.UID) error {
	if s, _ := r.sandbox(pod); s != nil {
		return r.stopSandbox(ctx, s)
	}
	return nil
}

func (r *Runtime) stopSandbox(ctx context.Context, s *sandbox) error {
	// A full disk must not keep a Pod from stopping: the next load finds that it has.
	_ = r.amend(s, func() { s.Running, s.Addresses = false, nil })
	if s.ID != "" {
		if err := unlessGone(r.pods.StopPodSandbox(ctx, &api.StopPodSandboxRequest{PodSandboxId: s.ID})); err != nil {
			return err
		}
	}
	for _, c := range r.runningIn(s) {
		if err := r.await(ctx, c); err != nil {
			return err
		}
	}
	if err := cmp.Or(r.announce(), r.sweep(ctx, s.uid)); err != nil {
		return err
	}
	return r.cgroups.removePod(s.uid, s.QOS)
}

// clear leaves nothing of a Pod on the runtime. Its records and logs stay.
func (r *Runtime) clear(ctx context.Context, s *sandbox) error {
	if err := r.stopSandbox(ctx, s); err != nil || s.ID == "" {
		return err
	}
	if err := unlessGone(r.pods.RemovePodSandbox(ctx, &api.RemovePodSandboxRequest{PodSandboxId: s.ID})); err != nil {
		return err
	}
	_ = r.amend(s, func() { s.ID = "" }) // An ID that is gone does no harm.
	return nil
}

// RemoveSandbox implements runtime.Runtime.
func (r *Runtime) RemoveSandbox(ctx context.Context, pod types.UID) error {
	s, _ := r.sandbox(pod)
	if s == nil {
		return nil
	}
	if err := r.clear(ctx, s); err != nil {
		return err
	}
	if err := s.removeLogs(); err != nil {
		return err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if err := os.RemoveAll(s.dir); err != nil {
		return err
	}
	for _, c := range s.Containers {
		delete(r.containers, c.id())
	}
	delete(r.sandboxes, pod)
	return nil
}
