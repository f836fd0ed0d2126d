package store

import (
	"context"
	"fmt"
	"slices"

	"github.com/shardwright/shardwright/internal/agentapi"
)

// needsRebuild says why a member must be cloned, or nothing.
func (m Member) needsRebuild() string {
	switch {
	case !m.up():
		return ""
	case m.State.Data == agentapi.Blank:
		return "it has no data"
	}
	return m.State.NeedsRebuild
}

// StartRebuild has a member cloned if it needs that. It returns the member as it
// found it, and the donor if a clone began. A donor whose clone failed is tried last.
func (s Store) StartRebuild(ctx context.Context, name string, mibPerSecond int64) (target Member, donor string, err error) {
	record, members, err := s.Observe(ctx)
	if err != nil {
		return Member{}, "", err
	}
	if target = find(members, name); target.needsRebuild() == "" {
		return target, "", nil
	}
	donors, err := donors(record, members, target)
	if err == nil && target.State.Data != agentapi.Blank && !redundant(record.Term, members, target) {
		err = s.proveDispensable(ctx, record, members, name)
	}
	if err != nil {
		return target, "", err
	}
	failed := slices.IndexFunc(donors, func(m Member) bool { return m.Name == target.State.FailedDonor })
	from := donors[(failed+1)%len(donors)]
	call, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	return target, from.Name, s.Agents.Rebuild(call, target.Peer, agentapi.Rebuild{
		Epoch: record.Epoch, ServerUUID: target.State.Server.UUID, Donor: from.Peer, MiBPerSecond: mibPerSecond,
	})
}

// redundant reports whether target has stopped receiving, and a majority of the others hold all the history that it
// does. Unlike the barrier, this needs no serving primary, which there cannot be while most replicas need a rebuild.
func redundant(term agentapi.Term, members []Member, target Member) bool {
	all, err := witnesses(term, members)
	i := slices.IndexFunc(all, func(w witness) bool { return w.Name == target.Name })
	if err != nil || i < 0 || target.State.Server.Following {
		return false
	}
	history := all[i].history
	return len(slices.DeleteFunc(all, func(w witness) bool { return w.Name == target.Name || !w.holds.Contains(history) })) >= term.Majority()
}

// donors lists the members that target can be cloned from: replicas first, to spare the primary.
func donors(record Record, members []Member, target Member) ([]Member, error) {
	if err := record.settled(); err != nil {
		return nil, err
	}
	primary := find(members, record.Term.Primary)
	if !primary.canLead(record.Term) {
		return nil, fmt.Errorf("primary %s is not there to catch up with", primary.Name)
	}
	replicas := slices.DeleteFunc(slices.Clone(members), func(m Member) bool {
		return m.Name == primary.Name || m.Name == target.Name || !m.healthyIn(record.Term) || m.leaving()
	})
	return append(replicas, primary), nil
}

// ProveReplaceable returns nil if the named member is still down, and a majority of voters hold every acknowledged write without it.
func (s Store) ProveReplaceable(ctx context.Context, name string) error {
	record, members, err := s.Observe(ctx)
	if err != nil {
		return err
	}
	if find(members, name).up() {
		return fmt.Errorf("%s is up again", name)
	}
	return s.proveDispensable(ctx, record, members, name)
}

func (s Store) proveDispensable(ctx context.Context, record Record, members []Member, name string) error {
	others := slices.DeleteFunc(slices.Clone(voters(members, record.Term)), func(m Member) bool { return m.Name == name })
	if name == record.Term.Primary {
		return fmt.Errorf("%s is the primary", name)
	}
	if err := s.barrier(ctx, record, members, others, record.Term.Majority()); err != nil {
		return fmt.Errorf("the data of %s is kept until a majority holds every acknowledged write: %w", name, err)
	}
	return nil
}

// barrier returns nil once need of group have applied all that the primary had committed when members were observed.
func (s Store) barrier(ctx context.Context, record Record, members, group []Member, need int) error {
	if err := CheckInForce(record, members); err != nil {
		return err
	}
	primary := find(members, record.Term.Primary)
	behind := fmt.Errorf("only %d members can hold it", len(group))
	for _, m := range group {
		if !m.healthyIn(record.Term) {
			behind = fmt.Errorf("%s is not healthy", m.Name)
		} else if _, err := s.catchUp(ctx, m, primary.State.Server.Executed, warmUpTimeout); err != nil {
			behind = err
		} else {
			need--
		}
	}
	if need > 0 {
		return behind
	}
	return nil
}

// CheckWhole returns nil if every voter is healthy and has caught up, so that one of them can be spared.
func (s Store) CheckWhole(ctx context.Context, record Record, members []Member) error {
	return s.barrier(ctx, record, members, voters(members, record.Term), int(record.Term.Voters))
}
