package policy_test

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/proa-project/proa/internal/client"
	"github.com/proa-project/proa/internal/network/policy"
	"github.com/proa-project/proa/internal/object"
	"github.com/proa-project/proa/internal/runtime"
)

// recorder is a kernel that notes what it is asked.
type recorder struct {
	mu      sync.Mutex
	calls   []string
	refusal error
}

func (r *recorder) note(call string) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.calls = append(r.calls, call)
	return r.refusal
}

func (r *recorder) refuse(err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.refusal = err
}

func (r *recorder) Apply(change *policy.Change, _ func()) error {
	if change.Whole() {
		return r.note("whole")
	}
	return r.note(fmt.Sprint(change.Size()))
}

func (r *recorder) Remove() error             { return r.note("remove") }
func (r *recorder) Forget([]netip.Addr) error { return r.note("forget") }

func (r *recorder) expect(t *testing.T, what string, want ...string) {
	t.Helper()
	r.mu.Lock()
	defer r.mu.Unlock()
	if !slices.Equal(r.calls, want) {
		t.Errorf("%s: the kernel got %q, want %q", what, r.calls, want)
	}
	r.calls = nil
}

func address(node, pod int) netip.Addr {
	return netip.AddrFrom4([4]byte{10, 244, byte(node), byte(pod)})
}

func TestTheKernelGetsOnlyTheDifference(t *testing.T) {
	w, kernel := newWorld(t), &recorder{}
	w.boot("one", kernel)
	kernel.expect(t, "at the start", "remove")
	w.run(newPod("default", "db", "one"), address(1, 2))
	var far *corev1.Pod
	for i := range 20 {
		far = w.label(w.run(newPod("default", fmt.Sprint("web-", i), "two"), address(2, i+2)), "app", "web").(*corev1.Pod)
	}
	kernel.expect(t, "without policies")

	first := w.apply("default/db " + onDB + "ingress: [{from: [{" + webPods + "}]}]")
	kernel.expect(t, "the first policy", "whole")
	other := w.apply("kube-public/deny ingress: [{from: [{namespaceSelector: {}}]}]")
	w.label(first, "any", "thing")
	w.label(client.Get[*corev1.Namespace](w, object.Key{Name: "default"}), "any", "thing")
	w.run(newPod("default", "job", "two"), address(2, 100))
	kernel.expect(t, "changes that concern no Pod here")

	w.remove(far)
	kernel.expect(t, "a peer goes", "1")
	twin := newPod("default", "db-2", "one")
	twin.Labels["app"] = "db"
	w.run(twin, address(1, 3))
	kernel.expect(t, "a second Pod shares the first one's chain", "3", "forget")

	claimant := w.run(newPod("default", "heir", "three"), address(2, 2))
	kernel.expect(t, "a peer's address is claimed by another Pod", "1")
	w.remove(claimant)
	kernel.expect(t, "the claim is withdrawn", "1")

	w.Write(client.Delete(other))
	w.Write(client.Delete(first))
	kernel.expect(t, "the last policy goes", "remove")
}

func TestNothingStartsUnprotected(t *testing.T) {
	w, kernel := newWorld(t), &recorder{}
	w.apply(denyAll)
	n := w.boot("one", kernel)
	running := w.run(newPod("default", "db", "one"), address(1, 2))

	kernel.refuse(errors.New("out of memory"))
	pod := w.create(newPod("default", "web", "one"))
	if err := w.startSandbox(pod, address(1, 3)); err == nil || !strings.Contains(err.Error(), "NetworkPolicy: out of memory") {
		t.Errorf("a start without rules gave %v", err)
	}
	if _, left := n.inner.running[pod.UID]; left {
		t.Error("the sandbox was left running")
	}
	n = w.boot("one", kernel)
	if _, err := n.StartContainer(t.Context(), runtime.ContainerSpec{Pod: running}); err == nil {
		t.Error("a container started in an adopted sandbox without rules")
	}

	kernel.refuse(nil)
	_, err := n.StartContainer(t.Context(), runtime.ContainerSpec{Pod: running})
	check(t, errors.Join(err, w.startSandbox(pod, address(1, 3))))
}
