// Package store decides who is a store's primary, and carries that out through
// its agents. docs/safety.md has the argument that these procedures rest on.
package store

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/shardwright/shardwright/internal/agentapi"
)

// callTimeout bounds a call to an agent that should answer at once.
const callTimeout = 2 * time.Second

// ErrOvertaken means that another promoter has claimed a later epoch, and the store is in its hands.
var ErrOvertaken = errors.New("another promotion has claimed the store")

// Record is the one truth about who may be primary.
type Record struct {
	// Epoch is the highest claimed. Term.Epoch is 0 before the store is founded.
	Epoch int64
	Term  agentapi.Term
	// Members is the number of pods, and Bootstrap whether blank ones may found the store.
	Members   int32
	Bootstrap bool
}

// Ledger keeps a store's Record.
type Ledger interface {
	// Update applies change to the latest record, atomically. It writes nothing if change does not.
	Update(ctx context.Context, change func(*Record) error) (Record, error)
	// Peers lists the first count members, by ordinal.
	Peers(ctx context.Context, count int32) ([]agentapi.Peer, error)
}

// Agents is the part of agentapi.Client that these procedures use.
type Agents interface {
	State(ctx context.Context, to agentapi.Peer) (agentapi.State, error)
	Fence(ctx context.Context, to agentapi.Peer, fence agentapi.Fence) (agentapi.State, error)
	Assign(ctx context.Context, to agentapi.Peer, assignment agentapi.Assignment) error
	Handover(ctx context.Context, to agentapi.Peer, handover agentapi.Handover) (agentapi.State, error)
	CatchUp(ctx context.Context, to agentapi.Peer, catchUp agentapi.CatchUp) (agentapi.State, error)
	Blockers(ctx context.Context, to agentapi.Peer, age time.Duration) ([]agentapi.Blocker, error)
	Rebuild(ctx context.Context, to agentapi.Peer, rebuild agentapi.Rebuild) error
}

// Store is a handle on one store.
type Store struct {
	Ledger Ledger
	Agents Agents
}

// Member is what is known of one member. A slice of them is ordered by ordinal.
type Member struct {
	agentapi.Peer
	// State is nil if the agent did not answer.
	State *agentapi.State
	// Leaving is true if its pod is being deleted, and Cordoned if its host is about to be drained.
	Leaving, Cordoned bool
}

func (m Member) up() bool { return m.State != nil && m.State.Server != nil }

func (m Member) intact() bool { return m.up() && m.State.Data == agentapi.Intact }

func (m Member) leaving() bool { return m.Leaving || m.State != nil && m.State.Stopping }

// healthyIn reports whether the member does its job in term.
func (m Member) healthyIn(term agentapi.Term) bool {
	return m.up() && m.State.Healthy() && m.State.Term == term
}

// canLead reports whether the member is the term's primary, still on the same data.
func (m Member) canLead(term agentapi.Term) bool {
	return m.intact() && m.Name == term.Primary && m.State.Server.UUID == term.ServerUUID
}

func voters(members []Member, term agentapi.Term) []Member {
	return members[:min(len(members), int(term.Voters))]
}

func find(members []Member, name string) Member {
	for _, m := range members {
		if m.Name == name {
			return m
		}
	}
	return Member{Peer: agentapi.Peer{Name: name}}
}

func peersOf(members []Member) []agentapi.Peer {
	peers := make([]agentapi.Peer, len(members))
	for i, m := range members {
		peers[i] = m.Peer
	}
	return peers
}

// Observe reads the record, and then asks every member afresh.
func (s Store) Observe(ctx context.Context) (Record, []Member, error) {
	record, members, err := s.open(ctx, func(*Record) error { return nil })
	if err != nil {
		return Record{}, nil, err
	}
	return record, gather(ctx, members, s.Agents.State, nil), nil
}

// open updates the record and lists the members.
func (s Store) open(ctx context.Context, change func(*Record) error) (Record, []Member, error) {
	record, err := s.Ledger.Update(ctx, change)
	if err != nil {
		return Record{}, nil, err
	}
	peers, err := s.Ledger.Peers(ctx, max(record.Members, record.Term.Voters))
	members := make([]Member, len(peers))
	for i, peer := range peers {
		members[i].Peer = peer
	}
	return record, members, err
}

// claim takes the epoch after seen, which makes the caller the only promoter.
func claim(seen int64) func(*Record) error {
	return func(r *Record) error {
		if r.Epoch != seen {
			return ErrOvertaken
		}
		r.Epoch++
		return nil
	}
}

// install records a term in the epoch that the caller claimed, and tells the members.
func (s Store) install(ctx context.Context, term agentapi.Term, members []Member) error {
	_, err := s.Ledger.Update(ctx, func(r *Record) error {
		if r.Epoch != term.Epoch || r.Term.Epoch >= term.Epoch {
			return ErrOvertaken
		}
		r.Term = term
		return nil
	})
	if err != nil {
		return err
	}
	// The term stands once it is recorded. The monitor tells those whom this does not reach.
	assignment := agentapi.Assignment{Term: term, Peers: peersOf(members)}
	gather(ctx, members, func(ctx context.Context, to agentapi.Peer) (agentapi.State, error) {
		return agentapi.State{}, s.Agents.Assign(ctx, to, assignment)
	}, nil)
	return nil
}

// gather calls all members at once. It returns when all have answered or
// failed, or as soon as enough, if given, is true. Calls run on after that.
func gather(ctx context.Context, members []Member, call func(context.Context, agentapi.Peer) (agentapi.State, error), enough func([]Member) bool) []Member {
	type answer struct {
		ordinal int
		state   *agentapi.State
	}
	answers := make(chan answer, len(members))
	calls, cancel := context.WithTimeout(context.WithoutCancel(ctx), callTimeout)
	var pending sync.WaitGroup
	result := make([]Member, len(members))
	for i, m := range members {
		result[i] = Member{Peer: m.Peer}
		pending.Go(func() {
			if state, err := call(calls, m.Peer); err == nil {
				answers <- answer{i, &state}
			} else {
				answers <- answer{i, nil}
			}
		})
	}
	go func() { pending.Wait(); cancel() }()
	for range members {
		got := <-answers
		result[got.ordinal].State = got.state
		if enough != nil && enough(result) {
			break
		}
	}
	return result
}

func count(members []Member, match func(Member) bool) (n int) {
	for _, m := range members {
		if match(m) {
			n++
		}
	}
	return n
}

// settled refuses a store that has no term, or is between two.
func (r Record) settled() error {
	switch {
	case r.Term.Epoch == 0:
		return errors.New("it has no primary yet")
	case r.Epoch != r.Term.Epoch:
		return fmt.Errorf("a promotion is under way in epoch %d", r.Epoch)
	}
	return nil
}
