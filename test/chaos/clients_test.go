//go:build chaos

package chaos

import (
	"crypto/tls"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/shardwright/shardwright/k8s/api/v1alpha1"
	"github.com/shardwright/shardwright/k8s/objects"
	"github.com/shardwright/shardwright/test/harness"
)

func rotationLocksNobodyOut(t *testing.T, c *harness.Cluster) {
	node := c.Node(0)
	l, absent, workers := node.Ledger(), node.Replicas()[0], c.ControlPlane(harness.Worker)
	old := c.Admin()
	old.Database = node.Database()
	rotated := old
	rotated.Password = harness.Unique("rotated")
	heal := c.Isolate(absent)

	secret := c.Secret(v1alpha1.AdminSecret(c.Name))
	secret.Data["password"] = []byte(rotated.Password)
	epoch := c.Get().Status.Epoch
	require.NoError(t, c.Kube.Update(t.Context(), secret))
	// A rotation is short, so the kill may come just after its end.
	c.Await("the rotation to begin", func(cluster *v1alpha1.SQLCluster) bool { return cluster.Status.Epoch > epoch })
	c.Destroy(workers...)

	withOld, withNew := old.Open(t), rotated.Open(t)
	harness.Eventually(t, harness.Operation, "the new password to work", func() error {
		require.NoError(t, harness.Exec(withOld, "SHOW TABLES"), "the old password must work for a grace time")
		return harness.Exec(withNew, "SHOW TABLES")
	})
	heal()
	c.AwaitWhole()
	node.MakePrimary(absent)
	require.NoError(t, harness.Exec(withNew, "SHOW TABLES"))
	c.VerifyUnnoticed(l)
	c.AssertNoLeak(rotated.Password)
}

func certificateRenewsWithoutARestart(t *testing.T, c *harness.Cluster) {
	node := c.Node(0)
	l, pods, old := node.Ledger(), harness.Incarnations(c.Pods(nil)...), c.Identity()
	c.Kubectl("annotate", "secret", v1alpha1.TLSSecret(c.Name), "--overwrite", objects.AnnotationRenewAt+"=2000-01-01T00:00:00Z").Must(t)

	renewed := old.AnonymousTLS()
	renewed.VerifyConnection = func(state tls.ConnectionState) error {
		return harness.Expect(!state.PeerCertificates[0].Equal(old.Certificate().Leaf), "it still has the old certificate")
	}
	for _, pod := range append(c.Gateways(), c.Pod(node.Primary())) {
		login := c.Admin()
		login.Host, login.TLS = pod.Status.PodIP, renewed
		db := login.Open(t)
		harness.Eventually(t, harness.Operation, pod.Name+" to renew", func() error { return harness.Exec(db, "DO 1") })
	}
	node.MakePrimary(node.Replicas()[0])
	c.VerifyUnnoticed(l)
	require.Equal(t, pods, harness.Incarnations(c.Pods(nil)...))
}

func deletedSecretIsNotRegenerated(t *testing.T, c *harness.Cluster) {
	l, secret := c.Node(0).Ledger(), c.Secret(v1alpha1.AdminSecret(c.Name))
	require.NoError(t, c.Kube.Delete(t.Context(), secret))
	require.Contains(t, c.AwaitSpecValid(metav1.ConditionFalse), secret.Name)
	harness.Consistently(t, 3*time.Second, "the Secret stays deleted", func() error { return c.Absent(secret.Name, &corev1.Secret{}) })

	secret.UID, secret.ResourceVersion = "", ""
	require.NoError(t, c.Kube.Create(t.Context(), secret))
	c.AwaitSpecValid(metav1.ConditionTrue)
	c.VerifyUnnoticed(l)
}

func loginsWorkWithColdCaches(t *testing.T, c *harness.Cluster) {
	node := c.Node(0)
	// An account for each kind of connection, so that neither warms a cache for the other.
	plain := harness.Login{Host: c.Admin().Host, User: harness.Unique("plain"), Password: harness.Unique("password"), Database: node.Database()}
	secure := plain
	secure.User, secure.TLS = harness.Unique("secure"), c.Identity().AnonymousTLS()
	for _, login := range []harness.Login{plain, secure} {
		require.NoError(t, harness.Exec(c.Admin().Open(t),
			fmt.Sprintf("CREATE USER %s IDENTIFIED WITH caching_sha2_password BY '%s'", login.User, login.Password),
			fmt.Sprintf("GRANT SELECT ON %s.* TO %s", login.Database, login.User)))
	}
	logIn := func() {
		c.AwaitHealthy()
		for _, gateway := range c.Gateways() {
			for _, login := range []harness.Login{plain, secure} {
				login.Host = gateway.Status.PodIP
				require.NoError(t, harness.Returns(login.Open(t), "SELECT CURRENT_USER()", login.User+"@%"))
				login.Password += "wrong"
				require.ErrorContains(t, harness.Exec(login.Open(t), "DO 1"), "1045")
			}
		}
	}
	logIn()

	c.Destroy(c.Gateways()...)
	harness.Eventually(t, harness.Operation, "new gateways", func() error {
		return harness.Expect(len(c.Gateways()) == 2, "there are %d", len(c.Gateways()))
	})
	logIn()

	l := node.Ledger()
	node.FailOver()
	c.Verify(l)
	logIn()
	require.Equal(t, "1\n", secure.MySQL("SET @left_over = 1;\nresetconnection\nSELECT @left_over IS NULL;\n").Must(t))
}

