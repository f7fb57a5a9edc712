package main

import (
	"reflect"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

const hugePage = 2 << 20

// hugePages backs a large heap with huge pages. Collecting one is bound by address translation,
// and many distributions give them only to those who ask.
type hugePages struct {
	// reached is the address up to which that is done. What has been given back since stays so.
	reached uintptr
}

func (h *hugePages) extend() {
	self, err := procfs.Self()
	if err != nil {
		return
	}
	mappings, _ := self.ProcMaps()
	inHeap := reflect.ValueOf(h).Pointer()
	for _, heap := range mappings {
		if heap.StartAddr > inHeap || heap.EndAddr <= inHeap {
			continue
		}
		// One at a time, since the kernel stops at the first that has nothing in it yet.
		for at := max(h.reached, (heap.StartAddr+hugePage-1)/hugePage*hugePage); at+hugePage <= heap.EndAddr; at += hugePage {
			_, _, _ = unix.Syscall(unix.SYS_MADVISE, at, hugePage, unix.MADV_COLLAPSE) // it is only advice, and needs Linux 6.1
			h.reached = at + hugePage
		}
	}
}
