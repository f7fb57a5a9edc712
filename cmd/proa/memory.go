package main

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

// The heap may grow by this much between collections: a fixed amount while it is small,
// where Go's default would collect all the time, and a share of it once it is large.
const (
	leastHeadroom   = 24 << 20
	headroomPercent = 50
)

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
		debug.SetGCPercent(max(headroomPercent, int(100*leastHeadroom/live)))
		runtime.AddCleanup(new(*int), pace, struct{}{}) // runs after the next collection
	}
	pace(struct{}{})
}
