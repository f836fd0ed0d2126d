//go:build chaos

package chaos

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/shardwright/shardwright/k8s/api/v1alpha1"
	"github.com/shardwright/shardwright/test/harness"
)

func TestCorrectedSpecTakesOver10(t *testing.T) {
	const (
		missingImage = "mysql:0.0.0-missing"
		noImage      = `shop-dn-0-\d: image not found`
		noRoom       = `shop-dn-0-\d: cannot be scheduled`
	)
	spec := harness.Spec(1, 3)
	spec.Image = missingImage
	harness.NewFixture(t, spec).UseNew(t, func(t *testing.T, c *harness.Cluster) {
		c.AwaitCause(noImage)
		c.Edit(func(spec *v1alpha1.SQLClusterSpec) { spec.Image = harness.Image })
		c.AwaitHealthy()

		node := c.Node(0)
		l, primary := node.Ledger(), node.Primary()
		untouched := harness.Incarnations(c.Pod(primary))
		c.Edit(func(spec *v1alpha1.SQLClusterSpec) { spec.Image = missingImage })
		c.AwaitCause(noImage)
		c.AwaitWrites(l)
		budget := v1alpha1.GatewayName(c.Name)
		c.Kubectl("delete", "poddisruptionbudget", budget).Must(t)
		harness.Eventually(t, harness.Operation, "a repair, although the upgrade is stuck", func() error { return c.Read(budget, &policyv1.PodDisruptionBudget{}) })
		// This image starts, but has no mysqld.
		c.Edit(func(spec *v1alpha1.SQLClusterSpec) { spec.Image = c.Get().Status.Accepted.NodeImage })
		c.AwaitCause(`shop-dn-0-\d: .*run the image's mysqld`)
		c.Edit(func(spec *v1alpha1.SQLClusterSpec) { spec.Image = harness.Image })
		c.AwaitWhole()

		c.Edit(func(spec *v1alpha1.SQLClusterSpec) {
			spec.Storage.Resources.Requests = corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("10000")}
		})
		c.AwaitCause(noRoom)
		c.AwaitWrites(l)
		c.Edit(func(spec *v1alpha1.SQLClusterSpec) { spec.Storage.Resources = v1alpha1.Resources{} })
		c.VerifyUnnoticed(l)
		require.Equal(t, untouched, harness.Incarnations(c.Pod(primary)), "a bad spec reached the primary")
	})
}

func TestMembersChangeUnderLoad(t *testing.T) {
	harness.NewFixture(t, harness.Spec(1, 3)).Use(t, func(t *testing.T, c *harness.Cluster) {
		node := c.Node(0)
		for _, members := range []int32{5, 3, 1, 3} {
			l := node.Ledger()
			// The highest ordinal is the first to be removed.
			node.MakePrimary(slices.Max(node.Members()))
			c.Edit(func(spec *v1alpha1.SQLClusterSpec) { spec.Storage.Members = members })
			c.VerifyUnnoticed(l)
			require.Equal(t, members, node.Get().Status.ReadyMembers)
			if members == 5 {
				// Five survive the loss of two.
				l, heal := node.Ledger(), c.Crash(node.Replicas()[0])
				node.FailOver()
				heal()
				c.Verify(l)
			}
		}
	})
}

func TestResetScaleInDeletesNothing42(t *testing.T) {
	harness.NewFixture(t, harness.Spec(2, 1)).Use(t, func(t *testing.T, c *harness.Cluster) {
		c.Scale(1)
		c.AwaitReady()
		old := c.AwaitRun("ScaleIn")
		c.Scale(2)
		c.AwaitHealthy()
		node := c.Node(1)
		uid, claims := node.Get().UID, c.Claims()

		// The node is left empty, so that only the run's stale claim can save it.
		old.Temporal("reset", "--type", "FirstWorkflowTask", "--reason", "an old run comes back").Must(t)
		harness.Eventually(t, harness.Operation, "the reset run to end", func() error {
			runs := c.Runs()
			again := slices.ContainsFunc(runs, func(r harness.Run) bool { return r.Type == old.Type && r.Execution != old.Execution })
			running := slices.ContainsFunc(runs, func(r harness.Run) bool { return r.Status == harness.RunRunning })
			return harness.Expect(again && !running, "runs: %+v", runs)
		})
		harness.Consistently(t, 2*time.Second, "the node stays", func() error {
			store := node.Get()
			return harness.Expect(store.UID == uid && !store.Spec.Retired && c.Get().Status.Nodes == 2, "it is %+v", store)
		})
		require.Equal(t, claims, c.Claims())
		c.VerifyUnnoticed(node.Ledger())
	})
}
