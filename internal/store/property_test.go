package store_test

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/shardwright/shardwright/internal/agentapi"
	"github.com/shardwright/shardwright/internal/store"
	"github.com/shardwright/shardwright/internal/store/storetest"
)

var everyone = []string{name(0), name(1), name(2), name(3), name(4)}

// remedy does what the monitor would.
func (w *world) remedy() {
	view := w.view()
	view.ClaimedFor = time.Minute
	switch store.Diagnose(view).Remedy {
	case store.Failover:
		_, _ = w.Failover(ctx, view.Epoch)
	case store.Reaffirm:
		_, _ = w.Reaffirm(ctx, view.Epoch, func(*agentapi.Term) {})
	default:
		if member, _ := store.NextRebuild(view); member != "" {
			_, _, _ = w.StartRebuild(ctx, member, 0)
		}
	}
}

// resize does what one pass of the ChangeMembers workflow would.
func (w *world) resize(want int32) {
	view := w.view()
	switch next := store.NextResize(view.Record, want); {
	case next.Quorum != nil:
		_ = w.SetQuorum(ctx, view.Record, view.Members, *next.Quorum, want)
	case next.Pods > view.Record.Members || next.Pods > 0 && store.CheckInForce(view.Record, view.Members) == nil:
		w.record.Members = next.Pods
		for _, gone := range everyone[next.Pods:] {
			w.Wipe(gone)
		}
	}
}

func TestNoAcknowledgedWriteIsLostInAnyHistory(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		sizes := rapid.SampledFrom([]int32{1, 3, 5})
		w := founded(t, sizes.Draw(t, "members"))
		want, member := sizes.Draw(t, "want"), rapid.SampledFrom(everyone)
		var acknowledged []string

		t.Repeat(map[string]func(*rapid.T){
			// Deposed primaries try too.
			"write": func(t *rapid.T) {
				receivers := rapid.SliceOfDistinct(member, rapid.ID).Draw(t, "receivers")
				for _, writer := range everyone {
					if id, ok := w.Commit(writer, receivers); ok {
						acknowledged = append(acknowledged, id)
					}
				}
			},
			"crash":         func(t *rapid.T) { w.With(member.Draw(t, "member"), func(m *storetest.Member) { m.Down = true }) },
			"recover":       func(*rapid.T) { w.setDown(false, 0, 1, 2, 3, 4) },
			"lose a volume": func(t *rapid.T) { w.Wipe(member.Draw(t, "member")) },
			"write on a replica": func(t *rapid.T) {
				w.With(member.Draw(t, "member"), func(m *storetest.Member) {
					if m.Data == agentapi.Intact && m.Term.Primary != m.Name && m.Name != w.record.Term.Primary {
						m.Write()
					}
				})
			},
			"tell":   func(*rapid.T) { w.tell() },
			"remedy": func(*rapid.T) { w.remedy() },
			// A promoter that is wrong about the primary being lost must do no harm either.
			"fail over":   func(*rapid.T) { _, _ = w.Failover(ctx, w.record.Epoch) },
			"switch over": func(*rapid.T) { _, _ = w.Switchover(ctx, store.Switch{Epoch: w.record.Epoch}) },
			"resize": func(*rapid.T) {
				w.tell()
				w.remedy()
				w.resize(want)
			},
			"": func(t *rapid.T) {
				if primary := w.Get(w.record.Term.Primary); primary.UUID == w.record.Term.ServerUUID {
					require.Subset(t, primary.Holds, acknowledged)
				}
			},
		})
	})
}

func TestChooseAlwaysFindsAReplicaWithEveryWriteWhenAMajorityIsLeft(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		members := rapid.SampledFrom([]int{3, 5}).Draw(t, "members")
		w := founded(t, int32(members))
		replicas := rapid.Permutation([]int{1, 2, 3, 4}[:members-1])
		var acknowledged []string
		for range rapid.IntRange(0, 8).Draw(t, "writes") {
			acknowledged = append(acknowledged, w.commit(replicas.Draw(t, "receivers")[:members/2]...))
		}
		w.setDown(true, 0)
		w.setDown(true, replicas.Draw(t, "down")[:members/2-1]...)

		term, err := store.Choose(w.record.Term, w.view().Members, 2)

		require.NoError(t, err)
		require.False(t, w.Get(term.Primary).Down)
		require.Subset(t, w.Get(term.Primary).Holds, acknowledged)
	})
}

func TestResizeReachesAnySizeFromAnyOther(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		sizes := rapid.SampledFrom([]int32{1, 3, 5})
		w := founded(t, sizes.Draw(t, "from"))
		_, _ = w.Switchover(ctx, store.Switch{Epoch: 1, To: []string{name(int(w.record.Members) - 1)}})
		detour, want := sizes.Draw(t, "detour"), sizes.Draw(t, "to")

		for _, target := range slices.Concat(slices.Repeat([]int32{detour}, rapid.IntRange(0, 8).Draw(t, "steps")), slices.Repeat([]int32{want}, 20)) {
			before := w.record.Term.Voters
			w.tell()
			w.remedy()
			w.resize(target)
			require.InDelta(t, before, w.record.Term.Voters, 1)
			require.GreaterOrEqual(t, w.record.Term.Acks, w.record.Term.Voters/2)
		}

		require.Equal(t, []int32{want, want, want / 2}, []int32{w.record.Members, w.record.Term.Voters, w.record.Term.Acks})
	})
}
