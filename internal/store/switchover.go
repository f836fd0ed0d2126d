package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/shardwright/shardwright/internal/agentapi"
)

const (
	// warmUpTimeout is for the candidate to come close before clients are held, and catchUpTimeout for the rest.
	warmUpTimeout  = 2 * time.Second
	catchUpTimeout = time.Second
	// longWrite is the age from which a transaction is not expected to end during the drain.
	longWrite       = 2 * time.Second
	handoverTimeout = 6 * time.Second
)

// Switch asks for a switchover.
type Switch struct {
	// Epoch is the epoch in which it was decided.
	Epoch int64
	// To lists the members that may take over. If it is empty, any may.
	To []string
	// EndBlockers ends long transactions, for a primary that is going away in any case.
	EndBlockers bool
}

// Switchover hands a healthy primary's role to a replica while the gateways
// hold their clients. If it cannot finish, the old primary serves on.
func (s Store) Switchover(ctx context.Context, in Switch) (agentapi.Term, error) {
	record, members, err := s.Observe(ctx)
	if err != nil {
		return agentapi.Term{}, err
	}
	if record.Epoch != in.Epoch {
		return agentapi.Term{}, ErrOvertaken
	}
	primary := find(members, record.Term.Primary)
	candidate, err := Successor(record, members, in.To)
	if err != nil {
		return agentapi.Term{}, err
	}
	if err := s.preflight(ctx, primary, candidate, in.EndBlockers); err != nil {
		return agentapi.Term{}, fmt.Errorf("refused before holding any client: %w", err)
	}

	claimed, err := s.Ledger.Update(ctx, claim(in.Epoch))
	if err != nil {
		return agentapi.Term{}, err
	}
	// From the claim on, a cancel must not leave the store without a primary.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*handoverTimeout)
	defer cancel()
	term, err := s.handOver(ctx, claimed, primary, candidate, in.EndBlockers)
	if err == nil {
		return term, s.install(ctx, term, members)
	}
	term = record.Term
	term.Epoch = claimed.Epoch
	if lost := s.install(ctx, term, members); lost != nil {
		return agentapi.Term{}, errors.Join(err, lost)
	}
	return agentapi.Term{}, fmt.Errorf("aborted, and %s is still the primary: %w", primary.Name, err)
}

// Successor picks the replica to switch over to, from those named in to, or from all.
func Successor(record Record, members []Member, to []string) (Member, error) {
	term := record.Term
	if err := record.settled(); err != nil {
		return Member{}, err
	}
	if !find(members, term.Primary).healthyIn(term) {
		return Member{}, fmt.Errorf("primary %s is not serving", term.Primary)
	}
	if term.Voters == 1 {
		return Member{}, errors.New("it has only one member")
	}
	if slices.Equal(to, []string{term.Primary}) {
		return Member{}, fmt.Errorf("%s is the primary already", term.Primary)
	}
	replicas, err := witnesses(term, members)
	if err != nil {
		return Member{}, err
	}
	replicas = slices.DeleteFunc(replicas, func(w witness) bool {
		return w.Name == term.Primary || !w.healthyIn(term) || !w.errant.Empty() || w.leaving() || len(to) > 0 && !slices.Contains(to, w.Name)
	})
	if len(replicas) == 0 && len(to) > 0 {
		return Member{}, fmt.Errorf("no healthy replica is among %q", to)
	}
	if len(replicas) == 0 {
		return Member{}, errors.New("no healthy replica can take over")
	}
	return slices.MinFunc(replicas, func(a, b witness) int {
		return cmp.Or(cmp.Compare(a.State.Server.LagSeconds, b.State.Server.LagSeconds), preference(a, b))
	}).Member, nil
}

func (s Store) preflight(ctx context.Context, primary, candidate Member, endBlockers bool) error {
	if !endBlockers {
		call, cancel := context.WithTimeout(ctx, callTimeout)
		defer cancel()
		blockers, err := s.Agents.Blockers(call, primary.Peer, longWrite)
		if err != nil {
			return err
		}
		if len(blockers) > 0 {
			return errors.New(blockers[0].String())
		}
	}
	_, err := s.catchUp(ctx, candidate, primary.State.Server.Executed, warmUpTimeout)
	return err
}

// handOver is the part during which clients wait.
func (s Store) handOver(ctx context.Context, record Record, primary, candidate Member, endBlockers bool) (agentapi.Term, error) {
	call, cancel := context.WithTimeout(ctx, handoverTimeout)
	defer cancel()
	final, err := s.Agents.Handover(call, primary.Peer, agentapi.Handover{Epoch: record.Epoch, EndBlockers: endBlockers})
	if err != nil {
		return agentapi.Term{}, err
	}
	caughtUp, err := s.catchUp(ctx, candidate, final.Server.Executed, catchUpTimeout)
	if err != nil {
		return agentapi.Term{}, err
	}
	term := record.Term
	term.Epoch, term.Primary, term.ServerUUID, term.Base = record.Epoch, candidate.Name, caughtUp.Server.UUID, final.Server.Executed
	return term, nil
}

func (s Store) catchUp(ctx context.Context, m Member, gtids string, timeout time.Duration) (agentapi.State, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout+time.Second)
	defer cancel()
	return s.Agents.CatchUp(ctx, m.Peer, agentapi.CatchUp{GTIDs: gtids, Timeout: timeout})
}
