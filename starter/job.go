package starter

import (
	"context"
	"log/slog"
	"time"

	"github.com/shardwright/shardwright/activities"
	"github.com/shardwright/shardwright/internal/store"
)

const longestBackoff = time.Minute

// job is a slot for one piece of background work at a time. It is guarded by guard.mu.
type job struct {
	remedy store.Remedy
	// cancel is set while the work runs.
	cancel   context.CancelFunc
	runs     int
	failures int
	notUntil time.Time
}

// launch runs work in j, unless j is busy or is backing off after a failure. It reports whether it did.
func (g *guard) launch(ctx context.Context, j *job, remedy store.Remedy, backoff time.Duration, work func(context.Context) error) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	if j.remedy != remedy && j.cancel == nil {
		j.failures, j.notUntil = 0, time.Time{}
	}
	if j.cancel != nil || time.Now().Before(j.notUntil) {
		return false
	}
	ctx, cancel := context.WithCancel(ctx)
	j.remedy, j.cancel = remedy, cancel
	j.runs++
	go func(run int) {
		defer cancel()
		err := work(ctx)
		g.mu.Lock()
		defer g.mu.Unlock()
		if j.runs != run {
			return
		}
		if j.cancel = nil; err == nil || activities.TypeOf(err) == activities.TypeSuperseded {
			j.failures = 0
		} else {
			slog.Warn("will try again", "store", g.ref.Key(), "work", remedy, "error", activities.MessageOf(err))
			j.notUntil = time.Now().Add(min(backoff<<min(j.failures, 10), longestBackoff, 20*backoff))
			j.failures++
		}
		g.wake.poke()
	}(j.runs)
	return true
}

// abandon frees j for other work. The epoch keeps what still runs from doing harm.
func (g *guard) abandon(j *job) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if j.cancel != nil {
		j.cancel()
		j.cancel = nil
		j.runs++
	}
}

func (g *guard) running(j *job) store.Remedy {
	g.mu.Lock()
	defer g.mu.Unlock()
	if j.cancel == nil {
		return ""
	}
	return j.remedy
}
