package agent

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/shardwright/shardwright/internal/agentapi"
)

const (
	checkEvery = 500 * time.Millisecond
	// After a change the role is checked often for a moment, since clients are waiting.
	hurryEvery = 10 * time.Millisecond
	hurryFor   = 2 * time.Second
	// statementTimeout bounds one pass over the role.
	statementTimeout = 30 * time.Second
	// vacateTimeout is how long a deposed primary has to stop writing before it is killed.
	vacateTimeout = 500 * time.Millisecond
)

// keepRole brings mysqld to the recorded role, again and again, so that a manual change is undone too.
func (a *agent) keepRole(ctx context.Context) {
	for wokenAt := time.Now(); ctx.Err() == nil; {
		err := a.converge(ctx)
		every := checkEvery
		a.update(func() {
			if !errors.Is(err, errNotRunning) {
				a.noteProblem(err)
			}
			if a.sample != nil && a.record.assigned() && !a.state().Healthy() && time.Since(wokenAt) < hurryFor {
				every = hurryEvery + time.Since(wokenAt)/10
			}
		})
		select {
		case <-a.wakeUp:
			wokenAt = time.Now()
		case <-time.After(every):
		case <-ctx.Done():
		}
	}
}

func (a *agent) noteProblem(err error) {
	problem := ""
	if err != nil {
		problem = err.Error()
	}
	if problem != "" && problem != a.problem {
		slog.Warn("not in the assigned role", "cause", problem)
	}
	a.problem = problem
}

func (a *agent) converge(ctx context.Context) error {
	if err := a.roleLock.Acquire(ctx, 1); err != nil {
		return err
	}
	defer a.roleLock.Release(1)
	s, err := a.runningServer()
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, statementTimeout)
	defer cancel()
	seen, err := a.observe(ctx, s)
	if err != nil {
		return err
	}
	a.mu.Lock()
	r, cloning := a.record, a.clone != nil
	a.mu.Unlock()

	switch {
	case cloning:
		return a.driveClone(ctx, s)
	case r.leads(a.Member):
		err = a.lead(ctx, s, seen, r)
	default:
		err = a.follow(ctx, s, seen, r)
	}
	return errors.Join(err, a.reloadCertificate(ctx, s))
}

// observe looks at the server and publishes what it saw.
func (a *agent) observe(ctx context.Context, s *server) (*sample, error) {
	seen, err := s.look(ctx)
	if err != nil {
		return nil, err
	}
	a.update(func() {
		if a.server == s && !s.retired {
			a.sample = seen
		}
	})
	return seen, nil
}

func (a *agent) reloadCertificate(ctx context.Context, s *server) error {
	serial := a.identity.Certificate().Leaf.SerialNumber.String()
	if serial == s.certificate {
		return nil
	}
	if err := s.exec(ctx, "ALTER INSTANCE RELOAD TLS"); err != nil {
		return err
	}
	s.certificate = serial
	return nil
}

// assign stores a role. keepRole takes it up.
func (a *agent) assign(_ context.Context, in agentapi.Assignment) (struct{}, error) {
	defer a.wake()
	return struct{}{}, a.commit(func(r *record) error {
		if err := r.admit(in.Term.Epoch); err != nil {
			return err
		}
		if r.Term != in.Term {
			slog.Info("assigned", "epoch", in.Term.Epoch, "primary", in.Term.Primary, "voters", in.Term.Voters)
			a.follower.receivingAt = time.Now()
			a.promise.expect()
		}
		if r.Term.Primary != in.Term.Primary {
			a.follower = follower{receivingAt: time.Now()}
		}
		r.Term, a.members = in.Term, in.Peers
		for _, peer := range in.Peers {
			if peer.Name == in.Term.Primary && peer.IP != "" {
				a.follower.primaryIP = peer.IP
			}
		}
		return nil
	})
}

// fence answers with a server only once that can neither commit nor acknowledge.
// What it holds then is all that it will hold until its next assignment.
func (a *agent) fence(ctx context.Context, in agentapi.Fence) (agentapi.State, error) {
	var wasOpen bool
	err := a.commit(func(r *record) error {
		if err := r.fence(in.Epoch); err != nil {
			return err
		}
		if in.Founding && r.Term.Epoch == 0 && r.Data == agentapi.Blank && a.sample != nil {
			r.Data = agentapi.Intact
			a.promise.release()
		}
		wasOpen = a.lease != nil
		return nil
	})
	if err != nil {
		return agentapi.State{}, err
	}
	s, err := a.runningServer()
	if err != nil {
		// It boots read-only, with replication stopped.
		return a.stateWith(nil), nil
	}
	if wasOpen {
		// Before the lock, which a pass that waits on a hung server may hold.
		a.vacate(s)
	}
	if err := a.roleLock.Acquire(ctx, 1); err != nil {
		return agentapi.State{}, fmt.Errorf("mysqld is busy with an earlier change: %w", err)
	}
	defer a.roleLock.Release(1)
	seen, err := s.look(ctx)
	if err == nil {
		err = a.standStill(ctx, s, seen)
	}
	if err == nil {
		seen, err = a.observe(ctx, s)
	}
	return a.stateWith(seen), err
}

// standStill stops the server from writing and from receiving.
func (a *agent) standStill(ctx context.Context, s *server, seen *sample) error {
	if err := a.stopWriting(ctx, s, seen); err != nil {
		return err
	}
	if seen.receiverOn {
		return s.exec(ctx, "STOP REPLICA IO_THREAD")
	}
	return nil
}

func (a *agent) stopWriting(ctx context.Context, s *server, seen *sample) error {
	a.mu.Lock()
	wasPrimary := a.lease != nil
	a.mu.Unlock()
	switch {
	case wasPrimary || seen.waitsForAcks && !seen.readOnly:
		a.vacate(s)
	case !seen.readOnly:
		return s.exec(ctx, makeReadOnly)
	}
	return nil
}

// vacate ends a primary's service at once. A commit that waits for its
// acknowledgement blocks read-only mode, and turning semi-sync off would tell
// its client OK, so such a server is killed.
func (a *agent) vacate(s *server) {
	a.update(a.gate.close)
	ctx, cancel := context.WithTimeout(s.running, vacateTimeout)
	defer cancel()
	if err := s.exec(ctx, "SET GLOBAL offline_mode = ON", makeReadOnly); err != nil {
		s.kill("it is no longer the primary, and could not be made read-only")
		<-s.running.Done()
	}
	a.update(a.endLease)
}
