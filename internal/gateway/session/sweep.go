package session

import (
	"context"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/shardwright/shardwright/internal/gateway/cluster"
)

const (
	sweepInterval = 100 * time.Millisecond
	// sweepsAfterChange gives sessions that were busy at a change of primary more turns.
	sweepsAfterChange = 30
	// sweepEvery catches the rest.
	sweepEvery = 50
)

// sweep takes idle sessions off servers that are no longer primary, while their state can still be read there.
func (s *Server) sweep() {
	var known []*cluster.Tenure
	for tick, due := 0, 0; cluster.Sleep(s.ctx, sweepInterval); tick++ {
		if slices.ContainsFunc(known, (*cluster.Tenure).Over) {
			known, due = slices.DeleteFunc(known, (*cluster.Tenure).Over), sweepsAfterChange
		}
		for _, store := range s.Cluster.View().Stores {
			if tenure := store.Peek(); tenure != nil && !slices.Contains(known, tenure) {
				known = append(known, tenure)
			}
		}
		if due > 0 || tick%sweepEvery == 0 {
			due = max(due-1, 0)
			s.evacuate()
		}
	}
}

func (s *Server) evacuate() {
	var group errgroup.Group
	group.SetLimit(32)
	for _, session := range s.all() {
		if !session.mu.TryLock() {
			continue
		}
		if !slices.ContainsFunc(session.links, func(l *link) bool { return l.Tenure.Over() }) {
			session.mu.Unlock()
			continue
		}
		group.Go(func() error {
			defer session.mu.Unlock()
			session.evacuate()
			return nil
		})
	}
	_ = group.Wait()
}

// drainIdle is how long a session must have been silent to be closed between commands. A busier one is closed with a reply.
const drainIdle = 200 * time.Millisecond

// Drain closes each session once it has nothing to lose, and all the rest when ctx ends. It returns when none is left.
func (s *Server) Drain(ctx context.Context) {
	s.draining.Store(true)
	for sessions := s.all(); len(sessions) > 0; sessions = s.all() {
		for _, session := range sessions {
			if session.mu.TryLock() {
				if session.loggedIn() && (ctx.Err() != nil || session.disposable() && clock()-session.activeAt > drainIdle) {
					// The client reads this as the answer to whatever it sends next.
					session.client.Seq = 1
					session.tell(errStopping)
					session.interrupt()
				}
				session.mu.Unlock()
			}
			if ctx.Err() != nil {
				session.interrupt()
			}
		}
		time.Sleep(20 * time.Millisecond)
	}
}
