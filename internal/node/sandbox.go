package node

import (
	"context"
	"fmt"
	"net/netip"

	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	"k8s.io/utils/ptr"

	"github.com/proa-project/proa/internal/client"
	"github.com/proa-project/proa/internal/loop"
	"github.com/proa-project/proa/internal/object"
	"github.com/proa-project/proa/internal/runtime"
)

func (a *agent) handlerOf(pod *corev1.Pod) (string, error) {
	name := ptr.Deref(pod.Spec.RuntimeClassName, "")
	if name == "" {
		return "", nil
	}
	if class := client.Get[*nodev1.RuntimeClass](a.env, object.Key{Name: name}); class != nil {
		return class.Handler, nil
	}
	return "", fmt.Errorf("runtimeclass.node.k8s.io %q not found", name)
}

func (a *agent) sandboxSpec(pod *corev1.Pod) (spec runtime.SandboxSpec, err error) {
	spec = runtime.SandboxSpec{
		Pod: pod, ResolvConf: a.DNS.resolvConf(pod),
		Hosts: func(addresses []netip.Addr) []byte { return a.DNS.hosts(pod, addresses) },
	}
	if spec.Handler, err = a.handlerOf(pod); err != nil {
		return spec, err
	}
	spec.Hostname, err = a.DNS.kernelHostname(pod)
	return spec, err
}

func (a *agent) startSandbox(state *podState) loop.Step {
	pod := state.pod
	spec, unfit := a.sandboxSpec(pod)
	var sandbox runtime.Sandbox
	return a.step(state, func(ctx context.Context) (err error) {
		if unfit != nil {
			return unfit
		}
		sandbox, err = a.Runtime.StartSandbox(ctx, spec)
		return err
	}, func(err error) {
		if err != nil {
			a.env.Record(loop.Warning(pod, "FailedCreatePodSandBox", "Failed to create pod sandbox: %v", err))
			return
		}
		state.sandboxUp, state.addresses = true, sandbox.Addresses
		state.resize.from = nil
		replaced := false
		for _, c := range state.containers {
			c.outdated = c.current != nil
			replaced = replaced || c.outdated
		}
		if replaced {
			a.env.Record(loop.Normal(pod, "SandboxChanged", "Pod sandbox changed, it will be killed and re-created."))
		}
	})
}
