package main

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

// headroom is how much the heap may grow between collections: a fixed amount while it is
// small, where Go's default would collect all the time, and only half once it is large.
func headroom(live uint64) uint64 { return max(24<<20, min(live, 64<<20), live/2) }

// tuneMemory paces the garbage collector, unless the user does.
func tuneMemory() {
	if os.Getenv("GOGC") != "" {
		return
	}
	sample := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	var pace func(struct{})
	pace = func(struct{}) {
		metrics.Read(sample)
		// Go takes no heap to be smaller than 4 MiB.
		live := max(sample[0].Value.Uint64(), 4<<20)
		debug.SetGCPercent(int(100 * headroom(live) / live))
		runtime.AddCleanup(new(*int), pace, struct{}{}) // runs after the next collection
	}
	pace(struct{}{})
}
