// Package storetest models the members of a store in memory, for tests of what drives them.
package storetest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/shardwright/shardwright/internal/agentapi"
	"github.com/shardwright/shardwright/internal/gtid"
)

// Member is a modelled agent with its server.
type Member struct {
	Name, UUID string
	Down       bool
	Data       agentapi.Data
	Epoch      int64
	Term       agentapi.Term
	// Holds are GTIDs, in the order of the binlog.
	Holds []string
	// Stalled keeps a member from catching up, and Blocker a primary from handing over.
	Stalled bool
	Blocker *agentapi.Blocker
}

// Fleet implements store.Agents. Tests change members through With.
type Fleet struct {
	mu      sync.Mutex
	members map[string]*Member
	uuids   int
}

// With runs change on a member, which starts blank if it is new.
func (f *Fleet) With(name string, change func(*Member)) {
	f.mu.Lock()
	defer f.mu.Unlock()
	change(f.member(name))
}

// Get returns a copy of a member.
func (f *Fleet) Get(name string) (m Member) {
	f.With(name, func(found *Member) { m = *found })
	return m
}

// Wipe gives a member a new volume.
func (f *Fleet) Wipe(name string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	delete(f.members, name)
}

func (f *Fleet) member(name string) *Member {
	if f.members == nil {
		f.members = map[string]*Member{}
	}
	if f.members[name] == nil {
		f.members[name] = &Member{Name: name, UUID: f.newUUID(), Data: agentapi.Blank}
	}
	return f.members[name]
}

func (f *Fleet) newUUID() string {
	f.uuids++
	return fmt.Sprintf("00000000-0000-0000-0000-%012d", f.uuids)
}

// Write adds a transaction of the member's own to what it holds, and returns its GTID.
func (m *Member) Write() string {
	own := 0
	for _, id := range m.Holds {
		if strings.HasPrefix(id, m.UUID) {
			own++
		}
	}
	id := fmt.Sprintf("%s:%d", m.UUID, own+1)
	m.Holds = append(slices.Clip(m.Holds), id)
	return id
}

func (m *Member) assigned() bool { return !m.Down && m.Term.Epoch > 0 && m.Term.Epoch == m.Epoch }

func (m *Member) leads() bool {
	return m.assigned() && m.Term.Primary == m.Name && m.Term.ServerUUID == m.UUID
}

func (f *Fleet) errant(m *Member) bool {
	primary := f.member(m.Term.Primary)
	return m.assigned() && primary.leads() && primary.UUID == m.Term.ServerUUID &&
		slices.ContainsFunc(m.Holds, func(id string) bool { return !slices.Contains(primary.Holds, id) })
}

func (f *Fleet) follows(m *Member) bool {
	primary := f.member(m.Term.Primary)
	return m.assigned() && m != primary && m.Data == agentapi.Intact && primary.leads() && primary.UUID == m.Term.ServerUUID && !f.errant(m)
}

// Commit writes on a member that takes itself for the primary, and sends the
// write to those of receivers that follow it. It reports whether enough of them acknowledged.
func (f *Fleet) Commit(name string, receivers []string) (id string, acknowledged bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	primary := f.member(name)
	if !primary.leads() {
		return "", false
	}
	id, acks := primary.Write(), int32(0)
	for _, receiver := range receivers {
		if m := f.member(receiver); m.Term.Primary == name && f.follows(m) {
			m.Holds = primary.Holds
			// By its own term, which may be an older one.
			if ordinal := int32(receiver[len(receiver)-1] - '0'); ordinal < m.Term.Voters {
				acks++
			}
		}
	}
	return id, acks >= primary.Term.Acks
}

