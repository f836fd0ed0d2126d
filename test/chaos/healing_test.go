//go:build chaos

package chaos

import (
	"errors"
	"fmt"
	"net"
	"os"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/shardwright/shardwright/internal/agentapi"
	"github.com/shardwright/shardwright/internal/mysql"
	"github.com/shardwright/shardwright/k8s/api/v1alpha1"
	"github.com/shardwright/shardwright/test/harness"
)

func throttleClones(c *harness.Cluster, mibPerSecond int32) {
	c.Edit(func(spec *v1alpha1.SQLClusterSpec) { spec.Healing.CloneMiBPerSecond = mibPerSecond })
	c.Await("the spec to be accepted", func(cluster *v1alpha1.SQLCluster) bool {
		return cluster.Status.Accepted != nil && cluster.Status.Accepted.Generation == cluster.Generation
	})
}

// awaitCopying waits until a clone has moved some bytes, and names its donor.
func awaitCopying(t *testing.T, c *harness.Cluster, member string) (donor string) {
	t.Helper()
	agents := agentapi.NewClient(c.Identity().ClientTLS(), nil)
	defer agents.Close()
	harness.Eventually(t, harness.Reaction, member+" to copy", func() error {
		state, err := agents.State(t.Context(), agentapi.Peer{Name: member, IP: c.Pod(member).Status.PodIP})
		if err != nil || state.Clone == nil || state.Clone.BytesDone == 0 {
			return errors.Join(err, fmt.Errorf("its state is %+v", state))
		}
		donor = state.Clone.Donor
		return nil
	})
	return donor
}

// An empty server has about 70 MiB to clone, so this one takes over 20 s.
func slowCloneOutlivesProbesAndItsDonor(t *testing.T, s scene) {
	member := s.store.Replicas()[0]
	throttleClones(s.Cluster, 3)
	s.LoseVolumes(member)
	s.store.AwaitCloning(member)
	before := harness.Incarnations(s.Pod(member))

	s.Kill(s.Mysqld(awaitCopying(t, s.Cluster, member)))
	s.AwaitWhole()
	require.Equal(t, before, harness.Incarnations(s.Pod(member)), "the cloning member was restarted")
	throttleClones(s.Cluster, 0)
}

func replicaBehindThePurgeIsCloned(t *testing.T, s scene) {
	member, primary, start := s.store.Replicas()[0], s.store.PrimaryServer(), time.Now()
	heal := s.Isolate(member)
	s.AwaitWrites(s.ledger)
	require.NoError(t, harness.Exec(primary, "FLUSH NO_WRITE_TO_BINLOG BINARY LOGS"))
	// The member's old connection keeps its binlog from being purged, until it is ended.
	var reader int
	require.NoError(t, primary.QueryRowContext(t.Context(), "SELECT id FROM performance_schema.processlist WHERE command LIKE 'Binlog Dump%' AND host LIKE ?",
		s.Pod(member).Status.PodIP+":%").Scan(&reader))
	require.NoError(t, harness.Exec(primary, fmt.Sprint("KILL ", reader)))
	received, err := harness.Value[string](s.Server(member), "SELECT @@gtid_executed")
	require.NoError(t, err)
	harness.Eventually(t, harness.Reaction, "what the member needs to be purged", func() error {
		return errors.Join(harness.Exec(primary, "PURGE BINARY LOGS BEFORE NOW() + INTERVAL 1 DAY"),
			harness.Returns(primary, "SELECT GTID_SUBSET(@@gtid_purged, "+mysql.QuoteString(received)+")", false))
	})
	heal()

	require.Contains(t, s.AwaitEvent("Rebuild", start).Message, "no longer has the binlogs")
}

func busyPrimaryIsLeftAlone(t *testing.T, s scene) {
	primary, epoch := s.store.Primary(), s.store.Get().Status.Epoch
	server, mysqld := s.Server(primary), s.Mysqld(primary)
	limit, err := harness.Value[int](server, "SELECT @@max_connections")
	require.NoError(t, err)
	require.NoError(t, harness.Exec(server, "SET GLOBAL max_connections = 20"))

	hogs := mysql.Open(net.JoinHostPort(s.Pod(primary).Status.PodIP, strconv.Itoa(mysql.Port)), s.Identity().ClientTLS(), nil)
	defer hogs.Close()
	for n := 0; ; n++ {
		conn, err := hogs.Conn(t.Context())
		if err != nil {
			require.EqualValues(t, 1040, mysql.ErrorNumber(err), "%v", err)
			break
		}
		defer conn.Close()
		require.Less(t, n, 30, "the limit is not enforced")
	}
	s.store.StaysPut(3*agentapi.Lease, epoch)
	require.Equal(t, mysqld, s.Mysqld(primary))
	require.NoError(t, harness.Exec(server, fmt.Sprint("SET GLOBAL max_connections = ", limit)))
}

