//go:build chaos

package chaos

import (
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/shardwright/shardwright/internal/agentapi"
	"github.com/shardwright/shardwright/k8s/api/v1alpha1"
	"github.com/shardwright/shardwright/test/harness"
	"github.com/shardwright/shardwright/test/harness/ledger"
)

// pastTheLease is long enough for a promotion that should not happen to have happened.
const pastTheLease = agentapi.Lease + 2*time.Second

func primaryLosesItsVolume(_ *testing.T, s scene) {
	s.store.MakePrimary(s.store.Member(0))
	// The second round meets whichever ordinal the first promoted.
	for range 2 {
		old, start := s.store.Primary(), time.Now()
		s.LoseVolumes(old)
		s.store.AwaitPrimaryOtherThan(old)
		s.AwaitEvent("Rebuild", start)
		s.AwaitWhole()
		s.AwaitWrites(s.ledger)
	}
}

func isolatedPrimaryAcknowledgesNothing(t *testing.T, s scene) {
	old, gateways := s.store.Primary(), s.Gateways()
	var inside, outside *ledger.Ledger
	if s.direct {
		inside, outside = s.DirectLedger(s.Server(old), s.database), s.ledger
	} else {
		through := func(gateway int) *ledger.Ledger {
			login := s.Admin()
			login.Host = gateways[gateway].Status.PodIP
			return s.StartLedger(login.Open(t), ledger.Config{Database: s.database, Clients: 1, Timeout: ledger.GatewayTimeout})
		}
		inside, outside = through(0), through(1)
	}

	heal := s.Isolate(old, gateways[0].Name)
	cut := time.Now()
	s.store.AwaitPrimaryOtherThan(old)
	s.AwaitWrites(outside)
	harness.Consistently(t, 3*time.Second, "the isolated side acknowledges nothing", func() error {
		return harness.Expect(inside.Since(cut).Acknowledged == 0, "%s", inside.Since(cut))
	})
	heal()

	s.Verify(outside, inside, s.ledger)
	require.NotEqual(t, old, s.store.Primary())
}

func promotionAppliesEverythingFirst(_ *testing.T, s scene) {
	old, replicas := s.store.Primary(), s.store.Replicas()
	first, second := s.StallApplier(replicas[0], s.ledger), s.StallApplier(replicas[1], s.ledger)
	s.AwaitWrites(s.ledger)

	heal := s.Crash(old)
	s.StaysClosed(pastTheLease, replicas...)
	first()
	second()
	s.store.AwaitPrimaryOtherThan(old)
	s.AwaitWrites(s.ledger)
	heal()
}

// The last commits are only in one replica's relay log, and that replica is killed too.
func promotionWaitsForTheOnlyWitness(t *testing.T, s scene) {
	old, replicas := s.store.Primary(), s.store.Replicas()
	witness, stale := replicas[0], replicas[1]
	healStale := s.Isolate(stale)
	s.StallApplier(witness, s.ledger)
	s.AwaitWrites(s.ledger)

	healOld := s.Crash(old)
	healWitness := s.Crash(witness)
	healStale()
	s.store.AwaitUnavailable(v1alpha1.ReasonMajorityLost, v1alpha1.ReasonPromoting)
	s.StaysClosed(pastTheLease, stale)

	healWitness()
	require.Equal(t, witness, s.store.AwaitPrimaryOtherThan(old))
	healOld()
}

func waitingCommitsAreNeverAcknowledged(t *testing.T, s scene) {
	old, start := s.store.Primary(), time.Now()
	server := s.Server(old)
	unblock := s.BlockReplication(old)
	harness.Eventually(t, harness.Reaction, "a commit to wait for its acknowledgement", func() error {
		return harness.Returns(server, "SELECT COUNT(*) > 0 FROM performance_schema.processlist WHERE state LIKE 'Waiting for semi-sync ACK%'", true)
	})

	heal := s.Isolate(old)
	s.store.AwaitPrimaryOtherThan(old)
	s.AwaitWrites(s.ledger)
	unblock()
	heal()

	// The old primary holds the commits that waited, so only a clone can make it equal.
	s.AwaitEvent("Rebuild", start)
	s.Verify(s.ledger)
	require.Positive(t, s.ledger.Report().Errors(), "the commits that waited must get an error")
}

