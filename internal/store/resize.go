package store

import (
	"context"
	"fmt"

	"github.com/shardwright/shardwright/internal/agentapi"
)

// Resize is the next step towards a number of members. At most one field is set.
type Resize struct {
	// Pods is the number of pods to run.
	Pods int32
	// Quorum is the next term's voters and acknowledgements.
	Quorum *Quorum
}

// Quorum says whose acknowledgements count, and how many a commit needs.
type Quorum struct{ Voters, Acks int32 }

// NextResize changes the voters one at a time, so that any majority before a
// step shares a member with any majority after it. A new member runs, and is
// cloned, before it votes. One that leaves may go on acknowledging until its
// pod is gone, so commits wait for as many as before until then.
func NextResize(record Record, want int32) Resize {
	voters, acks, pods := record.Term.Voters, record.Term.Acks, record.Members
	switch needed := max(voters, want); {
	case pods > needed || pods < voters:
		return Resize{Pods: needed}
	case acks != voters/2 && pods == voters:
		return Resize{Quorum: &Quorum{voters, voters / 2}}
	case pods < needed:
		return Resize{Pods: needed}
	case voters < want:
		return Resize{Quorum: &Quorum{voters + 1, (voters + 1) / 2}}
	case voters > want:
		return Resize{Quorum: &Quorum{voters - 1, min(acks, voters-2)}}
	}
	return Resize{}
}

// SetQuorum takes one step of NextResize, once the members that will count hold every acknowledged write.
func (s Store) SetQuorum(ctx context.Context, record Record, members []Member, next Quorum, want int32) error {
	// Growing waits for all the new members, so that the store does not rest at two voters, of which neither may fail.
	staying := members[:min(len(members), int(want))]
	if find(staying, record.Term.Primary).IP == "" && next.Voters < record.Term.Voters {
		in := Switch{Epoch: record.Epoch}
		for _, m := range staying {
			in.To = append(in.To, m.Name)
		}
		_, err := s.Switchover(ctx, in)
		return err
	}
	// A member that is about to leave need not be healthy, but every other must.
	if err := s.barrier(ctx, record, members, staying, len(staying)); err != nil {
		return err
	}
	if err := s.barrier(ctx, record, members, members[:next.Voters], int(next.Voters)/2+1); err != nil {
		return err
	}
	_, err := s.Reaffirm(ctx, record.Epoch, func(term *agentapi.Term) { term.Voters, term.Acks = next.Voters, next.Acks })
	return err
}

// CheckInForce returns nil once the primary works by the recorded term, and so no longer needs the members beyond its voters.
func CheckInForce(record Record, members []Member) error {
	primary := find(members, record.Term.Primary)
	if record.settled() != nil || !primary.healthyIn(record.Term) || primary.State.Server.Acks != record.Term.Acks {
		return fmt.Errorf("primary %s is not serving in epoch %d", primary.Name, record.Epoch)
	}
	return nil
}
