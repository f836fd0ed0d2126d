package workflows_test

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/testsuite"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/shardwright/shardwright/internal/plan"
	api "github.com/shardwright/shardwright/k8s/api/v1alpha1"
)

func nodes(n int32) func(*api.SQLClusterSpec) {
	return func(spec *api.SQLClusterSpec) { spec.Storage.Nodes = n }
}

func image(name string) func(*api.SQLClusterSpec) {
	return func(spec *api.SQLClusterSpec) { spec.Image = name }
}

func (w *world) requireStatus(phase api.Phase, reason, message string) {
	w.t.Helper()
	status := w.describe()
	ready := meta.FindStatusCondition(status.Conditions, api.ConditionReady)
	require.Equal(w.t, []string{string(phase), reason}, []string{string(status.Phase), ready.Reason}, ready.Message)
	require.Contains(w.t, ready.Message, message)
}

// at runs act once, before the given attempt of an activity.
func (w *world) at(activity string, attempt int, act func(env *testsuite.TestWorkflowEnvironment)) {
	w.onStep = func(env *testsuite.TestWorkflowEnvironment, name string) {
		if name == activity {
			if attempt--; attempt == 0 {
				act(env)
			}
		}
	}
}

// interrupt cancels the next operation at the given attempt of an activity, as a newer spec does.
func (w *world) interrupt(activity string, attempt int, newer func(*api.SQLClusterSpec)) {
	w.at(activity, attempt, func(*testsuite.TestWorkflowEnvironment) { w.edit(newer) })
	require.NoError(w.t, w.run(w.next()))
	require.Equal(w.t, api.Superseded, w.cluster().Status.LastOperation.Outcome)
}

func TestCreateClusterEndsReadyWithNodesRegistered(t *testing.T) {
	w := newWorld(t)
	w.requireStatus(api.Creating, "CreateCluster", "waits for a worker")

	w.requireConverges(api.CreateCluster)

	require.Equal(t, "shop-dn-0 shop-dn-1", w.metadata.registered())
	require.Equal(t, string(get[corev1.Secret](w, "shop-admin").Data["password"]), w.metadata.admin.Password)
	require.Empty(t, get[corev1.Secret](w, "shop-admin").OwnerReferences)
	w.requireStatus(api.Running, "Ready", "")
}

func TestCreateClusterNamesWhatItWaitedForAndFailedCanBeLeft(t *testing.T) {
	w := newWorld(t)
	w.edit(func(spec *api.SQLClusterSpec) {
		spec.Image, spec.MetadataStore.Shared, spec.Storage.Nodes, spec.Storage.Members = missingImage, true, 1, 1
	})

	require.Error(t, w.run(w.next()))
	w.requireStatus(api.Failed, plan.ReasonOperationFailed, "the deadline passed: shop-dn-0-0: image not found")
	require.Empty(t, w.metadata.registered())

	w.edit(image("mysql:8.4"))
	w.requireConverges(api.CreateCluster)
	w.requireStatus(api.Running, "Ready", "")
}

func TestCreateClusterLeavesAnotherOwnersServiceAlone(t *testing.T) {
	w := newWorld(t)
	theirs := &corev1.Service{}
	theirs.Namespace, theirs.Name = namespace, "shop"
	require.NoError(t, w.kube.Create(ctx, theirs))

	require.ErrorContains(t, w.run(w.next()), "Service shop: exists, and does not belong to this cluster")
	require.Equal(t, theirs.ResourceVersion, get[corev1.Service](w, "shop").ResourceVersion)
}

func TestScaleOutRegistersNewNodesAndWritesNoOtherStore(t *testing.T) {
	w := running(t)
	before := get[appsv1.StatefulSet](w, "shop-dn-0").ResourceVersion
	w.edit(nodes(4))
	w.requireStatus(api.Scaling, "ScaleOut", "")

	w.requireConverges(api.ScaleOut)

	require.Equal(t, "shop-dn-0 shop-dn-1 shop-dn-2 shop-dn-3", w.metadata.registered())
	require.Equal(t, before, get[appsv1.StatefulSet](w, "shop-dn-0").ResourceVersion)
}

func TestASpecThatChangesHalfWayWins(t *testing.T) {
	w := running(t)
	w.edit(nodes(4))
	w.interrupt("CheckStoresReady", 1, nodes(2))

	w.requireConverges(api.ScaleIn)

	require.Equal(t, "shop-dn-0 shop-dn-1", w.metadata.registered())
	require.Nil(t, get[api.SQLStore](w, "shop-dn-2"))
	require.Nil(t, get[corev1.PersistentVolumeClaim](w, "data-shop-dn-3-0"))
}

func TestACancelFromTemporalSticksUntilTheNextEdit(t *testing.T) {
	w := running(t)
	w.edit(nodes(3))
	w.metadata.down = errors.New("refused")
	w.at("EnsureStores", 2, (*testsuite.TestWorkflowEnvironment).CancelWorkflow)

	require.Error(t, w.run(w.next()))
	w.requireStatus(api.Running, "Cancelled", "shardwright resume shop")
	require.NoError(t, w.run(w.next()), "a run that was started all the same")
	require.Nil(t, get[api.SQLStore](w, "shop-dn-2"))

	w.metadata.down = nil
	w.edit(nodes(3))
	w.requireConverges(api.ScaleOut)
}

