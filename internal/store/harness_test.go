package store_test

import (
	"context"
	"fmt"
	"sync"

	"github.com/stretchr/testify/require"

	"github.com/shardwright/shardwright/internal/agentapi"
	"github.com/shardwright/shardwright/internal/store"
	"github.com/shardwright/shardwright/internal/store/storetest"
)

// world is a store with its record in memory.
type world struct {
	store.Store
	*storetest.Fleet
	t require.TestingT

	mu     sync.Mutex
	record store.Record
	// onUpdate runs before each write of the record, to let something else happen first.
	onUpdate func()
}

var ctx = context.Background()

func name(ordinal int) string { return fmt.Sprintf("dn-%d", ordinal) }

// blank is a store that has not been founded.
func blank(t require.TestingT, members int32) *world {
	w := &world{Fleet: &storetest.Fleet{}, t: t, record: store.Record{Members: members, Bootstrap: true}}
	w.Store = store.Store{Ledger: w, Agents: w.Fleet}
	return w
}

func founded(t require.TestingT, members int32) *world {
	w := blank(t, members)
	_, err := w.Found(ctx, 0)
	require.NoError(t, err)
	w.tell()
	return w
}

func (w *world) Update(_ context.Context, change func(*store.Record) error) (store.Record, error) {
	if hook := w.onUpdate; hook != nil {
		w.onUpdate = nil
		hook()
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	next := w.record
	err := change(&next)
	if err == nil {
		w.record = next
	}
	return w.record, err
}

func (w *world) Peers(_ context.Context, count int32) (peers []agentapi.Peer, _ error) {
	for i := range int(count) {
		peers = append(peers, agentapi.Peer{Name: name(i), IP: "127.0.0.1"})
	}
	return peers, nil
}

// tell does the monitor's part: every member that is up learns the term.
func (w *world) tell() {
	for i := range int(w.record.Members) {
		if w.record.Term.Epoch == w.record.Epoch {
			_ = w.Assign(ctx, agentapi.Peer{Name: name(i)}, agentapi.Assignment{Term: w.record.Term})
		}
	}
}

func (w *world) view() store.View {
	record, members, err := w.Observe(ctx)
	require.NoError(w.t, err)
	return store.View{Record: record, Members: members}
}

func (w *world) setDown(down bool, ordinals ...int) {
	for _, ordinal := range ordinals {
		w.With(name(ordinal), func(m *storetest.Member) { m.Down = down })
	}
}

// commit writes on the primary, with only the given replicas receiving.
func (w *world) commit(receivers ...int) string {
	var names []string
	for _, ordinal := range receivers {
		names = append(names, name(ordinal))
	}
	id, acknowledged := w.Commit(w.record.Term.Primary, names)
	require.True(w.t, acknowledged)
	return id
}
