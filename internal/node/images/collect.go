package images

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/proa-project/proa/internal/runtime"
)

// What a Node's status shows.
const (
	maxListed = 50
	maxNames  = 5
)

// handOver is how long an image is kept for the container that is about to start from it.
const handOver = time.Minute

// sighting is what is known of an image's use since the Keeper was made.
type sighting struct {
	// arrived is zero for one that was there before, and promised unless Find or Pull returned it.
	arrived, used, promised time.Time
}

// List returns the largest images, for the Node's status.
func (k *Keeper) List(ctx context.Context) (listed []corev1.ContainerImage, err error) {
	stored, err := k.Runtime.ListImages(ctx)
	stored = slices.DeleteFunc(stored, func(image runtime.StoredImage) bool { return len(image.Names) == 0 })
	slices.SortStableFunc(stored, func(a, b runtime.StoredImage) int { return cmp.Compare(b.Size, a.Size) })
	for _, image := range stored[:min(len(stored), maxListed)] {
		listed = append(listed, corev1.ContainerImage{Names: image.Names[:min(len(image.Names), maxNames)], SizeBytes: image.Size})
	}
	return listed, err
}

// collects is false on a simulated node, which then keeps no note of its images.
func (k *Keeper) collects() bool { return k.Dir != "" || k.HighPercent > 0 || k.MaximumAge > 0 }

func (k *Keeper) noteUse(id string, pulled bool) {
	if !k.collects() {
		return
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	now := k.Now()
	s, known := k.seen[id]
	if !known && (pulled || k.surveyed) {
		s.arrived = now
	}
	s.used, s.promised = now, now
	if k.seen == nil {
		k.seen = map[string]sighting{}
	}
	k.seen[id] = s
}

// Collect removes the images that the policy no longer keeps. Under pressure that is all unused
// ones of MinimumAge. Its error is also how it says that the disk stays too full.
func (k *Keeper) Collect(ctx context.Context, underPressure bool) error {
	if !k.collects() {
		return nil
	}
	wanted := int64(math.MaxInt64)
	if !underPressure {
		usage, err := k.Runtime.NodeUsage(ctx)
		if err != nil {
			return err
		}
		wanted = k.excess(usage.ImageDisk)
	}
	stored, err := k.Runtime.ListImages(ctx)
	if err != nil {
		return err
	}
	var freed int64
	for _, image := range k.survey(stored) {
		removed, failure := k.removeIfDue(ctx, image, freed < wanted)
		if err = errors.Join(err, failure); removed {
			freed += image.Size
		}
	}
	if err == nil && !underPressure && freed < wanted {
		err = fmt.Errorf("Failed to garbage collect required amount of images. Attempted to free %d bytes, but only found %d bytes eligible to free.", wanted, freed) //nolint:staticcheck,revive // the text of Kubernetes' event
	}
	return err
}

// excess returns how many bytes must be freed.
func (p Policy) excess(disk runtime.Filesystem) int64 {
	if disk.Capacity == 0 || p.HighPercent == 0 || p.HighPercent == 100 || 100-disk.Available*100/disk.Capacity < int64(p.HighPercent) {
		return 0
	}
	return disk.Capacity*int64(100-p.LowPercent)/100 - disk.Available
}

// survey brings the sightings up to date, and returns the images that nothing holds, least
// recently used first.
func (k *Keeper) survey(stored []runtime.StoredImage) (unused []runtime.StoredImage) {
	k.mu.Lock()
	defer k.mu.Unlock()
	now, seen := k.Now(), map[string]sighting{}
	for id, s := range k.seen {
		// It may have come since the list was made.
		if now.Sub(s.promised) < handOver {
			seen[id] = s
		}
	}
	for _, image := range stored {
		s, known := k.seen[image.ID]
		if !known && k.surveyed {
			s.arrived = now
		}
		if !known || image.InUse {
			s.used = now
		}
		if seen[image.ID] = s; !image.InUse && !image.Pinned {
			unused = append(unused, image)
		}
	}
	k.seen, k.surveyed = seen, true
	slices.SortStableFunc(unused, func(a, b runtime.StoredImage) int {
		return cmp.Or(seen[a.ID].used.Compare(seen[b.ID].used), seen[a.ID].promised.Compare(seen[b.ID].promised))
	})
	return unused
}

func (k *Keeper) removeIfDue(ctx context.Context, image runtime.StoredImage, forRoom bool) (removed bool, err error) {
	k.removing.Lock()
	defer k.removing.Unlock()
	k.mu.Lock()
	s, now := k.seen[image.ID], k.Now()
	k.mu.Unlock()
	due := forRoom && now.Sub(s.arrived) >= k.MinimumAge || k.MaximumAge > 0 && now.Sub(s.used) > k.MaximumAge
	if !due || now.Sub(s.promised) < handOver {
		return false, nil
	}
	switch err := k.Runtime.RemoveImage(ctx, image.ID); {
	case errors.Is(err, runtime.ErrImageInUse):
		return false, nil
	case err != nil:
		return false, err
	}
	k.mu.Lock()
	delete(k.seen, image.ID)
	k.mu.Unlock()
	return true, k.forget(image)
}