// Nothing else is wrong with the primary, so only its replicas can tell that it is useless.
func halfSentTransactionIsAbandoned(t *testing.T, s scene) {
	old, table := s.store.Primary(), s.database+"."+harness.Unique("bulk")
	require.NoError(t, harness.Exec(s.clients, "CREATE TABLE "+table+" (id INT PRIMARY KEY, filler MEDIUMTEXT)"))
	server := s.Server(old)
	heal := s.BlockReplicationAfter(old, 8)
	bulk := make(chan error, 1)
	go func() {
		_, err := server.ExecContext(t.Context(), "INSERT INTO "+table+
			" WITH RECURSIVE n (id) AS (SELECT 1 UNION ALL SELECT id + 1 FROM n WHERE id < 1000) SELECT id, REPEAT('x', 20000) FROM n")
		bulk <- err
	}()

	s.store.AwaitPrimaryOtherThan(old)
	require.Error(t, <-bulk)
	heal()
	// The half that arrived must hold no lock, on the new primary or on its replica.
	require.NoError(t, harness.Exec(s.store.PrimaryServer(), "INSERT INTO "+table+" VALUES (1, 'again')"))
	require.NoError(t, harness.Returns(s.store.PrimaryServer(), "SELECT COUNT(*) FROM "+table, 1))
}

func blipsChangeNothing(t *testing.T, s scene) {
	primary, epoch, runs := s.store.Primary(), s.store.Get().Status.Epoch, s.Runs()
	for _, member := range slices.Repeat(append(s.store.Replicas(), primary, primary), 5) {
		heal := s.Isolate(member)
		s.store.StaysPut(time.Second, epoch)
		heal()
		s.AwaitWrites(s.ledger)
		// Without a pause, two blips would be one partition.
		s.store.StaysPut(time.Second, epoch)
	}
	require.Len(t, s.Runs(), len(runs), "a blip started a workflow")
	require.Zero(t, s.ledger.Report().Errors(), "%s", s.ledger.Report())
}

func errantReplicaIsCloned(t *testing.T, s scene) {
	member, database, start := s.store.Replicas()[0], harness.Unique("errant"), time.Now()
	server := s.Server(member)
	// The agent may close the server again between the statements.
	harness.Eventually(t, harness.Reaction, "a write on a replica", func() error {
		return harness.Exec(server, "SET GLOBAL super_read_only = OFF", "CREATE DATABASE IF NOT EXISTS "+database, "SET GLOBAL super_read_only = ON")
	})
	// This may succeed, but only once the member has been cloned.
	_, err := s.store.CLI("switchover", "--to", member).Run()
	t.Logf("switchover to the errant member: %v", err)

	require.Equal(t, "Warning", s.AwaitEvent("ErrantTransactions", start).Type)
	s.AwaitEvent("Rebuild", start)
	for _, member := range s.store.Members() {
		server := s.Server(member)
		harness.Eventually(t, harness.Operation, member+" to be without the errant write", func() error {
			return harness.Returns(server, "SELECT COUNT(*) FROM information_schema.schemata WHERE schema_name = '"+database+"'", 0)
		})
	}
}

