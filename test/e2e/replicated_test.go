//go:build e2e

package e2e

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/shardwright/shardwright/k8s/api/v1alpha1"
	"github.com/shardwright/shardwright/test/harness"
)

// TestReplicatedCluster uses two nodes of three members, and a metadata store of its own.
func TestReplicatedCluster(t *testing.T) {
	spec := harness.Spec(2, 3)
	spec.MetadataStore = v1alpha1.MetadataStoreSpec{Members: 1}
	spec.Gateway.Replicas = 2
	f := harness.NewFixture(t, spec)

	t.Run("create", func(t *testing.T) { f.UseNew(t, createSurvivesTheWorker) })
	f.Run(t, "tenants", stockClientsReachEveryNode)
	f.Run(t, "commands", commandsDescribeTheCluster)
	f.Run(t, "repair", onlyDriftedChildrenAreWritten)
	f.Run(t, "lock", lockRefusesClients)
	f.Run(t, "audit", auditLogRestartsNothing)
	f.Run(t, "account", declaredAccountFollowsTheSpec)
	f.Run(t, "switchover", switchoverGoesUnnoticed)
	f.Run(t, "failover", failoverLosesNothing)
	f.Run(t, "rebuild", lostVolumeIsCloned)
	f.Run(t, "replace", memberThatStaysDownIsReplaced)
	f.Run(t, "scale-out", scaleOutSurvivesTheWorker)
	f.Run(t, "scale-in", scaleInWaitsForAnEmptyNode)
	f.Run(t, "secrets", func(_ *testing.T, c *harness.Cluster) { c.AssertNoLeak(c.Admin().Password) })
}

func createSurvivesTheWorker(t *testing.T, c *harness.Cluster) {
	c.KillWorkerDuring(v1alpha1.CreateCluster)
	c.AwaitHealthy()

	status := c.Get().Status
	require.Equal(t, v1alpha1.Running, status.Phase)
	require.EqualValues(t, 2, status.Nodes)
	require.Len(t, c.Claims(), 7)
	require.Len(t, c.Gateways(), 2)
	for _, key := range []string{"username", "password", "host", "port"} {
		require.NotEmpty(t, c.Secret(v1alpha1.AdminSecret(c.Name)).Data[key], key)
	}
	c.AwaitRun("CreateCluster")
}

func stockClientsReachEveryNode(t *testing.T, c *harness.Cluster) {
	for index := range 2 {
		login := c.Admin()
		login.Database = c.Node(index).Database()
		require.Equal(t, "42\n", login.MySQL("CREATE TABLE answer (n INT PRIMARY KEY); INSERT INTO answer VALUES (42); SELECT n FROM answer;").Must(t))
		require.Equal(t, c.Node(index).Get().Status.Term.ServerUUID+"\n", login.MySQL("SELECT @@server_uuid FROM answer").Must(t))

		login.Sysbench(t, "oltp_read_write", "--table-size=200", "prepare").Must(t)
		require.Regexp(t, `transactions:\s+50 `, login.Sysbench(t, "oltp_read_write", "--table-size=200", "--threads=2", "--events=50", "--time=0", "run").Must(t))
	}
	first, second := c.Node(0).Database(), c.Node(1).Database()
	listed := c.Admin().MySQL("SHOW DATABASES").Must(t)
	require.Contains(t, listed, first)
	require.Contains(t, listed, second)
	require.Equal(t, "42\n42\n", c.Admin().MySQL(fmt.Sprintf("USE %s\nSELECT n FROM answer;\nUSE %s\nSELECT n FROM answer;\n", first, second)).Must(t))
	c.AwaitHealthy()
}

func commandsDescribeTheCluster(t *testing.T, c *harness.Cluster) {
	status := c.CLI("status").Must(t)
	require.Contains(t, status, v1alpha1.Running)
	require.Contains(t, status, c.Node(1).Primary())

	database := c.Node(1).Database()
	require.Contains(t, c.CLI("databases").Must(t), database)
	require.Contains(t, c.CLI("sql", "--", "-e", "SHOW DATABASES").Must(t), database)
	require.Contains(t, harness.Cmd("shardwright", "status", "absent", "-n", c.Namespace).Refused(t), "absent")

	epoch := c.Node(0).Get().Status.Epoch
	require.NotEmpty(t, c.Node(0).CLI("promote").Refused(t))
	require.NotEmpty(t, c.Node(7).CLI("switchover").Refused(t))
	require.Equal(t, epoch, c.Node(0).Get().Status.Epoch)
}

