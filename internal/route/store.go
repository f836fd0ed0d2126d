// Package route tells a gateway which server is a store's primary, and holds
// its statements while there is none. It learns that from the store's agents.
package route

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"
)

// clockStart anchors deadlines to the monotonic clock, so that they fit in an atomic.
var clockStart = time.Now()

// Primary is one tenure of one server. A new tenure is a new value.
type Primary struct {
	Member string
	// Addr takes client sessions, and AdminAddr the system account.
	Addr, AdminAddr string

	tenure     string
	validUntil atomic.Int64
	replaced   atomic.Bool
	lost       chan struct{}
}

// Serving reports whether the primary's lease, as last heard of, still runs.
func (p *Primary) Serving() bool {
	return !p.replaced.Load() && time.Since(clockStart) < time.Duration(p.validUntil.Load())
}

// Replaced reports whether a later tenure has begun.
func (p *Primary) Replaced() bool { return p.replaced.Load() }

// Lost is closed when the primary was replaced without a handover. What is in flight there may never end.
func (p *Primary) Lost() <-chan struct{} { return p.lost }

// Store is a gateway's view of one store.
type Store struct {
	name string
	// open is the primary, or nil while statements must wait.
	open atomic.Pointer[Primary]
	busy atomic.Int64
	idle chan struct{}

	mu      sync.Mutex
	primary *Primary
	epoch   int64
	// handingOver is true from a hold until that primary reopens or is replaced.
	handingOver bool
	changed     chan struct{}
}

func newStore(name string) *Store {
	return &Store{name: name, idle: make(chan struct{}, 1), changed: make(chan struct{})}
}

// Enter waits for a serving primary and counts the caller as busy on it until Leave.
func (s *Store) Enter(ctx context.Context) (*Primary, error) {
	for {
		// Counting before looking means that a hold either sees the caller or stops it.
		s.busy.Add(1)
		if p := s.Peek(); p != nil {
			return p, nil
		}
		s.Leave()
		if _, err := s.Current(ctx); err != nil {
			return nil, err
		}
	}
}

// Leave ends what Enter began.
func (s *Store) Leave() {
	if s.busy.Add(-1) == 0 && s.open.Load() == nil {
		select {
		case s.idle <- struct{}{}:
		default:
		}
	}
}

// Peek returns the serving primary, or nil if Enter would wait.
func (s *Store) Peek() *Primary {
	if p := s.open.Load(); p != nil && p.Serving() {
		return p
	}
	return nil
}

// Current waits for a serving primary.
func (s *Store) Current(ctx context.Context) (*Primary, error) {
	for {
		s.mu.Lock()
		changed := s.changed
		s.mu.Unlock()
		if p := s.Peek(); p != nil {
			return p, nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return nil, fmt.Errorf("%s has no serving primary: %w", s.name, context.Cause(ctx))
		}
	}
}

// drain waits until nobody is busy, and reports whether that happened within limit.
func (s *Store) drain(ctx context.Context, limit time.Duration) bool {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	for s.busy.Load() > 0 && s.open.Load() == nil {
		select {
		case <-s.idle:
		case <-ctx.Done():
			return false
		}
	}
	return true
}

// claim is what a member says of itself.
type claim struct {
	member, addr, adminAddr, tenure string
	epoch                           int64
	serving, held                   bool
	validUntil                      time.Duration
}

func (s *Store) observe(c claim) {
	s.mu.Lock()
	defer s.mu.Unlock()
	known := s.primary != nil && s.primary.Member == c.member
	switch {
	case c.serving && c.epoch >= s.epoch:
		s.epoch = c.epoch
		if !known || s.primary.tenure != c.tenure {
			s.replace(&Primary{Member: c.member, Addr: c.addr, AdminAddr: c.adminAddr, tenure: c.tenure, lost: make(chan struct{})})
		}
		s.primary.validUntil.Store(int64(c.validUntil))
		s.handingOver = c.held
		if c.held {
			s.open.Store(nil)
		} else {
			s.open.Store(s.primary)
		}
	case known && c.epoch >= s.epoch:
		s.open.Store(nil)
		s.primary.validUntil.Store(0)
	default:
		return
	}
	close(s.changed)
	s.changed = make(chan struct{})
}

func (s *Store) replace(next *Primary) {
	if old := s.primary; old != nil {
		old.replaced.Store(true)
		if !s.handingOver {
			close(old.lost)
		}
	}
	s.primary = next
}