func staleMemberIsNotPromoted(t *testing.T, s scene) {
	s.store.FailOver()
	s.AwaitWhole()
	stale := s.store.Replicas()[0]
	fresh := slices.DeleteFunc(s.store.Members(), func(member string) bool { return member == stale })
	healStale := s.Isolate(stale)
	s.AwaitWrites(s.ledger)

	// A container that restarts keeps its address, so the partitions decide who is seen first.
	first, second := s.Isolate(fresh[0]), s.Isolate(fresh[1])
	old := s.Mysqld(stale)
	s.Kill(s.Init(s.Pod(stale)), s.Init(s.Pod(fresh[0])), s.Init(s.Pod(fresh[1])))
	healStale()
	server := s.Server(stale)
	harness.Eventually(t, harness.Operation, "the stale member to start", func() error {
		if s.Mysqld(stale) == old {
			return errors.New("it has not ended yet")
		}
		return harness.Exec(server, "DO 1")
	})
	s.store.AwaitUnavailable(v1alpha1.ReasonMajorityLost, v1alpha1.ReasonPromoting)
	s.StaysClosed(pastTheLease, stale)
	first()
	second()
}

func everythingRestartsAtOnce(_ *testing.T, c *harness.Cluster) {
	node, metadata := c.Node(0).Ledger(), c.DirectLedger(c.Metadata().PrimaryServer(), "ledger")
	c.Destroy(slices.Concat(c.Pods(nil), c.ControlPlane(harness.Worker), c.ControlPlane(harness.Watcher))...)
	c.ControlPlane(harness.Watcher)
	c.AwaitWhole()
	c.AwaitWrites(metadata)
	c.Verify(node, metadata)
}

func frozenWorkerPromotesNoSecondPrimary(t *testing.T, s scene) {
	old, worker := s.store.Primary(), s.ControlPlane(harness.Worker)[0]
	process := s.Init(worker)
	// Its calls to the agents are held up, so that it can be caught between its claim and its fence.
	unblock := s.BlockAgents(worker)
	heal := s.Crash(old)
	s.store.Await(harness.Reaction, "a promotion to begin", func(status v1alpha1.SQLStoreStatus) bool { return status.Epoch > status.Term.Epoch })

	thaw := s.Freeze(process)
	unblock()
	s.store.Await(harness.Operation, "the retry to promote", func(status v1alpha1.SQLStoreStatus) bool {
		return status.Primary != "" && status.Primary != old
	})
	primary := s.store.Primary()
	s.AwaitWrites(s.ledger)

	thaw()
	s.StaysClosed(pastTheLease, s.store.Replicas()...)
	require.Equal(t, primary, s.store.Primary())
	heal()
}

func cutOffWatcherCausesNoFailover(_ *testing.T, s scene) {
	epoch := s.store.Get().Status.Epoch
	heal := s.BlockAgents(s.ControlPlane(harness.Watcher)[0])
	s.store.StaysPut(pastTheLease, epoch)
	s.AwaitWrites(s.ledger)
	heal()
	s.AwaitWhole()
	s.store.StaysPut(time.Second, epoch)
}

func failoverNeedsNoTemporal(_ *testing.T, s scene) {
	start := s.StopTemporal()
	s.AwaitWrites(s.ledger)
	s.store.FailOver()
	s.AwaitWrites(s.ledger)
	start()
}

func databasesServeWithoutTheMetadataStore(t *testing.T, c *harness.Cluster) {
	node := c.Node(0)
	l, old := node.Ledger(), harness.Incarnations(c.Gateways()...)
	// A gateway that starts reads the list of nodes from its ConfigMap, and its routes from the nodes.
	heal := c.Isolate(c.Metadata().Members()...)
	c.AwaitWrites(l)
	c.Destroy(c.Gateways()...)
	harness.Eventually(t, harness.Operation, "new gateways to be ready", func() error {
		ready := slices.DeleteFunc(c.Gateways(), func(pod corev1.Pod) bool { return !harness.PodReady(pod) || old[pod.Name] != "" })
		return harness.Expect(len(ready) == len(old), "%d are", len(ready))
	})
	c.AwaitWrites(l)
	node.FailOver()
	c.AwaitWrites(l)
	heal()
	c.Verify(l)
}