func sessionStateIsNeverLostSilently(t *testing.T, c *harness.Cluster) {
	node, login := c.Node(0), c.Admin()
	login.Database = node.Database()
	l, db, table := node.Ledger(), login.Open(t), harness.Unique("counter")

	carried := harness.Session(t, db)
	require.NoError(t, harness.Exec(carried, "SET time_zone = '+05:00'",
		"CREATE TABLE "+table+" (id INT AUTO_INCREMENT PRIMARY KEY) AUTO_INCREMENT = 41", "INSERT INTO "+table+" VALUES ()"))
	prepared, err := carried.PrepareContext(t.Context(), "SELECT id + ? FROM "+table)
	require.NoError(t, err)
	defer prepared.Close()

	// These sessions may keep their state or be closed.
	var afterwards []func()
	for _, state := range []struct{ set, holds string }{
		{"SET @kept = 7", "SELECT @kept <=> 7"},
		{"CREATE TEMPORARY TABLE scratch AS SELECT 7 AS n", "SELECT n = 7 FROM scratch"},
		{"DO GET_LOCK('kept', 0)", "SELECT IS_USED_LOCK('kept') IS NOT NULL"},
	} {
		conn := harness.Session(t, db)
		require.NoError(t, harness.Exec(conn, state.set))
		afterwards = append(afterwards, func() {
			if err := harness.Returns(conn, state.holds, true); err != nil {
				t.Logf("after %q: %v", state.set, err)
				require.Error(t, harness.Exec(conn, "DO 1"), "the session lost its state and stayed open")
			}
		})
	}

	node.MakePrimary(node.Replicas()[0])
	require.NoError(t, harness.Returns(carried, "SELECT @@server_uuid", node.Get().Status.Term.ServerUUID))
	require.NoError(t, harness.Returns(carried, "SELECT CONCAT_WS(' ', @@time_zone, LAST_INSERT_ID(), DATABASE())", "+05:00 41 "+login.Database))
	var sum int
	require.NoError(t, prepared.QueryRowContext(t.Context(), 1).Scan(&sum))
	require.Equal(t, 42, sum)
	for _, check := range afterwards {
		check()
	}
	c.VerifyUnnoticed(l)
}

func scheduledEventsOutliveTheirPrimary(t *testing.T, c *harness.Cluster) {
	node, login := c.Node(0), c.Admin()
	login.Database = node.Database()
	db := login.Open(t)
	require.NoError(t, harness.Exec(db, "CREATE TABLE ticks (event VARCHAR(10), server CHAR(36))",
		"CREATE EVENT `tick's` ON SCHEDULE EVERY 1 SECOND DO INSERT INTO ticks VALUES ('enabled', @@server_uuid)",
		"CREATE EVENT idle ON SCHEDULE EVERY 1 SECOND DISABLE DO INSERT INTO ticks VALUES ('disabled', @@server_uuid)"))

	for _, promote := range []func(){func() { node.MakePrimary(node.Replicas()[0]) }, node.FailOver} {
		promote()
		require.NoError(t, harness.Exec(db, "DELETE FROM ticks"))
		harness.Eventually(t, harness.Reaction, "the event to run on the new primary", func() error {
			return harness.Returns(db, "SELECT COUNT(*) > 1 FROM ticks WHERE server = @@server_uuid", true)
		})
		require.NoError(t, harness.Returns(db, "SELECT GROUP_CONCAT(DISTINCT event) FROM ticks", "enabled"))
		require.NoError(t, harness.Returns(db, "SELECT GROUP_CONCAT(DISTINCT definer) FROM information_schema.events WHERE event_schema = DATABASE()", "admin@%"))
		c.AwaitWhole()
	}
	require.NoError(t, harness.Exec(db, "DROP EVENT `tick's`"))
}
