package policy

import (
	"context"
	"errors"
	"fmt"
	"net/netip"

	"k8s.io/apimachinery/pkg/types"

	"github.com/proa-project/proa/internal/runtime"
)

// Guard returns a runtime that starts no container before its Pod's policies apply.
func (e *Enforcer) Guard(inner runtime.Runtime) runtime.Runtime { return guarded{inner, e} }

type guarded struct {
	runtime.Runtime
	enforcer *Enforcer
}

func (g guarded) Adopt(ctx context.Context, exited func(runtime.Container)) ([]runtime.Sandbox, error) {
	all, err := g.Runtime.Adopt(ctx, exited)
	if err != nil {
		return nil, err
	}
	running := map[netip.Addr]*sandbox{}
	for _, found := range all {
		for _, address := range found.Addresses {
			if found.Running {
				running[address] = unknownSandbox(found.Pod, found.Namespace, found.Name)
			}
		}
	}
	g.enforcer.adopt(running)
	return all, nil
}

func (g guarded) StartSandbox(ctx context.Context, spec runtime.SandboxSpec) (runtime.Sandbox, error) {
	pod := spec.Pod
	if pod.Spec.HostNetwork {
		return g.Runtime.StartSandbox(ctx, spec)
	}
	// A policy that was made before the Pod may still be on its way here.
	caughtUp := make(chan error, 1)
	if catchUp := g.enforcer.config.CatchUp; catchUp != nil {
		go func() { caughtUp <- catchUp(ctx, pod.Namespace) }()
	} else {
		caughtUp <- nil
	}
	started, err := g.Runtime.StartSandbox(ctx, spec)
	lagging := <-caughtUp
	if err != nil {
		return started, err
	}
	if err = lagging; err == nil {
		err = g.enforcer.admit(ctx, pod, started.Addresses)
	}
	if err != nil {
		return runtime.Sandbox{}, errors.Join(unenforced(err), g.StopSandbox(context.WithoutCancel(ctx), pod.UID))
	}
	return started, nil
}

// StartContainer may be given a sandbox that an earlier process did not live to admit.
func (g guarded) StartContainer(ctx context.Context, spec runtime.ContainerSpec) (runtime.Container, error) {
	if _, inForce := g.enforcer.state(); !inForce && !spec.Pod.Spec.HostNetwork {
		if _, err := g.enforcer.settle(ctx, nil); err != nil {
			return runtime.Container{}, unenforced(err)
		}
	}
	return g.Runtime.StartContainer(ctx, spec)
}

func unenforced(err error) error { return fmt.Errorf("cannot enforce NetworkPolicy: %w", err) }

func (g guarded) StopSandbox(ctx context.Context, pod types.UID) error {
	return g.ended(pod, g.Runtime.StopSandbox(ctx, pod))
}

func (g guarded) RemoveSandbox(ctx context.Context, pod types.UID) error {
	return g.ended(pod, g.Runtime.RemoveSandbox(ctx, pod))
}

func (g guarded) ended(pod types.UID, err error) error {
	if err == nil {
		g.enforcer.dismiss(pod)
	}
	return err
}
