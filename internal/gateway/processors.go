package gateway

import (
	"context"
	"fmt"
	"os"
	"runtime"
	"time"

	"github.com/shardwright/shardwright/internal/gateway/cluster"
)

// FitProcessors gives the Go scheduler as many processors as the load needs, until ctx ends. A spare
// one is woken for each packet and finds nothing to do, which costs about a quarter more CPU for each query.
// Where the kernel does not say how busy threads are, the scheduler keeps all its processors.
func FitProcessors(ctx context.Context) {
	const interval = 250 * time.Millisecond
	most := runtime.GOMAXPROCS(0)
	defer runtime.GOMAXPROCS(most)
	current, before, at := most, busyTime(), time.Now()
	for most > 1 && before > 0 && cluster.Sleep(ctx, interval) {
		after, now := busyTime(), time.Now()
		if next := processors(current, most, float64(after-before)/float64(now.Sub(at))); next != current {
			current = next
			runtime.GOMAXPROCS(next)
		}
		before, at = after, now
	}
}

// processors doubles their number when they are nearly always busy, and halves it when the rest would have time to spare.
func processors(current, most int, busy float64) int {
	switch fewer := max(current/2, 1); {
	case busy > 0.92*float64(current):
		return min(2*current, most)
	case busy < 0.75*float64(fewer):
		return fewer
	}
	return current
}

// busyTime is how long the process's threads have run or waited for a CPU.
// The waiting counts because on a crowded machine a second thread also gets a second share.
func busyTime() (total time.Duration) {
	const threads = "/proc/self/task/"
	entries, _ := os.ReadDir(threads)
	for _, entry := range entries {
		var ran, waited int64
		// A thread that has ended adds nothing.
		stat, _ := os.ReadFile(threads + entry.Name() + "/schedstat")
		_, _ = fmt.Sscan(string(stat), &ran, &waited)
		total += time.Duration(ran + waited)
	}
	return total
}