func (f *Fleet) call(to agentapi.Peer, act func(*Member) error) (agentapi.State, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	m := f.member(to.Name)
	if m.Down {
		return agentapi.State{}, errors.New(to.Name + " is down")
	}
	if err := act(m); err != nil {
		return agentapi.State{}, fmt.Errorf("%s: %w", to.Name, err)
	}
	holds, err := gtid.Parse(m.Holds...)
	state := agentapi.State{
		Member: m.Name, Epoch: m.Epoch, Term: m.Term, Data: m.Data, Serving: m.leads(),
		PrimaryLost: m.Term.Epoch > 0 && m.Term.Primary != m.Name && !f.member(m.Term.Primary).leads(),
		Server:      &agentapi.Server{UUID: m.UUID, Version: "8.4.2", Executed: holds.String(), Following: f.follows(m)},
	}
	if state.Serving {
		state.Server.Acks = m.Term.Acks
	}
	if f.errant(m) {
		state.NeedsRebuild = "it is errant"
	}
	return state, err
}

func (m *Member) fence(epoch int64) error {
	if epoch < m.Epoch || epoch <= m.Term.Epoch {
		return errors.New("the epoch is stale")
	}
	m.Epoch = epoch
	return nil
}

// State implements store.Agents.
func (f *Fleet) State(_ context.Context, to agentapi.Peer) (agentapi.State, error) {
	return f.call(to, func(*Member) error { return nil })
}

// Fence implements store.Agents.
func (f *Fleet) Fence(_ context.Context, to agentapi.Peer, in agentapi.Fence) (agentapi.State, error) {
	return f.call(to, func(m *Member) error {
		if in.Founding && m.Term.Epoch == 0 {
			m.Data = agentapi.Intact
		}
		return m.fence(in.Epoch)
	})
}

// Assign implements store.Agents.
func (f *Fleet) Assign(_ context.Context, to agentapi.Peer, in agentapi.Assignment) error {
	_, err := f.call(to, func(m *Member) error {
		if in.Term.Epoch < m.Epoch {
			return errors.New("the epoch is stale")
		}
		m.Epoch, m.Term = in.Term.Epoch, in.Term
		return nil
	})
	return err
}

// Handover implements store.Agents.
func (f *Fleet) Handover(_ context.Context, to agentapi.Peer, in agentapi.Handover) (agentapi.State, error) {
	return f.call(to, func(m *Member) error {
		switch {
		case !m.leads():
			return errors.New("it is not the serving primary")
		case m.Blocker != nil && !in.EndBlockers:
			return errors.New(m.Blocker.String())
		}
		return m.fence(in.Epoch)
	})
}

// CatchUp implements store.Agents.
func (f *Fleet) CatchUp(_ context.Context, to agentapi.Peer, in agentapi.CatchUp) (agentapi.State, error) {
	return f.call(to, func(m *Member) error {
		if f.follows(m) && !m.Stalled {
			m.Holds = f.member(m.Term.Primary).Holds
		}
		holds, holdsErr := gtid.Parse(m.Holds...)
		want, err := gtid.Parse(in.GTIDs)
		if !holds.Contains(want) {
			err = errors.New("it is still behind")
		}
		return errors.Join(holdsErr, err)
	})
}

// Blockers implements store.Agents.
func (f *Fleet) Blockers(_ context.Context, to agentapi.Peer, age time.Duration) (found []agentapi.Blocker, err error) {
	_, err = f.call(to, func(m *Member) error {
		if m.Blocker != nil && m.Blocker.Seconds >= int64(age.Seconds()) {
			found = append(found, *m.Blocker)
		}
		return nil
	})
	return found, err
}

// Rebuild implements store.Agents. The clone and the catching up take no time.
func (f *Fleet) Rebuild(_ context.Context, to agentapi.Peer, in agentapi.Rebuild) error {
	_, err := f.call(to, func(m *Member) error {
		if !m.assigned() || in.Epoch != m.Epoch || in.ServerUUID != m.UUID {
			return errors.New("the rebuild is stale")
		}
		m.UUID, m.Data, m.Holds = f.newUUID(), agentapi.Intact, f.member(m.Term.Primary).Holds
		return nil
	})
	return err
}
