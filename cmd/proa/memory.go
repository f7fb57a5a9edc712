package main

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"time"
)

// headroom is how much the heap may grow between collections: a fixed amount while it is
// small, where Go's default would collect all the time, half once it is large, and in the end a quarter.
func headroom(live uint64) uint64 {
	return max(24<<20, min(live, 64<<20), min(live/2, 512<<20), live/4)
}

const largeHeap = 192 << 20

// tuneMemory paces the garbage collector, unless the user does.
func tuneMemory() {
	if os.Getenv("GOGC") != "" {
		return
	}
	sample := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	pages := new(hugePages)
	var pace func(struct{})
	pace = func(struct{}) {
		metrics.Read(sample)
		// Go takes no heap to be smaller than 4 MiB.
		live := max(sample[0].Value.Uint64(), 4<<20)
		debug.SetGCPercent(int(100 * headroom(live) / live))
		if live > largeHeap {
			go pages.extend()
		}
		runtime.AddCleanup(new(*int), pace, struct{}{}) // runs after the next collection
	}
	pace(struct{}{})
	go returnAfterBursts()
}

// returnAfterBursts gives the host back the garbage of a burst of work once that is over. With
// so much headroom, Go would keep it for minutes.
func returnAfterBursts() {
	const interval, quiet, worthwhile = time.Second, 256 << 10, 2 << 20
	samples := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}, {Name: "/gc/heap/live:bytes"}}
	var last, returned uint64
	for range time.Tick(interval) {
		metrics.Read(samples)
		allocated, live := samples[0].Value.Uint64(), samples[1].Value.Uint64()
		if allocated-last < quiet && allocated-returned > max(worthwhile, live/4) {
			debug.FreeOSMemory()
			returned = allocated
		}
		last = allocated
	}
}
