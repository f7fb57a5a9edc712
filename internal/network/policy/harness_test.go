package policy_test

import (
	"context"
	"maps"
	"net/netip"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/proa-project/proa/internal/client"
	"github.com/proa-project/proa/internal/network/internal/testapi"
	"github.com/proa-project/proa/internal/network/policy"
	"github.com/proa-project/proa/internal/object"
	"github.com/proa-project/proa/internal/runtime"
	"github.com/proa-project/proa/internal/testhost"
)

func TestMain(m *testing.M) { testhost.Main(m) }

var namespaces = []string{"default", "kube-public", "kube-system"}

// world is an API whose components also run while a test waits in a guarded runtime.
type world struct {
	*testapi.API
	t     testing.TB
	nodes map[string]*node
}

func newWorld(t testing.TB) *world {
	w := &world{API: testapi.Start(t), t: t, nodes: map[string]*node{}}
	for _, namespace := range namespaces {
		w.Write(client.Create(&corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "default"}}))
	}
	w.Clock.Attend(false)
	return w
}

// sandboxes is a runtime that gives the next sandbox the addresses that a test chooses.
type sandboxes struct {
	runtime.Runtime
	next    []netip.Addr
	running map[types.UID]runtime.Sandbox
}

func (s *sandboxes) Adopt(context.Context, func(runtime.Container)) ([]runtime.Sandbox, error) {
	return slices.Collect(maps.Values(s.running)), nil
}

func (s *sandboxes) StartSandbox(_ context.Context, spec runtime.SandboxSpec) (runtime.Sandbox, error) {
	pod := spec.Pod
	s.running[pod.UID] = runtime.Sandbox{Pod: pod.UID, Namespace: pod.Namespace, Name: pod.Name, Running: true, Addresses: s.next}
	return s.running[pod.UID], nil
}

func (s *sandboxes) StopSandbox(_ context.Context, pod types.UID) error {
	delete(s.running, pod)
	return nil
}

func (s *sandboxes) StartContainer(context.Context, runtime.ContainerSpec) (runtime.Container, error) {
	return runtime.Container{}, nil
}

type node struct {
	runtime.Runtime
	inner  *sandboxes
	kernel policy.Kernel
}

// boot starts a node, or starts it again with the sandboxes that it had.
func (w *world) boot(name string, kernel policy.Kernel) *node {
	n := &node{inner: &sandboxes{running: map[types.UID]runtime.Sandbox{}}, kernel: kernel}
	if old := w.nodes[name]; old != nil {
		n.inner = old.inner
	}
	enforcer := policy.NewEnforcer(policy.Config{Node: name, Kernel: kernel, DNS: true})
	n.Runtime, w.nodes[name] = enforcer.Guard(n.inner), n
	w.Run(name, enforcer.Component)
	_, err := n.Adopt(w.t.Context(), nil)
	check(w.t, err)
	check(w.t, w.Clock.Settle())
	return n
}

func (w *world) create(pod *corev1.Pod) *corev1.Pod { return w.Write(client.Create(pod)).(*corev1.Pod) }

func (w *world) startSandbox(pod *corev1.Pod, addresses ...netip.Addr) error {
	n := w.nodes[pod.Spec.NodeName]
	n.inner.next = addresses
	_, err := n.StartSandbox(w.t.Context(), runtime.SandboxSpec{Pod: pod})
	return err
}

// run makes a Pod, starts it if its node is running, and reports its addresses.
func (w *world) run(pod *corev1.Pod, addresses ...netip.Addr) *corev1.Pod {
	if pod = object.Copy(w.create(pod)); w.nodes[pod.Spec.NodeName] != nil {
		check(w.t, w.startSandbox(pod, addresses...))
	}
	pod.Status.PodIP = addresses[0].String()
	for _, address := range addresses {
		pod.Status.PodIPs = append(pod.Status.PodIPs, corev1.PodIP{IP: address.String()})
	}
	return w.Write(client.UpdateStatus(pod)).(*corev1.Pod)
}

func (w *world) erase(pod *corev1.Pod) {
	w.Write(client.DeleteWith(pod, metav1.DeleteOptions{GracePeriodSeconds: new(int64(0))}))
}

func (w *world) remove(pod *corev1.Pod) {
	if n := w.nodes[pod.Spec.NodeName]; n != nil {
		check(w.t, n.StopSandbox(w.t.Context(), pod.UID))
	}
	w.erase(pod)
}

// apply makes or replaces a policy.
func (w *world) apply(text string) object.Object {
	p := parse(w.t, text)
	old := client.Get[*networkingv1.NetworkPolicy](w, object.KeyOf(p))
	if old == nil {
		return w.Write(client.Create(p))
	}
	p.ObjectMeta = old.ObjectMeta
	return w.Write(client.Update(p))
}

func (w *world) label(obj object.Object, key, value string) object.Object {
	obj = object.Copy(obj)
	changed := map[string]string{}
	maps.Copy(changed, obj.GetLabels())
	if changed[key] = value; value == "" {
		delete(changed, key)
	}
	obj.SetLabels(changed)
	return w.Write(client.Update(obj))
}
