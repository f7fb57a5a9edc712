package cri

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
	api "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/proa-project/proa/internal/runtime"
)

// settleTimeout bounds the wait for the runtime to finish what a killed Proa had asked of it.
const settleTimeout = 15 * time.Second

// Adopt implements runtime.Runtime.
func (r *Runtime) Adopt(_ context.Context, exited func(runtime.Container)) (all []runtime.Sandbox, _ error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.exited = exited
	for _, uid := range slices.Sorted(maps.Keys(r.sandboxes)) {
		all = append(all, r.sandboxes[uid].report())
	}
	return all, nil
}

// load reads the records, and brings them and the runtime in line with each other.
func (r *Runtime) load(ctx context.Context) error {
	entries, err := os.ReadDir(filepath.Join(r.config.Dir, podsDir))
	if err != nil {
		return err
	}
	for _, entry := range entries {
		s := r.newSandbox(types.UID(entry.Name()))
		if !readRecord(s.path(podFile), &s.podRecord) {
			if err := os.RemoveAll(s.dir); err != nil {
				return err
			}
			continue
		}
		r.sandboxes[s.uid] = s
		for _, c := range s.Containers {
			r.enlist(s, c)
		}
	}
	ctx, cancel := context.WithTimeout(ctx, settleTimeout)
	defer cancel()
	if !persist(ctx, func() bool { err = cmp.Or(r.dropUnstarted(ctx), r.sweep(ctx, "")); return err == nil }) {
		return fmt.Errorf("remove what an earlier Proa left unfinished on the runtime: %w", err)
	}
	for _, s := range r.allSandboxes() {
		err = errors.Join(err, r.resume(r.life, s))
	}
	return err
}

// dropUnstarted forgets the containers whose start was cut short, so that they get a fresh one.
func (r *Runtime) dropUnstarted(ctx context.Context) error {
	for _, c := range slices.Collect(maps.Values(r.containers)) {
		if !c.StartedAt.IsZero() {
			continue
		}
		answer, err := r.pods.ContainerStatus(ctx, &api.ContainerStatusRequest{ContainerId: c.id()})
		if err != nil && !isGone(err) {
			return err
		}
		if now := answer.GetStatus(); now.GetStartedAt() > 0 {
			c.noteStart(now)
		} else if err := r.forget(c); err != nil {
			return err
		}
	}
	return nil
}

// resume watches what still runs of a Pod, and stops the Pod if its sandbox has died.
func (r *Runtime) resume(ctx context.Context, s *sandbox) error {
	for _, c := range r.runningIn(s) {
		if _, err := r.follow(ctx, c); err != nil {
			return err
		}
	}
	if s.ID == "" {
		return nil
	}
	answer, err := r.pods.PodSandboxStatus(ctx, &api.PodSandboxStatusRequest{PodSandboxId: s.ID, Verbose: true})
	switch {
	case err != nil && !isGone(err):
		return err
	case err == nil && s.Running && answer.Status.GetState() == api.PodSandboxState_SANDBOX_READY:
		r.followSandbox(s, answer.Info)
	default:
		if err := r.stopSandbox(ctx, s); err != nil {
			r.config.Log.Warn("cannot stop a dead sandbox", "pod", s.Namespace+"/"+s.Name, "error", err)
		}
	}
	return nil
}

// ours selects this cluster's sandboxes or containers: those of one Pod, or of all.
func (r *Runtime) ours(pod types.UID) map[string]string {
	selector := map[string]string{clusterLabel: r.config.ID}
	if pod != "" {
		selector[podUIDLabel] = string(pod)
	}
	return selector
}

// sweep removes what is ours on the runtime but in no record: what a call made that then failed.
func (r *Runtime) sweep(ctx context.Context, pod types.UID) error {
	sandboxes, err := r.pods.ListPodSandbox(ctx, &api.ListPodSandboxRequest{Filter: &api.PodSandboxFilter{LabelSelector: r.ours(pod)}})
	if err != nil {
		return err
	}
	for _, found := range sandboxes.Items {
		if _, now := r.sandbox(types.UID(found.Labels[podUIDLabel])); now.ID == found.Id {
			continue
		}
		if err := unlessGone(r.pods.StopPodSandbox(ctx, &api.StopPodSandboxRequest{PodSandboxId: found.Id})); err != nil {
			return err
		}
		if err := unlessGone(r.pods.RemovePodSandbox(ctx, &api.RemovePodSandboxRequest{PodSandboxId: found.Id})); err != nil {
			return err
		}
	}
	containers, err := r.pods.ListContainers(ctx, &api.ListContainersRequest{Filter: &api.ContainerFilter{LabelSelector: r.ours(pod)}})
	for _, found := range containers.GetContainers() {
		if r.container(found.Id) == nil {
			err = errors.Join(err, unlessGone(r.pods.RemoveContainer(ctx, &api.RemoveContainerRequest{ContainerId: found.Id})))
		}
	}
	return err
}
