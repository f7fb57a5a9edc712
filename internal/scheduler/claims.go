package scheduler

import (
	"errors"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/proa-project/proa/internal/client"
	"github.com/proa-project/proa/internal/dra"
	"github.com/proa-project/proa/internal/loop"
	"github.com/proa-project/proa/internal/object"
	"github.com/proa-project/proa/internal/scheduler/claims"
	"github.com/proa-project/proa/internal/scheduler/placement"
	"github.com/proa-project/proa/internal/storage"
)

// watchClaims follows what Pods' volumes and devices depend on.
func (s *scheduler) watchClaims() {
	env, everywhere := s.env, client.Scope{}
	loop.Watch(env, everywhere, func(old, claim *corev1.PersistentVolumeClaim) {
		s.reconsider(storage.Users(object.KeyOf(loop.Latest(old, claim))))
	})
	loop.Watch(env, everywhere, func(old, volume *corev1.PersistentVolume) {
		for _, version := range []*corev1.PersistentVolume{old, volume} {
			if version != nil && version.Spec.ClaimRef != nil {
				s.reconsider(storage.Users(storage.ClaimKey(version)))
			}
		}
		if volume != nil && storage.Free(volume) {
			s.wakeWaiting((*placement.Wait).ForVolumes)
		} else if old != nil && storage.Free(old) {
			s.recheckReservations()
		}
	})
	loop.Watch(env, everywhere, func(_, attachment *storagev1.VolumeAttachment) {
		if attachment == nil {
			s.wakeWaiting((*placement.Wait).ForVolumes)
		}
	})
	for _, resource := range []string{"storageclasses", "csinodes", "csidrivers", "csistoragecapacities"} {
		env.Watch(storagev1.Resource(resource), everywhere, func(_, _ object.Object) { s.wakeWaiting((*placement.Wait).ForVolumes) })
	}

	loop.Watch(env, everywhere, func(old, claim *resourcev1.ResourceClaim) {
		if s.ledger.SetClaim(old, claim) {
			s.wakeWaiting((*placement.Wait).ForDevices)
		}
		if s.reconsider(dra.Users(loop.Latest(old, claim))); claim == nil {
			delete(s.shortages, object.KeyOf(old))
		}
	})
	loop.Watch(env, everywhere, func(_, _ *resourcev1.DeviceClass) { s.wakeWaiting((*placement.Wait).ForDevices) })
	loop.Watch(env, everywhere, func(_, _ *resourcev1.ResourceSlice) {
		s.ledger.SlicesChanged()
		s.wakeWaiting((*placement.Wait).ForDevices)
	})
}

func (s *scheduler) wakeWaiting(helped func(*placement.Wait) bool) {
	s.backlog.wake("", func(c *class) bool { return helped(c.wait) })
	s.stir()
}

// reconsider looks again at some Pods, because a claim of theirs has changed.
func (s *scheduler) reconsider(users object.Query) {
	if len(s.pending) == 0 {
		return
	}
	for _, pod := range client.List[*corev1.Pod](s.env, users) {
		if p := s.pending[pod.UID]; s.reservations[pod.UID] != nil {
			s.preparations.Add(pod.UID)
		} else if p != nil && p.class != nil {
			s.backlog.activate(p)
		}
	}
	s.stir()
}

func (s *scheduler) recheckReservations() {
	for _, uid := range slices.Sorted(maps.Keys(s.reservations)) {
		s.preparations.Add(uid)
	}
}

// decide chooses a node for a Pod, with what it claims. A Pod that then has a reservation is
// bound by its preparation.
func (s *scheduler) decide(p *pending) placement.Decision {
	demand := s.ledger.Demand(p.pod, s.env.Now())
	if p.retreat = nil; demand == nil {
		return s.cluster.Decide(p.pod, nil)
	}
	d := s.cluster.Decide(p.pod, demand)
	switch {
	case d.Node != "":
		if reservation := demand.Reserve(d.Node); reservation != nil {
			s.reservations[p.pod.UID] = reservation
			s.preparations.Add(p.pod.UID)
		}
	case demand.Early:
		d.Diagnosis = ""
	case len(d.Victims) == 0:
		p.retreat = demand.Retreat()
		for _, shortage := range demand.Shortages() {
			if event := loop.Warning(shortage.Claim, "FailedAllocation", "%s", shortage.Message); s.shortages.Is(object.KeyOf(shortage.Claim), event) {
				s.env.Record(event)
			}
		}
	}
	return d
}

// decidePreparation writes what a Pod has reserved, waits for that to be ready, and binds the Pod.
func (s *scheduler) decidePreparation(uid types.UID) loop.Plan {
	p, reservation := s.pending[uid], s.reservations[uid]
	if reservation == nil {
		return loop.Plan{}
	}
	if p == nil {
		s.release(uid, reservation)
		return loop.Plan{}
	}
	steps, done, err := reservation.Next(s.env.Now())
	if err == nil && !done {
		return loop.Do(steps...).WakeBy(reservation.Deadline)
	}
	if s.release(uid, reservation); err == nil {
		return loop.Do(s.bind(p, reservation.Node))
	}
	p.binding = false
	s.nominate(p, p.nominated)
	if errors.Is(err, claims.ErrElsewhere) {
		s.backlog.activate(p)
	} else {
		s.env.Record(loop.Warning(p.pod, "FailedScheduling", "%v", err))
		s.rest(p)
	}
	s.stir()
	return loop.Plan{}
}

func (s *scheduler) release(uid types.UID, reservation *claims.Reservation) {
	delete(s.reservations, uid)
	if reservation.Release() {
		s.wakeWaiting(func(w *placement.Wait) bool { return w.ForVolumes() || w.ForDevices() })
	}
}