func TestScaleInNeverDeletesANodeThatHoldsADatabase(t *testing.T) {
	w := running(t)
	w.metadata.databases = map[int][]string{1: {"orders"}}
	w.edit(nodes(1))

	_, err := w.converge()

	require.Error(t, err)
	w.requireStatus(api.Scaling, plan.ReasonBlocked, "shop-dn-1 holds 1 databases (orders)")
	require.Equal(t, 1, w.metadata.settings.DrainFrom)
	require.NotNil(t, get[corev1.PersistentVolumeClaim](w, "data-shop-dn-1-0"))

	w.metadata.databases = nil
	w.requireConverges(api.ScaleIn, api.Reconfigure)
	require.Equal(t, "shop-dn-0", w.metadata.registered())
	require.Nil(t, get[corev1.PersistentVolumeClaim](w, "data-shop-dn-1-0"))
}

func TestScaleInNeverTakesAnUnreadableDatabaseForEmpty(t *testing.T) {
	w := running(t)
	w.edit(nodes(1))
	require.NoError(t, w.run(w.next()))
	w.metadata.down = errors.New("refused")

	require.ErrorContains(t, w.run(w.next()), "the metadata database cannot be reached")
	require.False(t, get[api.SQLStore](w, "shop-dn-1").Spec.Retired)
}

func TestAnOldScaleInThatRunsAgainDeletesNothing(t *testing.T) {
	w := running(t)
	w.edit(nodes(1))
	require.NoError(t, w.run(w.next()))
	old := w.next()
	w.requireConverges(api.ScaleIn, api.Reconfigure)
	w.edit(nodes(2))
	w.requireConverges(api.ScaleOut)

	require.NoError(t, w.run(old))

	require.Equal(t, "shop-dn-0 shop-dn-1", w.metadata.registered())
	w.requireConverges()
}

func TestARemovalThatWasCutShortFinishesBeforeTheNodeReturns(t *testing.T) {
	w := running(t)
	first := w.fleet.Get("shop-dn-1-0").UUID
	w.edit(nodes(1))
	require.NoError(t, w.run(w.next()))
	w.interrupt("RemoveStore", 2, nodes(2))

	w.requireConverges(api.ScaleIn, api.Reconfigure, api.ScaleOut)

	require.NotEqual(t, first, w.fleet.Get("shop-dn-1-0").UUID)
}

func TestAVanishedStoreFailsTheClusterAndIsNeverMadeEmpty(t *testing.T) {
	for _, name := range []string{"shop-meta", "shop-dn-0", "shop-dn-1"} {
		t.Run(name, func(t *testing.T) {
			w := running(t)
			w.vanish(name, true)
			w.edit(nodes(3))

			w.requireConverges()

			w.requireStatus(api.Failed, plan.ReasonStoreLost, name+" and its volumes are gone")
			require.Nil(t, get[api.SQLStore](w, name))
		})
	}
}

func TestAHoleInTheRegisteredNodesFailsTheClusterUntilItIsMended(t *testing.T) {
	w := running(t)
	whole := w.metadata.nodes
	w.metadata.nodes = whole[1:]
	w.edit(func(spec *api.SQLClusterSpec) { spec.Gateway.AuditLog = true })

	require.Error(t, w.run(w.next()))
	w.requireStatus(api.Failed, plan.ReasonOperationFailed, "there is a node 1 but no node 0")

	w.metadata.nodes = whole
	w.requireConverges(api.Reconfigure)
	w.requireStatus(api.Running, "Ready", "")
}

func TestReconfigureRepairsEditedAndDeletedChildren(t *testing.T) {
	w := running(t)
	service := get[corev1.Service](w, "shop")
	service.Spec.Selector["extra"] = "label"
	require.NoError(t, w.kube.Update(ctx, service))
	w.vanish("shop-dn-1", false)
	primary := w.fleet.Get("shop-dn-1-0").UUID

	w.requireConverges(api.Reconfigure)

	require.NotContains(t, get[corev1.Service](w, "shop").Spec.Selector, "extra")
	repaired := get[api.SQLStore](w, "shop-dn-1")
	require.False(t, repaired.Spec.Bootstrap)
	require.Equal(t, primary, repaired.Status.Term.ServerUUID)
}

func TestReconfigureLocksAndUnlocks(t *testing.T) {
	w := running(t)
	w.edit(func(spec *api.SQLClusterSpec) { spec.Locked = true })
	w.requireStatus(api.Reconfiguring, "Reconfigure", "")
	w.requireConverges(api.Reconfigure)
	require.True(t, w.metadata.settings.Locked)
	w.requireStatus(api.Locked, "Ready", "")

	w.edit(func(spec *api.SQLClusterSpec) { spec.Locked, spec.Paused = false, true })
	w.requireStatus(api.Locked, plan.ReasonPaused, "")
	w.edit(func(spec *api.SQLClusterSpec) { spec.Paused = false })
	w.requireConverges(api.Reconfigure)
	w.requireStatus(api.Running, "Ready", "")
	require.Empty(t, w.deletedPods)
}

