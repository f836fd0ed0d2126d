package store_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/shardwright/shardwright/internal/agentapi"
	"github.com/shardwright/shardwright/internal/store"
	"github.com/shardwright/shardwright/internal/store/storetest"
)

func TestAStoreWaitsForTheReplicaThatMayHoldTheLastWrite(t *testing.T) {
	w := founded(t, 3)
	last := w.commit(2)
	w.setDown(true, 0, 2)

	waiting := store.Diagnose(w.view())
	require.Equal(t, store.MajorityLost, waiting.Condition)
	require.Empty(t, waiting.Remedy)
	require.Contains(t, waiting.Cause, "dn-2 is down")

	w.setDown(false, 2)
	w.remedy()
	require.Equal(t, "dn-2", w.record.Term.Primary)
	require.Contains(t, w.Get("dn-2").Holds, last)
}

func TestAWatcherThatCannotReachThePrimaryCausesNoFailover(t *testing.T) {
	view := founded(t, 3).view()
	view.Members[0].State = nil

	require.Empty(t, store.Diagnose(view).Remedy)
}

func TestAnErrantReplicaIsNeverPromoted(t *testing.T) {
	w := founded(t, 3)
	w.commit(1, 2)
	w.With("dn-1", func(m *storetest.Member) { m.Write() })
	w.setDown(true, 0)

	w.remedy()

	require.Equal(t, "dn-2", w.record.Term.Primary)
}

func TestDataIsKeptUntilAMajorityHoldsEverything(t *testing.T) {
	w := founded(t, 3)
	w.commit(1)
	w.With("dn-1", func(m *storetest.Member) { m.Write() })
	w.setDown(true, 2)

	_, _, err := w.StartRebuild(ctx, "dn-1", 0)
	require.ErrorContains(t, err, "dn-2 is not healthy")
	require.Len(t, w.Get("dn-1").Holds, 2)

	w.setDown(false, 2)
	_, donor, err := w.StartRebuild(ctx, "dn-1", 0)
	require.NoError(t, err)
	require.Equal(t, "dn-2", donor)
}

func TestTwoErrantReplicasAreRebuiltThoughNeitherFollows(t *testing.T) {
	w := founded(t, 3)
	write := w.commit(1, 2)
	for _, member := range []string{"dn-1", "dn-2"} {
		w.With(member, func(m *storetest.Member) { m.Write() })
	}

	w.remedy()
	w.remedy()

	require.Equal(t, []string{write}, w.Get("dn-1").Holds)
	require.Equal(t, []string{write}, w.Get("dn-2").Holds)
}

func TestAStoreThatHeldDataIsNeverFoundedAgain(t *testing.T) {
	w := founded(t, 3)
	for _, member := range everyone {
		w.Wipe(member)
	}
	require.Equal(t, store.DataLost, store.Diagnose(w.view()).Condition)

	w.record = store.Record{Members: 3}
	require.Equal(t, store.DataLost, store.Diagnose(w.view()).Condition)
	_, err := w.Found(ctx, 0)
	require.ErrorContains(t, err, "never founded again")
}

func TestALostRecordIsRebuiltFromAMajority(t *testing.T) {
	w := founded(t, 3)
	w.setDown(true, 0)
	w.remedy()
	w.tell()
	primary := w.record.Term.Primary
	w.record = store.Record{Members: 3, Bootstrap: true}

	w.setDown(false, 0)
	w.setDown(true, 1, 2)
	require.Empty(t, store.Diagnose(w.view()).Remedy, "only the stalest member is up")

	w.setDown(false, 1, 2)
	require.Equal(t, store.Adopt, store.Diagnose(w.view()).Remedy)
	require.NoError(t, w.Adopt(ctx))
	w.remedy()
	require.Equal(t, primary, w.record.Term.Primary)
	require.Equal(t, w.record.Epoch, w.record.Term.Epoch)
}

func TestAPromoterThatWasOvertakenInstallsNothing(t *testing.T) {
	w := founded(t, 3)
	w.setDown(true, 0)
	var winner agentapi.Term
	// The first update is the claim. The rival comes between that and the record of the term.
	w.onUpdate = func() {
		w.onUpdate = func() { winner, _ = w.Failover(ctx, 2) }
	}

	_, err := w.Failover(ctx, 1)

	require.ErrorIs(t, err, store.ErrOvertaken)
	require.EqualValues(t, 3, winner.Epoch)
	require.Equal(t, winner, w.record.Term)
}

func TestASwitchoverIsRefusedOrAbortedWithThePrimaryStillServing(t *testing.T) {
	for cause, c := range map[string]struct {
		member string
		change func(*storetest.Member)
		epoch  int64
	}{
		"refused before holding any client: connection 7": {"dn-0", func(m *storetest.Member) { m.Blocker = &agentapi.Blocker{Connection: 7, Seconds: 60} }, 1},
		"dn-0 is still the primary: dn-0: connection 8":   {"dn-0", func(m *storetest.Member) { m.Blocker = &agentapi.Blocker{Connection: 8} }, 2},
		"dn-1: it is still behind":                        {"dn-1", func(m *storetest.Member) { m.Stalled = true }, 1},
	} {
		t.Run(cause, func(t *testing.T) {
			w := founded(t, 3)
			w.commit(2)
			w.With(c.member, c.change)

			_, err := w.Switchover(ctx, store.Switch{Epoch: 1, To: []string{"dn-1"}})

			require.ErrorContains(t, err, cause)
			require.Equal(t, c.epoch, w.record.Term.Epoch)
			w.tell()
			w.commit(2)
		})
	}
}

func TestAPrimaryLeavesACordonedHostOnlyForABetterOne(t *testing.T) {
	view := founded(t, 3).view()
	for i := range view.Members {
		view.Members[i].Cordoned = true
	}
	require.Empty(t, store.Diagnose(view).Remedy)

	view.Members[2].Cordoned = false
	require.Equal(t, store.Switch{Epoch: 1, To: []string{"dn-2"}}, store.Diagnose(view).Switch)

	view.Members[0].Leaving, view.Members[2].Cordoned = true, true
	require.Equal(t, store.Switch{Epoch: 1, To: []string{"dn-1", "dn-2"}, EndBlockers: true}, store.Diagnose(view).Switch)
}

func TestADeadPromotersClaimExpires(t *testing.T) {
	w := founded(t, 3)
	w.record.Epoch++
	view := w.view()
	require.Empty(t, store.Diagnose(view).Remedy)

	view.ClaimedFor = 3 * time.Second
	require.Equal(t, store.Reaffirm, store.Diagnose(view).Remedy)

	view.Members[1].State.PrimaryLost, view.Members[2].State.PrimaryLost = true, true
	require.Equal(t, store.Failover, store.Diagnose(view).Remedy, "the primary is up, but of no use")
}

func TestAForcedPromotionTakesTheBestThatIsLeft(t *testing.T) {
	w := founded(t, 3)
	w.commit(1, 2)
	_, err := w.ForceFailover(ctx, 1, "")
	require.ErrorContains(t, err, "use a switchover")

	w.Wipe("dn-0")
	w.Wipe("dn-1")
	require.Equal(t, store.DataLost, store.Diagnose(w.view()).Condition)
	term, err := w.ForceFailover(ctx, 1, "")

	require.NoError(t, err)
	require.Equal(t, "dn-2", term.Primary)
}
