package gateway

import (
	"context"
	"runtime"
	"syscall"
	"time"

	"github.com/shardwright/shardwright/internal/gateway/cluster"
)

// FitProcessors gives the Go scheduler as many processors as the load needs, until ctx ends.
// A spare one is woken for each packet and finds nothing to do, which costs a quarter more CPU for each query.
func FitProcessors(ctx context.Context) {
	const interval = 250 * time.Millisecond
	most := runtime.GOMAXPROCS(0)
	defer runtime.GOMAXPROCS(most)
	current, used, at := most, cpuTime(), time.Now()
	for most > 1 && cluster.Sleep(ctx, interval) {
		nowUsed, now := cpuTime(), time.Now()
		if next := processors(current, most, float64(nowUsed-used)/float64(now.Sub(at))); next != current {
			current = next
			runtime.GOMAXPROCS(next)
		}
		used, at = nowUsed, now
	}
}

// processors doubles their number when they are nearly full, and halves it when the rest would have room to spare.
func processors(current, most int, busy float64) int {
	switch fewer := max(current/2, 1); {
	case busy > 0.8*float64(current):
		return min(2*current, most)
	case busy < 0.7*float64(fewer):
		return fewer
	}
	return current
}

func cpuTime() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // fails only for a bad argument
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
