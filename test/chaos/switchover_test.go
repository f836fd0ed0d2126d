//go:build chaos

package chaos

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/shardwright/shardwright/internal/mysql"
	"github.com/shardwright/shardwright/test/harness"
)

func demotedPrimaryRefusesEveryone(t *testing.T, s scene) {
	old := s.store.Primary()
	server := s.Server(old)
	privileged := s.DirectLedger(server, s.database)
	s.store.MakePrimary(s.store.Replicas()[0])
	demoted := time.Now()
	harness.Eventually(t, harness.Reaction, "a privileged write to be refused", func() error {
		report := privileged.Since(demoted)
		return harness.Expect(mysql.ErrorNumber(report.LastError) == 1290, "%s", report)
	})

	// Nothing but its own settings and agent can keep a restarted server closed.
	restart := s.Resize(harness.Watcher, 0)
	before := s.Mysqld(old)
	s.Kill(before)
	harness.Eventually(t, harness.Operation, "mysqld to restart", func() error {
		if s.Mysqld(old) == before {
			return errors.New("it has not ended yet")
		}
		closed, err := harness.Value[bool](server, "SELECT @@super_read_only")
		require.True(t, err != nil || closed, "%s started writable", old)
		return err
	})
	restart()
	require.Zero(t, privileged.Since(demoted).Acknowledged)
	s.Verify(s.ledger, privileged)
}

func switchoverToAStalledReplicaEnds(t *testing.T, s scene) {
	primary, target := s.store.Primary(), s.store.Replicas()[0]
	release := s.StallApplier(target, s.ledger)
	s.AwaitWrites(s.ledger)

	require.Contains(t, s.store.CLI("switchover", "--to", target).Refused(t), target)
	s.AwaitWrites(s.ledger)
	require.Equal(t, primary, s.store.Primary())
	s.store.StaysPut(3*time.Second, s.store.Get().Status.Epoch)
	release()

	// A replica that was pointed at the wrong source is either refused or put right first.
	s.AwaitWhole()
	wrong := s.Pod(s.store.Replicas()[1]).Status.PodIP
	server := s.Server(target)
	harness.Eventually(t, harness.Reaction, "the replica to be pointed elsewhere", func() error {
		return harness.Exec(server, "STOP REPLICA IO_THREAD", "CHANGE REPLICATION SOURCE TO SOURCE_HOST = '"+wrong+"'", "START REPLICA IO_THREAD")
	})
	_, err := s.store.CLI("switchover", "--to", target).Run()
	t.Logf("switchover to the misdirected replica: %v", err)
	s.AwaitWhole()
	s.AwaitWrites(s.ledger)
}

func switchoverNamesItsBlocker(t *testing.T, s scene) {
	primary, server := s.store.Primary(), s.store.PrimaryServer()
	table := s.database + "." + harness.Unique("blocked")
	require.NoError(t, harness.Exec(s.clients, "CREATE TABLE "+table+" (id INT PRIMARY KEY, n INT)", "INSERT INTO "+table+" VALUES (1, 0)"))

	for _, statement := range []string{"UPDATE " + table + " SET n = SLEEP(300)", "SELECT * FROM " + table + " FOR UPDATE"} {
		conn := harness.Session(t, s.clients)
		require.NoError(t, harness.Exec(conn, "BEGIN"))
		ended := make(chan error, 1)
		go func() {
			_, err := conn.ExecContext(t.Context(), statement)
			ended <- err
		}()
		var blocker int
		harness.Eventually(t, harness.Reaction, "the transaction to be old", func() (err error) {
			blocker, err = harness.Value[int](server, `SELECT trx_mysql_thread_id FROM information_schema.innodb_trx
				WHERE trx_rows_locked > 0 AND trx_started < NOW() - INTERVAL 1 SECOND`)
			return err
		})

		require.Contains(t, s.store.CLI("switchover").Refused(t), fmt.Sprint("connection ", blocker))
		s.AwaitWrites(s.ledger)
		require.Equal(t, primary, s.store.Primary())
		require.NoError(t, harness.Returns(server, "SELECT COUNT(*) FROM performance_schema.metadata_locks WHERE lock_status = 'PENDING'", 0))

		require.NoError(t, harness.Exec(server, fmt.Sprint("KILL ", blocker)), "a refused switchover must leave its blocker alone")
		t.Logf("%s: %v", statement, <-ended)
	}
}

func evictionSwitchesOverFirst(t *testing.T, s scene) {
	evict := func(member string, dryRun ...string) error {
		pod := s.Pod(member)
		eviction := &policyv1.Eviction{ObjectMeta: s.Meta(member), DeleteOptions: &metav1.DeleteOptions{DryRun: dryRun}}
		return s.Kube.SubResource("eviction").Create(context.Background(), &pod, eviction)
	}
	for _, member := range s.store.Members() {
		s.store.MakePrimary(member)
		other := s.store.Replicas()[0]
		// As in a drain, an eviction is tried again while the budget has yet to see the last pod return.
		harness.Eventually(t, harness.Reaction, "the eviction of "+member, func() error { return evict(member) })
		err := evict(other, metav1.DryRunAll)
		require.True(t, apierrors.IsTooManyRequests(err), "a second member could be evicted: %v", err)

		s.store.AwaitPrimaryOtherThan(member)
		s.AwaitWhole()
		s.AwaitWrites(s.ledger)
	}
	if !s.direct {
		require.Zero(t, s.ledger.Report().Errors(), "%s", s.ledger.Report())
	}
}
