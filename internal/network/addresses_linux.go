package network

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/vishvananda/netlink"
	"k8s.io/apimachinery/pkg/types"
)

// Pods get the addresses of the node's range whose last bytes lie between these.
const firstPod, lastPod = 2, 254

// podTag stands for a Pod's UID, and is the hardware address of the host's end of its link.
// That link's name ends in the Pod's address, so the one call that makes it records both.
type podTag [6]byte

func tagOf(pod types.UID) podTag {
	sum := sha256.Sum256([]byte(pod))
	sum[0] = sum[0]&^1 | 2 // unicast, locally administered
	return podTag(sum[:])
}

func (c Config) podLink(last byte) string { return fmt.Sprintf("%s%02x", c.linkPrefix(), last) }

// addressBook hands out last bytes of addresses, the longest unused first.
type addressBook struct {
	// path keeps the order of free across restarts. It is only advice.
	path string

	mu    sync.Mutex
	taken map[podTag]byte
	free  []byte
}

func openAddressBook(config Config, links []netlink.Link) (*addressBook, error) {
	b := &addressBook{path: filepath.Join(config.Dir, "resting"), taken: map[podTag]byte{}}
	var placed [256]bool
	for _, link := range links {
		suffix, ours := strings.CutPrefix(link.Attrs().Name, config.linkPrefix())
		if last, err := strconv.ParseUint(suffix, 16, 8); ours && err == nil {
			b.taken[podTag(link.Attrs().HardwareAddr)], placed[last] = byte(last), true
		}
	}
	order, err := os.ReadFile(b.path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	for last := firstPod; last <= lastPod; last++ {
		order = append(order, byte(last))
	}
	for _, last := range order {
		if last >= firstPod && last <= lastPod && !placed[last] {
			b.free, placed[last] = append(b.free, last), true
		}
	}
	return b, nil
}

func (b *addressBook) find(pod podTag) (last byte, ok bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	last, ok = b.taken[pod]
	return last, ok
}

func (b *addressBook) take(pod podTag) (last byte, ok bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.free) == 0 {
		return 0, false
	}
	b.taken[pod], b.free = b.free[0], b.free[1:]
	return b.taken[pod], true
}

func (b *addressBook) release(pod podTag) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if last, ok := b.taken[pod]; ok {
		delete(b.taken, pod)
		b.free = append(slices.Clip(b.free), last)
		_ = os.WriteFile(b.path, b.free, 0o600) // A full disk must not keep a Pod from going.
	}
}
