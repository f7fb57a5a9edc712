package main

import (
	"bytes"
	"os"
	"reflect"
	"sync"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

const hugePage = 2 << 20

// hugePages backs a large heap with huge pages. Collecting one is bound by address translation,
// and many distributions give them only to those who ask.
type hugePages struct {
	busy sync.Mutex
	// reached is the address up to which that is done. What has been given back since stays so.
	reached uintptr
}

func (h *hugePages) extend() {
	if !h.busy.TryLock() {
		return
	}
	defer h.busy.Unlock()
	// Under any other setting the kernel gives them by itself, or its owner wants none.
	setting, _ := os.ReadFile("/sys/kernel/mm/transparent_hugepage/enabled")
	self, err := procfs.Self()
	if err != nil || !bytes.Contains(setting, []byte("[madvise]")) {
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