func TestReconfigureRotatesButNeverInventsCredentials(t *testing.T) {
	w := running(t)
	admin, certificate := get[corev1.Secret](w, "shop-admin"), get[corev1.Secret](w, "shop-tls")
	admin.Data["password"], certificate.Annotations = []byte("a new one"), nil
	require.NoError(t, errors.Join(w.kube.Update(ctx, admin), w.kube.Update(ctx, certificate)))
	w.requireConverges(api.Reconfigure)
	require.Equal(t, "a new one", w.metadata.admin.Password)
	require.NotEqual(t, certificate.Data["tls.crt"], get[corev1.Secret](w, "shop-tls").Data["tls.crt"])

	require.NoError(t, w.kube.Delete(ctx, admin))
	w.requireConverges(api.Reconfigure)
	require.Nil(t, get[corev1.Secret](w, "shop-admin"))
	require.Equal(t, "a new one", w.metadata.admin.Password)
	require.ErrorContains(t, plan.Validate(w.observe()), "the Secret shop-admin is missing")
}

func TestUpgradeRestartsTheMetadataStoreFirstAndEachPrimaryLast(t *testing.T) {
	w := running(t)
	w.edit(image("mysql:8.4.3"))
	w.requireStatus(api.Upgrading, "Upgrade", "")

	w.requireConverges(api.Upgrade)

	require.Equal(t, []string{
		"shop-meta-2", "shop-meta-1", "shop-meta-0", "shop-dn-0-2", "shop-dn-0-1", "shop-dn-0-0", "shop-dn-1-2", "shop-dn-1-1", "shop-dn-1-0",
	}, w.deletedPods)
}

func TestABadUpgradeStopsAtOneReplicaAndARevertMendsIt(t *testing.T) {
	w := running(t)
	w.edit(image(missingImage))
	w.interrupt("RollStore", 10, image("mysql:8.4"))

	w.requireConverges(api.Upgrade)

	require.Equal(t, []string{"shop-meta-2", "shop-meta-2"}, w.deletedPods)
}

func TestChangeMembersGrowsAndShrinksWithTheirVolumes(t *testing.T) {
	w := running(t)
	for _, members := range []int32{5, 1, 3} {
		w.edit(func(spec *api.SQLClusterSpec) { spec.Storage.Members = members })

		w.requireConverges(api.ChangeMembers)

		s := get[api.SQLStore](w, "shop-dn-1")
		require.Equal(t, []int32{members, members / 2}, []int32{s.Status.Term.Voters, s.Status.Term.Acks})
		require.Nil(t, get[corev1.PersistentVolumeClaim](w, api.ClaimName(s.Member(int(members)))))
		require.Equal(t, members > 1, get[policyv1.PodDisruptionBudget](w, s.Name) != nil)
	}
}

func TestDeleteClusterKeepsTheDataAndANewClusterFindsIt(t *testing.T) {
	w := running(t)
	primary, password := w.fleet.Get("shop-dn-1-0").UUID, w.metadata.admin.Password
	w.metadata.databases = map[int][]string{1: {"orders"}}
	require.NoError(t, w.kube.Delete(ctx, w.cluster()))
	w.requireStatus(api.Deleting, "DeleteCluster", "")
	w.requireConverges(api.DeleteCluster)
	require.Nil(t, get[corev1.Pod](w, "shop-dn-1-0"))

	// With fewer nodes than the volumes have, the last one must not be orphaned.
	w.apply()
	w.edit(nodes(1))
	_, err := w.converge()

	require.ErrorContains(t, err, "shop-dn-1 holds 1 databases")
	require.Equal(t, primary, get[api.SQLStore](w, "shop-dn-1").Status.Term.ServerUUID)
	require.Equal(t, password, w.metadata.admin.Password)
}

func TestDeleteClusterFollowsThePolicy(t *testing.T) {
	w := running(t)
	w.edit(func(spec *api.SQLClusterSpec) { spec.DeletionPolicy = api.DoNotTerminate })
	require.NoError(t, w.kube.Delete(ctx, w.cluster()))
	require.NoError(t, w.run(w.next()))
	w.requireStatus(api.Deleting, plan.ReasonDeletionHeld, "")
	require.NotNil(t, get[corev1.Pod](w, "shop-dn-0-0"))

	w.edit(func(spec *api.SQLClusterSpec) { spec.DeletionPolicy = api.Delete })
	w.requireConverges(api.DeleteCluster)
	require.Nil(t, get[corev1.PersistentVolumeClaim](w, "data-shop-dn-0-0"))
	require.Nil(t, get[corev1.Secret](w, "shop-admin"))
}
