package store

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/shardwright/shardwright/internal/agentapi"
	"github.com/shardwright/shardwright/internal/gtid"
)

// witness is an intact member, with what it holds.
type witness struct {
	Member
	// holds is applied or received; errant is the part of it that is not the store's history.
	holds, errant, history gtid.Set
	unapplied              int64
}

func witnesses(term agentapi.Term, members []Member) ([]witness, error) {
	base, err := gtid.Parse(term.Base)
	if err != nil {
		return nil, err
	}
	var found []witness
	for _, m := range voters(members, term) {
		if !m.intact() {
			continue
		}
		executed, err := gtid.Parse(m.State.Server.Executed)
		if err != nil {
			return nil, err
		}
		holds, err := gtid.Parse(m.State.Server.Executed, m.State.Server.Received)
		if err != nil {
			return nil, err
		}
		errant := holds.Without(term.ServerUUID).Minus(base)
		found = append(found, witness{Member: m, holds: holds, errant: errant, history: holds.Minus(errant), unapplied: holds.Minus(executed).Count()})
	}
	return found, nil
}

// promote is the term that w leads, with the quorum of the one before.
func (w witness) promote(before agentapi.Term, epoch int64) agentapi.Term {
	return agentapi.Term{
		Epoch: epoch, Primary: w.Name, ServerUUID: w.State.Server.UUID, Base: w.holds.String(),
		Voters: before.Voters, Acks: before.Acks,
	}
}

// preference puts first the member that will stay, and can take writes soonest.
func preference(a, b witness) int {
	rank := func(w witness) int {
		if w.leaving() {
			return 1
		}
		return 0
	}
	return cmp.Or(cmp.Compare(rank(a), rank(b)), cmp.Compare(a.unapplied, b.unapplied))
}

// Choose returns the term that follows one whose primary is lost, or why none can.
//
// An acknowledged write is on a majority of the voters. So among a majority of
// intact, fenced replicas at least one has it, and a replica that holds all
// that they hold has every acknowledged write. They also leave the old primary
// too few replicas to commit with.
func Choose(term agentapi.Term, fenced []Member, epoch int64) (agentapi.Term, error) {
	replicas, err := witnesses(term, fenced)
	if err != nil {
		return agentapi.Term{}, err
	}
	replicas = slices.DeleteFunc(replicas, func(w witness) bool { return w.Name == term.Primary })
	if len(replicas) < term.Majority() {
		return agentapi.Term{}, missingWitnesses(term, fenced, len(replicas))
	}
	slices.SortStableFunc(replicas, preference)
	for _, w := range replicas {
		holdsAll := !slices.ContainsFunc(replicas, func(other witness) bool { return !w.holds.Contains(other.history) })
		if holdsAll && w.errant.Empty() && w.State.NeedsRebuild == "" {
			return w.promote(term, epoch), nil
		}
	}
	return agentapi.Term{}, fmt.Errorf("primary %s is lost, and the replicas that hold its last writes are errant or cannot apply them", term.Primary)
}

func missingWitnesses(term agentapi.Term, members []Member, have int) error {
	if term.Voters == 1 {
		return fmt.Errorf("its only member, %s, %s", term.Primary, absence(term, find(members, term.Primary)))
	}
	var causes []string
	for _, m := range voters(members, term) {
		if cause := absence(term, m); cause != "" {
			causes = append(causes, m.Name+" "+cause)
		}
	}
	return fmt.Errorf("primary %s is not serving, and %d of the %d replicas needed to prove that no acknowledged write is lost are there: %s",
		term.Primary, have, term.Majority(), strings.Join(causes, ", "))
}

func absence(term agentapi.Term, m Member) string {
	switch {
	case m.State != nil && m.State.Data != agentapi.Intact:
		return "has lost its data"
	case !m.up():
		return "is down"
	case m.Name == term.Primary:
		return "has no lease"
	}
	return ""
}

// bestRemaining is the choice of a forced promotion: the intact member with
// the most of the store's history, whether or not that is all of it.
func bestRemaining(term agentapi.Term, members []Member, name string, epoch int64) (agentapi.Term, error) {
	if answering := count(voters(members, term), func(m Member) bool { return m.State != nil }); answering < term.Majority() {
		return agentapi.Term{}, fmt.Errorf("%d of its %d pods answer, and %d must: delete the claims and pods of members that are gone for good, so that they come back blank",
			answering, term.Voters, term.Majority())
	}
	left, err := witnesses(term, members)
	if err != nil {
		return agentapi.Term{}, err
	}
	left = slices.DeleteFunc(left, func(w witness) bool { return name != "" && w.Name != name })
	if len(left) == 0 {
		return agentapi.Term{}, fmt.Errorf("%s is down or has lost its data", cmp.Or(name, "every member"))
	}
	best := slices.MaxFunc(left, func(a, b witness) int {
		return cmp.Or(cmp.Compare(a.history.Count(), b.history.Count()), preference(b, a))
	})
	return best.promote(term, epoch), nil
}
