package store

import (
	"context"
	"errors"
	"fmt"

	"github.com/shardwright/shardwright/internal/agentapi"
)

// Failover replaces the lost primary of the epoch that the caller saw. The new
// primary opens by itself once it has applied its relay log and holds the lease.
func (s Store) Failover(ctx context.Context, seen int64) (agentapi.Term, error) {
	record, members, err := s.open(ctx, claim(seen))
	if err != nil {
		return agentapi.Term{}, err
	}
	// Waiting for every replica would let one that is down delay the store. But
	// one that is left out may be ahead, and then has to be rebuilt.
	fenced := s.fence(ctx, members, agentapi.Fence{Epoch: record.Epoch}, func(fenced []Member) bool {
		silent := count(voters(fenced, record.Term), func(m Member) bool { return m.State == nil && m.IP != "" && m.Name != record.Term.Primary })
		_, err := Choose(record.Term, fenced, record.Epoch)
		return err == nil && silent == 0
	})
	term, err := Choose(record.Term, fenced, record.Epoch)
	if err != nil {
		return agentapi.Term{}, err
	}
	return term, s.install(ctx, term, members)
}

// ForceFailover promotes member, or the best that is left, without proof that it has every acknowledged write.
func (s Store) ForceFailover(ctx context.Context, seen int64, member string) (agentapi.Term, error) {
	record, members, err := s.Observe(ctx)
	if err != nil {
		return agentapi.Term{}, err
	}
	if _, err := CheckForced(record, members, member); err != nil {
		return agentapi.Term{}, err
	}
	if record, err = s.Ledger.Update(ctx, claim(seen)); err != nil {
		return agentapi.Term{}, err
	}
	term, err := bestRemaining(record.Term, s.fence(ctx, members, agentapi.Fence{Epoch: record.Epoch}, nil), member, record.Epoch)
	if err != nil {
		return agentapi.Term{}, err
	}
	return term, s.install(ctx, term, members)
}

// CheckForced returns the term that a forced promotion would begin, and refuses one that nobody can need.
func CheckForced(record Record, members []Member, member string) (agentapi.Term, error) {
	if record.Term.Epoch == 0 {
		return agentapi.Term{}, errors.New("it has never had a primary")
	}
	if primary := find(members, record.Term.Primary); primary.State != nil && primary.State.Serving {
		return agentapi.Term{}, fmt.Errorf("%s is serving: use a switchover", primary.Name)
	}
	return bestRemaining(record.Term, members, member, record.Epoch+1)
}

func (s Store) fence(ctx context.Context, members []Member, fence agentapi.Fence, enough func([]Member) bool) []Member {
	return gather(ctx, members, func(ctx context.Context, to agentapi.Peer) (agentapi.State, error) {
		return s.Agents.Fence(ctx, to, fence)
	}, enough)
}

// Reaffirm begins a new epoch with the same primary, after change has had its
// say on the term. That needs no fence, since the primary holds every acknowledged write.
func (s Store) Reaffirm(ctx context.Context, seen int64, change func(*agentapi.Term)) (agentapi.Term, error) {
	record, members, err := s.open(ctx, claim(seen))
	if err != nil {
		return agentapi.Term{}, err
	}
	term := record.Term
	term.Epoch = record.Epoch
	change(&term)
	return term, s.install(ctx, term, members)
}
