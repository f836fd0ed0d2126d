//go:build e2e

package e2e

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/shardwright/shardwright/k8s/api/v1alpha1"
	"github.com/shardwright/shardwright/test/harness"
)

// TestSmallestCluster starts from one server, for the operations that restart or recreate everything.
func TestSmallestCluster(t *testing.T) {
	f := harness.NewFixture(t, harness.Spec(1, 1))
	f.Run(t, "fixed-fields", fixedFieldsCannotBeEdited)
	f.Run(t, "upgrade", resourcesChangeRestartsMembers)
	f.Run(t, "members", membersChangeUnderLoad)
	f.Run(t, "delete", deleteKeepsVolumesAndSecrets)
	f.Run(t, "cancel", cancelSticksUntilResumed)
	// Last, because it leaves the cluster failed.
	f.Run(t, "vanished-node", vanishedNodeIsNeverRecreated)
}

func resourcesChangeRestartsMembers(t *testing.T, c *harness.Cluster) {
	node := c.Node(0)
	require.Equal(t, metav1.ConditionFalse, harness.Condition(c.Get().Status.Conditions, v1alpha1.ConditionHighlyAvailable).Status)
	l, before := node.Ledger(), harness.Incarnations(c.Pod(node.Member(0)))
	memory := func(size string) corev1.ResourceList {
		return corev1.ResourceList{corev1.ResourceMemory: resource.MustParse(size)}
	}

	c.Edit(func(spec *v1alpha1.SQLClusterSpec) {
		spec.Storage.Resources = v1alpha1.Resources{Requests: memory("600Mi"), Limits: memory("500Mi")}
	})
	require.Contains(t, c.AwaitSpecValid(metav1.ConditionFalse), "resources")
	c.AwaitWrites(l)
	require.Equal(t, before, harness.Incarnations(c.Pod(node.Member(0))))

	c.Edit(func(spec *v1alpha1.SQLClusterSpec) { spec.Storage.Resources.Limits = memory("1Gi") })
	c.Verify(l)
	require.Equal(t, "1Gi", c.Pod(node.Member(0)).Spec.Containers[0].Resources.Limits.Memory().String())
	c.AwaitRun("Upgrade")
}

func membersChangeUnderLoad(t *testing.T, c *harness.Cluster) {
	for _, members := range []int32{3, 1} {
		l := c.Node(0).Ledger()
		c.Edit(func(spec *v1alpha1.SQLClusterSpec) { spec.Storage.Members = members })
		c.Verify(l)
		require.Equal(t, members, c.Node(0).Get().Status.ReadyMembers)
	}
	c.AwaitRun("ChangeMembers")
}

func deleteKeepsVolumesAndSecrets(t *testing.T, c *harness.Cluster) {
	l := c.Node(0).Ledger()
	c.Edit(func(spec *v1alpha1.SQLClusterSpec) { spec.DeletionPolicy = v1alpha1.Halt })
	c.Verify(l)
	spec, password, placement := c.Get().Spec, c.Admin().Password, c.Placement()
	claim := v1alpha1.ClaimName(c.Node(0).Member(0))
	uid := c.Claims()[claim]

	c.Delete()
	c.AwaitRun("DeleteCluster")
	require.Equal(t, uid, c.Claims()[claim])
	for _, name := range []string{v1alpha1.AdminSecret(c.Name), v1alpha1.TLSSecret(c.Name), v1alpha1.CASecret(c.Name)} {
		require.Empty(t, c.Secret(name).OwnerReferences, name)
	}

	spec.DeletionPolicy = v1alpha1.Delete
	c.Create(spec)
	c.AwaitHealthy()
	require.True(t, password == c.Admin().Password, "the admin password changed")
	require.Equal(t, placement, c.Placement())
	require.NoError(t, harness.Returns(c.Admin().Open(t), "SELECT COUNT(*) FROM "+l.Table(), l.Report().Acknowledged))
}

func cancelSticksUntilResumed(t *testing.T, c *harness.Cluster) {
	allow := c.BlockScheduling()
	c.Scale(2)
	c.AwaitCause(c.Node(1).Member(0) + ": cannot be scheduled")

	c.CLI("cancel").Must(t)
	c.Await("the operation to be cancelled", func(cluster *v1alpha1.SQLCluster) bool {
		last := cluster.Status.LastOperation
		return cluster.Status.Operation == nil && last != nil && last.Outcome == v1alpha1.Cancelled
	})
	allow()
	harness.Consistently(t, 6*time.Second, "the cancel sticks", func() error {
		cluster := c.Get()
		return harness.Expect(cluster.Status.Operation == nil && cluster.Status.Nodes == 1 && !harness.IsReady(cluster), "status is %+v", cluster.Status)
	})

	c.CLI("resume").Must(t)
	c.AwaitHealthy()
	require.EqualValues(t, 2, c.Get().Status.Nodes)
}

func vanishedNodeIsNeverRecreated(t *testing.T, c *harness.Cluster) {
	c.Scale(2)
	c.AwaitReady()
	node := c.Node(1)
	claim := v1alpha1.ClaimName(node.Member(0))

	// While its volume exists, the store is only a child to be repaired.
	l, uid := node.Ledger(), node.Get().UID
	c.Kubectl("delete", "sqlstore", node.Name, "--wait=false").Must(t)
	harness.Eventually(t, harness.Operation, "the store to be repaired", func() error {
		var store v1alpha1.SQLStore
		return errors.Join(c.Read(node.Name, &store), harness.Expect(store.UID != uid, "it is still the old one"))
	})
	c.Verify(l)
	c.AssertNoLeak(c.Admin().Password)

	gone := func() error {
		return errors.Join(c.Absent(node.Name, &v1alpha1.SQLStore{}), c.Absent(claim, &corev1.PersistentVolumeClaim{}))
	}
	restart := c.Resize(harness.Watcher, 0)
	c.Kubectl("delete", "sqlstore/"+node.Name, "pvc/"+claim, "--wait=false").Must(t)
	harness.Eventually(t, harness.Operation, "the node to vanish", gone)
	restart()

	c.Await("phase Failed, naming the node", func(cluster *v1alpha1.SQLCluster) bool {
		return cluster.Status.Phase == v1alpha1.Failed &&
			strings.Contains(harness.Condition(cluster.Status.Conditions, v1alpha1.ConditionReady).Message, node.Name)
	})
	harness.Consistently(t, 3*time.Second, "the node is not recreated", gone)
	c.AwaitWrites(c.Node(0).Ledger())
}
