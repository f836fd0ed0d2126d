package workflows_test

import (
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/shardwright/shardwright/activities"
	"github.com/shardwright/shardwright/internal/agentapi"
	"github.com/shardwright/shardwright/internal/kube"
	"github.com/shardwright/shardwright/internal/plan"
	"github.com/shardwright/shardwright/internal/store"
	"github.com/shardwright/shardwright/internal/store/storetest"
	api "github.com/shardwright/shardwright/k8s/api/v1alpha1"
)

func (w *world) node() *api.SQLStore { return get[api.SQLStore](w, "shop-dn-0") }

func (w *world) promotion() activities.Promotion {
	return activities.Promotion{Cluster: "shop", Store: kube.RefOf(w.node()), Switch: store.Switch{Epoch: w.node().Status.Epoch}}
}

func (w *world) healing(member string) activities.Healing {
	claim := get[corev1.PersistentVolumeClaim](w, api.ClaimName(member))
	return activities.Healing{Cluster: "shop", Store: kube.RefOf(w.node()), Member: member, Claim: claim.UID}
}

func (w *world) setDown(member string, down bool) {
	w.fleet.With(member, func(m *storetest.Member) { m.Down = down })
}

func TestFailoverPromotesTheReplicaWithTheLastWriteOnce(t *testing.T) {
	w := running(t)
	w.fleet.Commit("shop-dn-0-0", []string{"shop-dn-0-2"})
	w.setDown("shop-dn-0-0", true)
	in := w.promotion()

	require.NoError(t, execute(w, "Failover", in))
	require.Equal(t, "shop-dn-0-2", w.node().Status.Term.Primary)

	require.ErrorContains(t, execute(w, "Failover", in), "another promotion has claimed the store")
	require.EqualValues(t, 2, w.node().Status.Epoch)
}

func TestFailoverWithoutAMajorityNeedsForceAndThatLeavesFailed(t *testing.T) {
	w := running(t)
	w.fleet.Wipe("shop-dn-0-0")
	w.fleet.Wipe("shop-dn-0-1")
	w.requireStatus(api.Failed, plan.ReasonStoreLost, "shop-dn-0-1 has lost its data")
	require.ErrorContains(t, execute(w, "Failover", w.promotion()), "1 of the 2 replicas")

	forced := w.promotion()
	forced.AcceptDataLoss = true
	require.NoError(t, execute(w, "Failover", forced))

	require.Equal(t, "shop-dn-0-2", w.node().Status.Term.Primary)
	w.requireStatus(api.Running, "Ready", "")
}

func TestSwitchoverMovesThePrimaryOrNamesTheBlocker(t *testing.T) {
	w := running(t)
	w.fleet.With("shop-dn-0-0", func(m *storetest.Member) { m.Blocker = &agentapi.Blocker{Connection: 9} })
	require.ErrorContains(t, execute(w, "Switchover", w.promotion()), "connection 9")
	require.Equal(t, "shop-dn-0-0", w.node().Status.Term.Primary)

	in := w.promotion()
	in.To, in.EndBlockers = []string{"shop-dn-0-2"}, true
	require.NoError(t, execute(w, "Switchover", in))
	require.Equal(t, "shop-dn-0-2", w.node().Status.Term.Primary)
}

func TestRebuildMemberClonesOnlyAMemberThatNeedsIt(t *testing.T) {
	w := running(t)
	write, _ := w.fleet.Commit("shop-dn-0-0", []string{"shop-dn-0-1", "shop-dn-0-2"})
	sound := w.fleet.Get("shop-dn-0-1").UUID
	w.fleet.With("shop-dn-0-2", func(m *storetest.Member) { m.Write() })

	require.NoError(t, execute(w, "RebuildMember", w.healing("shop-dn-0-1")))
	require.NoError(t, execute(w, "RebuildMember", w.healing("shop-dn-0-2")))

	require.Equal(t, sound, w.fleet.Get("shop-dn-0-1").UUID)
	require.Equal(t, []string{write}, w.fleet.Get("shop-dn-0-2").Holds)
}

func TestReplaceMemberDeletesAVolumeOnlyIfAMajorityHasEverything(t *testing.T) {
	w := running(t)
	in := w.healing("shop-dn-0-2")
	require.ErrorContains(t, execute(w, "ReplaceMember", in), "is up again")
	w.setDown("shop-dn-0-1", true)
	w.setDown("shop-dn-0-2", true)
	require.ErrorContains(t, execute(w, "ReplaceMember", in), "kept until a majority holds")

	w.setDown("shop-dn-0-1", false)
	require.NoError(t, execute(w, "ReplaceMember", in))
	require.NoError(t, execute(w, "ReplaceMember", in), "again, on the new volume")

	require.Equal(t, []string{"shop-dn-0-2"}, w.deletedPods)
	require.Len(t, w.node().Status.Replacements, 1)
}
