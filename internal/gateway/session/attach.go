package session

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/shardwright/shardwright/internal/gateway/cluster"
	"github.com/shardwright/shardwright/internal/gateway/wire"
)

// holding reports whether the session is in the middle of something that must end on the server where it began.
func (s *session) holding() bool { return s.tx.active() || s.longData > 0 }

func (s *session) leave() {
	if s.entered != nil {
		s.entered.Leave()
		s.entered = nil
	}
}

func (s *session) leaveIfDone() {
	if !s.holding() {
		s.leave()
	}
}

// wait returns the context of a statement that is held. It ends at the limit, or when the statement is killed.
func (s *session) wait() (ctx context.Context, done func(), err error) {
	limits := s.server.Limits
	if s.server.held.Add(1) > int64(limits.Held) {
		s.server.held.Add(-1)
		return nil, nil, errTooManyHeld
	}
	ctx, cancel := context.WithCancelCause(s.server.ctx)
	ctx, stop := context.WithTimeoutCause(ctx, limits.HoldTime, fmt.Errorf("waited for %v", limits.HoldTime))
	s.waiting.Store(&cancel)
	return ctx, func() {
		s.waiting.Store(nil)
		s.server.held.Add(-1)
		stop()
		cancel(nil)
	}, nil
}

// gaveUp turns the end of a wait into the statement's error.
func gaveUp(ctx context.Context, err error) error {
	if errors.Is(context.Cause(ctx), errInterrupted) {
		return errInterrupted
	}
	return unavailable(err)
}

// unreachable reports whether err says only that a server has gone, so that its successor can be tried.
func unreachable(err error) bool {
	if reply := refusal(err); reply != nil {
		return cluster.PassingCode(reply.Code)
	}
	_, final := errors.AsType[fatal](err)
	return err != nil && !final
}

// reach enters a store, and returns a link to its primary on which ready has succeeded.
// It waits through a change of primary. Nothing of the client's has been sent yet, so it can try again.
func (s *session) reach(store *cluster.Store, ready func(*link) error) (*link, error) {
	try := func(tenure *cluster.Tenure) (*link, error) {
		l, err := s.linkTo(tenure)
		if err == nil && ready != nil {
			err = ready(l)
		}
		if err != nil {
			store.Leave()
		}
		if l != nil && unreachable(err) {
			l.Abort()
		}
		return l, err
	}
	if tenure := store.TryEnter(s.server.Cluster.View()); tenure != nil {
		if l, err := try(tenure); !unreachable(err) {
			return l, err
		}
	}
	ctx, done, err := s.wait()
	if err != nil {
		return nil, err
	}
	defer done()
	for {
		tenure, err := store.Enter(ctx, s.server.Cluster.View())
		if err != nil {
			return nil, gaveUp(ctx, err)
		}
		l, err := try(tenure)
		if !unreachable(err) {
			return l, err
		}
		if !cluster.Sleep(ctx, cluster.RetryInterval) {
			return nil, gaveUp(ctx, fmt.Errorf("cannot reach the primary of %s: %w", store.Name, err))
		}
	}
}

// attach makes a link to store the current one, with the session's transaction on it and ready having succeeded.
func (s *session) attach(store *cluster.Store, ready func(*link) error) (*link, error) {
	if s.entered == store {
		if stays, err := s.stays(); err != nil {
			return nil, err
		} else if stays {
			return s.current, s.readyInPlace(ready)
		}
	}
	if s.tx.anchor != "" {
		return nil, stateLost(store.Name, "its transaction was rolled back")
	}
	s.leave()
	l, err := s.reach(store, func(l *link) error {
		if err := s.moveTransaction(l); err != nil || ready == nil {
			return err
		}
		return ready(l)
	})
	if err != nil {
		return nil, err
	}
	s.current, s.entered = l, store
	s.running.Store(l.Conn)
	return l, nil
}

func (s *session) readyInPlace(ready func(*link) error) error {
	if ready == nil {
		return nil
	}
	err := ready(s.current)
	if unreachable(err) {
		return stateLost(s.entered.Name, "its transaction was rolled back")
	}
	return err
}

// stays reports whether the current link, which the session has not left, can take another statement.
func (s *session) stays() (bool, error) {
	l := s.current
	if !l.Tenure.Serving() && !l.Tenure.Over() {
		// The lease may be renewed, or another server may take over.
		ctx, done, err := s.wait()
		if err != nil {
			return false, err
		}
		defer done()
		for !l.Tenure.Serving() && !l.Tenure.Over() {
			if !cluster.Sleep(ctx, cluster.RetryInterval) {
				return false, gaveUp(ctx, fmt.Errorf("%s has no serving primary: %w", s.entered.Name, context.Cause(ctx)))
			}
		}
	}
	if l.Tenure.Over() {
		return false, nil
	}
	return s.alive(l)
}

// aside runs do on store, outside the session's transaction and without making the link current.
func (s *session) aside(store *cluster.Store, ready, do func(*link) error) error {
	if store == s.entered {
		l, err := s.attach(store, ready)
		if err != nil {
			return err
		}
		return s.checked(l, do(l))
	}
	l, err := s.reach(store, ready)
	if err != nil {
		return err
	}
	defer store.Leave()
	before := s.running.Swap(l.Conn)
	defer s.running.Store(before)
	err = s.checked(l, do(l))
	// With autocommit off, even a look-up begins a transaction.
	if !l.Closed() && (l != s.tx.on || !s.tx.active()) && (l.Status&wire.InTransaction != 0 || err != nil) {
		if l == s.tx.on {
			s.tx.on = nil
		}
		if l.Exec("ROLLBACK") != nil {
			l.Abort()
		}
	}
	if l.usedAt = clock(); !slices.Contains(s.server.Cluster.View().Stores, store) {
		s.drop(l)
	}
	return err
}

// checked turns the failure of a link, after something was sent on it, into the end of the session.
func (s *session) checked(l *link, err error) error {
	if err == nil {
		return nil
	}
	if _, final := errors.AsType[fatal](err); final {
		return err
	}
	// A commit that was waiting for replicas when its server stopped may still have reached them.
	if reply := refusal(err); reply != nil && reply.Code != codeShuttingDown {
		return err
	}
	l.Abort()
	return outcomeUnknown(l.Tenure.Store.Name)
}

// useDatabase sets a link's default database, where "" is the neutral one unless it has none yet.
func (s *session) useDatabase(l *link, database string) error {
	if database == "" && l.database != "" {
		database = neutralDatabase
	}
	if database == l.database {
		return nil
	}
	_, err := s.initDatabase(l, database)
	return err
}

func (s *session) initDatabase(l *link, database string) (wire.OK, error) {
	encoded, ok := s.mode.Charset.Encode(database)
	if !ok {
		return wire.OK{}, unsupported("the session's character set cannot name database '" + database + "'")
	}
	reply, err := l.Command(wire.ComInitDB, encoded)
	if err == nil {
		l.database = database
	}
	return reply, err
}
