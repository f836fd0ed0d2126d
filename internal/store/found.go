package store

import (
	"context"
	"errors"
	"fmt"

	"github.com/shardwright/shardwright/internal/agentapi"
)

// Found gives a new store its first primary. Every member must answer and be
// empty, since one that is silent could be the one that holds data.
func (s Store) Found(ctx context.Context, seen int64) (agentapi.Term, error) {
	record, members, err := s.open(ctx, func(r *Record) error {
		if !r.Bootstrap || r.Term.Epoch > 0 {
			return errors.New("the store has held data, and is never founded again")
		}
		return claim(seen)(r)
	})
	if err != nil {
		return agentapi.Term{}, err
	}
	fenced := s.fence(ctx, members, agentapi.Fence{Epoch: record.Epoch, Founding: true}, nil)
	for _, m := range fenced {
		if !m.intact() || !m.empty() {
			return agentapi.Term{}, fmt.Errorf("%s is not up and empty", m.Name)
		}
	}
	term := agentapi.Term{
		Epoch: record.Epoch, Primary: fenced[0].Name, ServerUUID: fenced[0].State.Server.UUID,
		Voters: record.Members, Acks: record.Members / 2,
	}
	return term, s.install(ctx, term, members)
}

func (m Member) empty() bool {
	return m.up() && m.State.Term.Epoch == 0 && m.State.Server.Executed == ""
}

// epochGap is left between a lost record and its replacement, so that a member
// which returns later cannot bring a higher epoch from the time before.
const epochGap = 1000

// Adopt rebuilds a record that is behind the members, because the resource was
// made again over existing volumes. A term that ever served is known to a majority.
func (s Store) Adopt(ctx context.Context) error {
	_, members, err := s.Observe(ctx)
	if err != nil {
		return err
	}
	_, err = s.Ledger.Update(ctx, func(r *Record) error {
		epoch, term, err := remembered(members)
		if epoch > r.Epoch && err == nil {
			r.Epoch, r.Term = epoch+epochGap, term
		}
		return err
	})
	return err
}

// remembered returns the latest epoch and term that the members know of.
func remembered(members []Member) (epoch int64, term agentapi.Term, err error) {
	for _, m := range members {
		if m.State != nil {
			epoch = max(epoch, m.State.Epoch)
			if m.State.Term.Epoch > term.Epoch {
				term = m.State.Term
			}
		}
	}
	// If all answer, nobody is left who could know better.
	knowing := count(voters(members, term), func(m Member) bool { return m.State != nil && m.State.Data == agentapi.Intact })
	if knowing < term.Majority() && count(members, func(m Member) bool { return m.State != nil }) < max(len(members), int(term.Voters)) {
		err = errors.New("waiting for a majority of its members to say who was primary")
	}
	return epoch, term, err
}
