package agent

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/shardwright/shardwright/internal/agentapi"
	"github.com/shardwright/shardwright/internal/gtid"
)

const (
	handoverTimeout = 5 * time.Second
	// successorWait is how long a primary whose pod is ending serves on, waiting to be relieved.
	successorWait = 20 * time.Second
	// lingerFor lets gateways read their sessions' state from a former primary before it stops.
	lingerFor = time.Second
)

// handover is the primary's part of a switchover. If it fails, the member serves on as before.
func (a *agent) handover(ctx context.Context, in agentapi.Handover) (agentapi.State, error) {
	if err := a.roleLock.Acquire(ctx, 1); err != nil {
		return agentapi.State{}, fmt.Errorf("mysqld is busy with an earlier change: %w", err)
	}
	defer a.roleLock.Release(1)
	defer a.wake()
	a.mu.Lock()
	s, serving, r := a.server, a.serving(), a.record
	a.mu.Unlock()
	if err := r.fence(in.Epoch); err != nil {
		return agentapi.State{}, err
	}
	if !serving {
		return agentapi.State{}, errors.New("it is not the serving primary")
	}

	if err := recordEvents(ctx, s); err != nil {
		return agentapi.State{}, err
	}

	// Clients are waiting from here on, so this runs to its end even if the caller goes away.
	ctx, cancel := context.WithTimeout(s.running, handoverTimeout)
	defer cancel()
	defer a.update(func() { a.gate.held = false })
	acknowledged, busy := a.hold(ctx)
	if err := stopWrites(ctx, s, busy, in.EndBlockers); err != nil {
		return agentapi.State{}, err
	}
	if !acknowledged {
		// A gateway that has not heard could go on reading here.
		a.update(a.gate.close)
		if err := s.exec(ctx, "SET GLOBAL offline_mode = ON"); err != nil {
			return agentapi.State{}, err
		}
	}
	var err error
	a.update(func() {
		if err = a.amend(func(r *record) error { return r.fence(in.Epoch) }); err == nil {
			a.gate.close()
			a.endLease()
		}
	})
	if err != nil {
		// Clients are still held, and must not meet a read-only primary.
		if seen, lookErr := s.look(ctx); lookErr == nil && a.currentState().Serving {
			err = errors.Join(err, a.lead(ctx, s, seen, a.currentRecord()))
		}
		return agentapi.State{}, err
	}
	seen, err := a.observe(ctx, s)
	return a.stateWith(seen), err
}

func (a *agent) currentRecord() record {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.record
}

// stopWrites makes the server read-only, unless that would break a transaction and endBlockers is false.
func stopWrites(ctx context.Context, s *server, busy, endBlockers bool) error {
	if !busy && s.exec(ctx, makeReadOnly) == nil {
		return nil
	}
	blockers, err := s.blockers(ctx, 0)
	if err != nil {
		return err
	}
	if len(blockers) > 0 && !endBlockers {
		return errors.New(blockers[0].String())
	}
	for _, blocker := range blockers {
		slog.Warn("ending a transaction that blocks the handover", "blocker", blocker.String())
		_ = s.exec(ctx, fmt.Sprintf("KILL %d", blocker.Connection)) // it may have ended by itself
	}
	return s.exec(ctx, makeReadOnly)
}

func (a *agent) catchUp(ctx context.Context, in agentapi.CatchUp) (agentapi.State, error) {
	want, err := gtid.Parse(in.GTIDs)
	if err != nil {
		return agentapi.State{}, err
	}
	s, err := a.runningServer()
	if err != nil {
		return agentapi.State{}, err
	}
	// A timeout of 0 would mean for ever.
	if _, err := s.db.ExecContext(ctx, "DO WAIT_FOR_EXECUTED_GTID_SET(?, ?)", want.String(), max(in.Timeout.Seconds(), 0.001)); err != nil {
		return agentapi.State{}, fmt.Errorf("wait for transactions: %w", err)
	}
	seen, err := s.look(ctx)
	if err != nil {
		return agentapi.State{}, err
	}
	if left := want.Minus(seen.executed); !left.Empty() {
		return agentapi.State{}, fmt.Errorf("it is still %d transactions behind after %s", left.Count(), in.Timeout)
	}
	return a.stateWith(seen), nil
}

func (a *agent) blockers(ctx context.Context, age time.Duration) ([]agentapi.Blocker, error) {
	s, err := a.runningServer()
	if err != nil {
		return nil, err
	}
	return s.blockers(ctx, age)
}

// prepareToStop keeps a primary serving until another has taken over, if one can.
func (a *agent) prepareToStop(ctx context.Context) {
	a.update(func() { a.stopping = true })
	a.await(ctx, successorWait, func() bool {
		handingOver := a.gate.held || !a.record.assigned() && a.record.Term.Primary == a.Member && time.Since(a.gate.closedAt) < handoverTimeout
		return !handingOver && !a.canHandOver()
	})
	a.mu.Lock()
	serving, closedAt, served := a.serving(), a.gate.closedAt, a.gate.tenure != ""
	a.mu.Unlock()
	switch {
	case serving:
		// Statements then wait at the gateways, instead of failing on a closing server.
		a.hold(ctx)
	case served:
		sleep(ctx, time.Until(closedAt.Add(lingerFor)))
	}
}
