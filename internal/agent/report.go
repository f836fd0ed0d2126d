package agent

import (
	"context"
	"errors"
	"reflect"
	"time"

	"github.com/shardwright/shardwright/internal/agentapi"
)

// report is the last published state, less what changes with every transaction.
type report struct {
	revision int64
	last     agentapi.State
	// changed is closed on every update, whether or not the revision moved.
	changed chan struct{}
}

func newReport() report {
	// Starting from the clock keeps a restarted agent from repeating a revision.
	return report{revision: time.Now().UnixMicro(), changed: make(chan struct{})}
}

// state describes the member. The caller holds mu.
func (a *agent) state() agentapi.State {
	state := agentapi.State{
		Member:       a.Member,
		Revision:     a.report.revision,
		Epoch:        a.record.Epoch,
		Term:         a.record.Term,
		Peers:        a.members,
		Data:         a.record.Data,
		Serving:      a.serving(),
		PrimaryLost:  a.record.Term.Primary != a.Member && a.promise.lapsed(),
		Stopping:     a.stopping,
		Errant:       a.follower.errant,
		NeedsRebuild: a.follower.needsRebuild,
		Problem:      a.problem,
		FailedDonor:  a.failedDonor,
	}
	if a.sample != nil && time.Since(a.server.answeredAt) < agentapi.Lease {
		state.Server = new(a.sample.Server)
		state.Server.Following = a.sample.follows(state.Term)
	}
	if a.clone != nil {
		state.Data, state.Clone = agentapi.Cloning, new(a.clone.progress)
	}
	return state
}

// publish moves the revisions if there is news. The caller holds mu.
func (a *agent) publish() {
	state := a.state()
	state.Revision = 0
	if state.Server != nil {
		state.Server.Executed, state.Server.Received = "", ""
	}
	if !reflect.DeepEqual(state, a.report.last) {
		a.report.last = state
		a.report.revision++
	}
	a.gate.publish(state.Serving, a.record.Epoch)
	close(a.report.changed)
	a.report.changed = make(chan struct{})
}

func (a *agent) currentState() agentapi.State {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.state()
}

func (a *agent) watch(ctx context.Context, seen int64) (agentapi.State, error) {
	a.await(ctx, agentapi.WatchEvery, func() bool { return a.report.revision != seen })
	return a.currentState(), nil
}

// freshState reports on a look at mysqld that began after the call.
func (a *agent) freshState(ctx context.Context, _ struct{}) (agentapi.State, error) {
	s, err := a.runningServer()
	if err != nil {
		return a.stateWith(nil), nil
	}
	seen, err := s.look(ctx)
	return a.stateWith(seen), err
}

func (a *agent) stateWith(seen *sample) agentapi.State {
	state := a.currentState()
	state.Server = nil
	if seen != nil {
		state.Server = new(seen.Server)
		state.Server.Following = seen.follows(state.Term)
	}
	return state
}

var errNotRunning = errors.New("mysqld is not running")

func (a *agent) runningServer() (*server, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.server == nil || a.server.answeredAt.IsZero() || a.server.retired {
		return nil, errNotRunning
	}
	return a.server, nil
}

// follows reports whether the server replicates from a term's primary, and not from some other.
func (s *sample) follows(term agentapi.Term) bool {
	return s.Following && s.sourceUUID == term.ServerUUID
}