func pauseStopsChangesButNotFailover(t *testing.T, c *harness.Cluster) {
	l := c.Node(0).Ledger()
	c.Edit(func(spec *v1alpha1.SQLClusterSpec) { spec.Paused, spec.Gateway.Replicas = true, 3 })
	c.Node(0).FailOver()
	c.AwaitWrites(l)
	harness.Consistently(t, 2*time.Second, "the change waits", func() error {
		return harness.Expect(len(c.Gateways()) == 2, "there are %d gateways", len(c.Gateways()))
	})

	c.Edit(func(spec *v1alpha1.SQLClusterSpec) { spec.Paused = false })
	c.Verify(l)
	require.Len(t, c.Gateways(), 3)
	c.Edit(func(spec *v1alpha1.SQLClusterSpec) { spec.Gateway.Replicas = 2 })
	c.AwaitReady()
}

func replacementsAreCapped(t *testing.T, c *harness.Cluster) {
	node, start := c.Node(0), time.Now()
	l, member, claims := node.Ledger(), node.Replicas()[0], c.Claims()
	c.Edit(func(spec *v1alpha1.SQLClusterSpec) {
		spec.Healing.ReplaceAfterSeconds, spec.Healing.MaxReplacements = 10, new(int32(1))
	})
	heal := c.Isolate(member)
	c.AwaitNewClaim(member, claims)
	heal()
	c.AwaitEvent("Replace", start)
	c.AwaitWhole()

	claim := v1alpha1.ClaimName(member)
	uid := c.Claims()[claim]
	heal = c.Isolate(member)
	harness.Consistently(t, 16*time.Second, "the member is not replaced again", func() error {
		return harness.Expect(c.Claims()[claim] == uid && len(node.Get().Status.Replacements) == 1, "status is %+v", node.Get().Status)
	})
	c.Edit(func(spec *v1alpha1.SQLClusterSpec) { spec.Healing.ReplaceAfterSeconds = 900 })
	heal()
	c.VerifyUnnoticed(l)
}

func TestDirtyVolumes24(t *testing.T) {
	harness.NewFixture(t, harness.Spec(1, 3)).UseNew(t, func(t *testing.T, c *harness.Cluster) {
		var agent harness.Process
		harness.Eventually(t, harness.Operation, "a member to be initialising", func() error {
			for _, pod := range c.Pods(map[string]string{v1alpha1.LabelStore: c.Node(0).Name}) {
				for _, p := range harness.Processes(pod) {
					if files, _ := os.ReadDir(p.Path("/data/mysql.new")); p.Init && len(files) > 0 {
						agent = p
						return nil
					}
				}
			}
			return errors.New("no /data/mysql.new has files")
		})
		// The next agent meets both what a new file system holds and a half-made data directory.
		require.NoError(t, os.Mkdir(agent.Path("/data/lost+found"), 0o700))
		c.Kill(agent)
		c.AwaitHealthy()

		node := c.Node(0)
		l, member := node.Ledger(), node.Replicas()[0]
		throttleClones(c, 8)
		c.LoseVolumes(member)
		node.AwaitCloning(member)
		awaitCopying(t, c, member)
		agent = c.Init(c.Pod(member))
		require.NoError(t, os.Mkdir(agent.Path("/data/lost+found"), 0o700))
		c.Kill(agent)
		throttleClones(c, 0)
		c.VerifyUnnoticed(l)
	})
}

func TestLostMajority(t *testing.T) {
	f := harness.NewFixture(t, harness.Spec(1, 3))
	f.Run(t, "only-the-primary-is-left", func(_ *testing.T, c *harness.Cluster) {
		l := c.Node(0).Ledger()
		c.LoseVolumes(c.Node(0).Replicas()...)
		c.AwaitWhole()
		c.Verify(l)
	})
	f.Run(t, "forced-promotion", func(t *testing.T, c *harness.Cluster) {
		node := c.Node(0)
		l, replicas := node.Ledger(), node.Replicas()
		// With the replicas level, the survivor has everything, though the store cannot prove it.
		c.Verify(l)
		c.LoseVolumes(node.Primary(), replicas[0])
		node.AwaitUnavailable(v1alpha1.ReasonDataLost)
		c.StaysClosed(2*time.Second, replicas[1])

		require.Contains(t, node.CLI("promote").Refused(t), "--accept-data-loss")
		node.CLI("promote", "--accept-data-loss").Must(t)
		require.Equal(t, replicas[1], node.Primary())
		c.AwaitWhole()
		c.Verify(node.Ledger(), l)
	})
	f.Run(t, "01-every-copy-gone", func(t *testing.T, c *harness.Cluster) {
		node := c.Node(0)
		c.Verify(node.Ledger())
		c.LoseVolumes(node.Members()...)
		node.AwaitUnavailable(v1alpha1.ReasonDataLost)
		c.Await("phase Failed", func(cluster *v1alpha1.SQLCluster) bool { return cluster.Status.Phase == v1alpha1.Failed })
		c.StaysClosed(8*time.Second, node.Members()...)
		require.NotEmpty(t, node.CLI("promote", "--accept-data-loss").Refused(t))
		require.Empty(t, node.Get().Status.Primary)
	})
}
