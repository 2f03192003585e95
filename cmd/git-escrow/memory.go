package main

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

// Go collects when its heap has doubled, from 4 MiB on: several times in one push.
// Here a small heap may grow by leastGrowth, and a large one by half.
// Without this, a small push through the hooks or a short run takes 18% more processor time.
const (
	leastGrowth  = 32 << 20
	smallestHeap = 4 << 20
)

// paceCollector sets the next collection's goal, and is run again after it.
func paceCollector(live uint64) {
	if os.Getenv("GOGC") != "" {
		return
	}
	debug.SetGCPercent(int(max(50, 100*leastGrowth/max(live, smallestHeap))))
	runtime.AddCleanup(new([64]byte), func(struct{}) {
		sample := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
		metrics.Read(sample)
		paceCollector(sample[0].Value.Uint64())
	}, struct{}{})
}