func switchoverGoesUnnoticed(t *testing.T, c *harness.Cluster) {
	node, start := c.Node(0), time.Now()
	l, old := node.Ledger(), node.Primary()
	node.CLI("switchover").Must(t)
	node.AwaitPrimaryOtherThan(old)
	c.VerifyUnnoticed(l)
	c.AwaitEvent("Switchover", start)
	c.AwaitRun("Switchover")
}

func failoverLosesNothing(_ *testing.T, c *harness.Cluster) {
	node, start := c.Node(1), time.Now()
	l := node.Ledger()
	node.FailOver()
	c.Verify(l)
	c.AwaitEvent("Failover", start)
	c.AwaitRun("Failover")
}

func lostVolumeIsCloned(_ *testing.T, c *harness.Cluster) {
	node, start := c.Node(0), time.Now()
	l := node.Ledger()
	c.LoseVolumes(node.Replicas()[0])
	c.VerifyUnnoticed(l)
	c.AwaitEvent("Rebuild", start)
	c.AwaitRun("RebuildMember")
}

func memberThatStaysDownIsReplaced(_ *testing.T, c *harness.Cluster) {
	node, start := c.Node(1), time.Now()
	l, member, claims := node.Ledger(), node.Replicas()[0], c.Claims()
	heal := c.Isolate(member)
	c.Edit(func(spec *v1alpha1.SQLClusterSpec) { spec.Healing.ReplaceAfterSeconds = 10 })
	c.AwaitNewClaim(member, claims)
	heal()
	c.Edit(func(spec *v1alpha1.SQLClusterSpec) { spec.Healing.ReplaceAfterSeconds = 900 })
	c.VerifyUnnoticed(l)
	c.AwaitEvent("Replace", start)
	c.AwaitRun("ReplaceMember")
}

func scaleOutSurvivesTheWorker(t *testing.T, c *harness.Cluster) {
	c.Node(1).Database()
	l := c.Node(0).Ledger()
	c.Scale(3)
	c.KillWorkerDuring(v1alpha1.ScaleOut)
	c.VerifyUnnoticed(l)
	require.EqualValues(t, 3, c.Get().Status.Nodes)
	c.AwaitRun("ScaleOut")

	database := harness.Unique("tenant")
	require.NoError(t, harness.Exec(c.Admin().Open(t), "CREATE DATABASE "+database))
	require.Equal(t, c.Node(2).Name, c.Placement()[database], "a new database goes to the emptiest node")
}

func scaleInWaitsForAnEmptyNode(t *testing.T, c *harness.Cluster) {
	c.Scale(3)
	c.AwaitReady()
	last, admin := c.Node(2), c.Admin().Open(t)
	database, l := last.Database(), c.Node(0).Ledger()

	c.Scale(2)
	c.Await("the scale-in to be blocked", func(cluster *v1alpha1.SQLCluster) bool {
		ready := harness.Condition(cluster.Status.Conditions, v1alpha1.ConditionReady)
		return cluster.Status.Phase == v1alpha1.Scaling && ready.Reason == "Blocked" && strings.Contains(ready.Message, database)
	})
	require.NoError(t, harness.Exec(admin, "CREATE TABLE "+database+".still_served (id INT PRIMARY KEY)"))

	for name, store := range c.Placement() {
		if store == last.Name {
			require.NoError(t, harness.Exec(admin, "DROP DATABASE "+name))
		}
	}
	c.VerifyUnnoticed(l)
	require.EqualValues(t, 2, c.Get().Status.Nodes)
	harness.Eventually(t, harness.Operation, "the node and its claims to go", func() error {
		if claims := c.Claims(); len(claims) != 7 {
			return fmt.Errorf("claims: %v", claims)
		}
		return c.Absent(last.Name, &v1alpha1.SQLStore{})
	})
	c.AwaitRun("ScaleIn")
}
