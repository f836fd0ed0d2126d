package harness

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"maps"
	"net"
	"strconv"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/shardwright/shardwright/internal/mysql"
	"github.com/shardwright/shardwright/internal/pki"
	"github.com/shardwright/shardwright/k8s/api/v1alpha1"
	"github.com/shardwright/shardwright/test/harness/ledger"
)

// Verify ends a scenario: the cluster heals under the first ledger's load, then every invariant is checked.
func (c *Cluster) Verify(ledgers ...*ledger.Ledger) {
	c.t.Helper()
	c.AwaitWhole()
	if !ledgers[0].Stopped() {
		c.AwaitWrites(ledgers[0])
	}
	for _, l := range ledgers {
		l.Stop()
	}
	c.AwaitHealthy()
	for _, l := range ledgers {
		require.NoError(c.t, l.Verify(context.Background()))
	}
}

// VerifyUnnoticed is Verify for a scenario in which no client may see an error.
func (c *Cluster) VerifyUnnoticed(l *ledger.Ledger) {
	c.t.Helper()
	c.Verify(l)
	require.Zero(c.t, l.Report().Errors(), "clients saw errors: %s", l.Report())
}

// AwaitWhole waits until the cluster is ready, and each store's status, labels and servers agree that it is whole.
func (c *Cluster) AwaitWhole() {
	c.t.Helper()
	c.AwaitReady()
	Eventually(c.t, Operation, "every store to be whole", func() error { return c.eachStore(storeView.checkRoles) })
}

// AwaitHealthy is AwaitWhole for a cluster without load, whose replicas must then equal their primaries.
func (c *Cluster) AwaitHealthy() {
	c.t.Helper()
	c.AwaitWhole()
	Eventually(c.t, Operation, "replicas to equal their primaries", func() error { return c.eachStore(storeView.checkContents) })
	Eventually(c.t, Reaction, "the gateways to answer", func() error {
		for _, pod := range c.Gateways() {
			if !PodReady(pod) {
				return fmt.Errorf("%s is not ready", pod.Name)
			}
		}
		return Exec(c.Admin().Open(c.t), "SHOW DATABASES")
	})
}

// storeView is one look at a store.
type storeView struct {
	ctx     context.Context
	store   v1alpha1.SQLStore
	pods    []corev1.Pod
	servers map[string]*sql.DB
}

func (c *Cluster) eachStore(check func(storeView) error) error {
	cluster, identity := c.Get(), c.Identity()
	for _, name := range cluster.Stores(cluster.Spec.Storage.Nodes) {
		if err := c.inspect(name, identity, check); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
	}
	return nil
}

func (c *Cluster) inspect(name string, identity *pki.Identity, check func(storeView) error) error {
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
	defer cancel()
	v := storeView{ctx: ctx, pods: c.Pods(map[string]string{v1alpha1.LabelStore: name}), servers: map[string]*sql.DB{}}
	if err := c.Read(name, &v.store); err != nil {
		return err
	}
	status, members := v.store.Status, v.store.Spec.Members
	if Condition(status.Conditions, v1alpha1.ConditionAvailable).Status != metav1.ConditionTrue || status.ReadyMembers != members ||
		len(v.pods) != int(members) || status.Term == nil || status.Term.Primary != status.Primary || status.Term.Voters != members {
		return fmt.Errorf("%d pods for %d members, term %+v, status %+v", len(v.pods), members, status.Term, status)
	}
	for _, pod := range v.pods {
		if !PodReady(pod) || pod.DeletionTimestamp != nil || pod.Status.PodIP == "" {
			return fmt.Errorf("pod %s is not ready", pod.Name)
		}
		db := mysql.Open(net.JoinHostPort(pod.Status.PodIP, strconv.Itoa(mysql.AdminPort)), identity.ClientTLS(), nil)
		defer db.Close()
		v.servers[pod.Name] = db
	}
	if v.servers[status.Primary] == nil {
		return fmt.Errorf("primary %q has no pod", status.Primary)
	}
	return check(v)
}

func (v storeView) checkRoles() error {
	status := v.store.Status
	for _, pod := range v.pods {
		role, state := v1alpha1.RoleReplica, v1alpha1.MemberFollowing
		facts := []string{"@@sync_binlog = 1", "@@innodb_flush_log_at_trx_commit = 1", "@@sync_relay_log = 1", "NOT @@relay_log_recovery"}
		if pod.Name == status.Primary {
			role, state = v1alpha1.RolePrimary, v1alpha1.MemberServing
			facts = append(facts, "NOT @@read_only", "@@server_uuid = "+mysql.QuoteString(status.Term.ServerUUID))
			if acks := len(v.pods) / 2; acks > 0 {
				facts = append(facts, "@@rpl_semi_sync_source_wait_point = 'AFTER_SYNC'", "@@rpl_semi_sync_source_timeout = 4294967295",
					"@@rpl_semi_sync_source_wait_for_replica_count = "+strconv.Itoa(acks),
					"(SELECT variable_value FROM performance_schema.global_status WHERE variable_name = 'Rpl_semi_sync_source_status') = 'ON'")
			}
		} else {
			facts = append(facts, "@@super_read_only", "@@rpl_semi_sync_replica_enabled",
				"EXISTS (SELECT 1 FROM performance_schema.replication_connection_status WHERE service_state = 'ON' AND source_uuid = "+mysql.QuoteString(status.Term.ServerUUID)+")")
		}
		if m := MemberStatus(status, pod.Name); pod.Labels[v1alpha1.LabelRole] != role || m.Role != role || m.State != state {
			return fmt.Errorf("%s should be a %s, but has label %q and status %+v", pod.Name, role, pod.Labels[v1alpha1.LabelRole], m)
		}
		for _, fact := range facts {
			var holds bool
			if err := v.servers[pod.Name].QueryRowContext(v.ctx, "SELECT "+fact).Scan(&holds); err != nil || !holds {
				return errors.Join(fmt.Errorf("on %s %s, this does not hold: %s", role, pod.Name, fact), err)
			}
		}
	}
	return nil
}

func (v storeView) checkContents() error {
	want, err := contents(v.ctx, v.servers[v.store.Status.Primary])
	if err != nil {
		return fmt.Errorf("%s: %w", v.store.Status.Primary, err)
	}
	for member, db := range v.servers {
		if member == v.store.Status.Primary {
			continue
		}
		got, err := contents(v.ctx, db)
		if err != nil {
			return fmt.Errorf("%s: %w", member, err)
		}
		if !maps.Equal(got, want) {
			return fmt.Errorf("%s has\n%v\nand the primary has\n%v", member, got, want)
		}
	}
	return nil
}

// contents returns a server's GTID set, and the checksum of each table that is not MySQL's own.
func contents(ctx context.Context, db *sql.DB) (map[string]string, error) {
	var executed string
	if err := db.QueryRowContext(ctx, "SELECT @@gtid_executed").Scan(&executed); err != nil {
		return nil, err
	}
	sums := map[string]string{"gtid_executed": executed}
	tables, err := pairs(ctx, db, `SELECT table_schema, table_name FROM information_schema.tables
		WHERE table_type = 'BASE TABLE' AND table_schema NOT IN ('mysql', 'sys', 'performance_schema')`)
	if err != nil {
		return nil, err
	}
	for _, table := range tables {
		var name, sum string
		if err := db.QueryRowContext(ctx, "CHECKSUM TABLE "+mysql.QuoteName(table[0])+"."+mysql.QuoteName(table[1])).Scan(&name, &sum); err != nil {
			return nil, err
		}
		sums[name] = sum
	}
	return sums, nil
}

func pairs(ctx context.Context, db *sql.DB, query string) ([][2]string, error) {
	rows, err := db.QueryContext(ctx, query)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	var all [][2]string
	for rows.Next() {
		var pair [2]string
		if err := rows.Scan(&pair[0], &pair[1]); err != nil {
			return nil, err
		}
		all = append(all, pair)
	}
	return all, rows.Err()
}

// StaysClosed asserts for a period that none of the members accepts writes. One that does not answer accepts none.
func (c *Cluster) StaysClosed(period time.Duration, members ...string) {
	c.t.Helper()
	servers := map[string]*sql.DB{}
	for _, member := range members {
		servers[member] = c.Server(member)
	}
	Consistently(c.t, period, fmt.Sprint(members, " stay read-only"), func() error {
		for member, db := range servers {
			if closed, err := Value[bool](db, "SELECT @@super_read_only"); err == nil && !closed {
				return fmt.Errorf("%s is writable", member)
			}
		}
		return nil
	})
}

// StaysPut asserts for a period that the store's epoch does not change.
func (s Store) StaysPut(period time.Duration, epoch int64) {
	s.c.t.Helper()
	Consistently(s.c.t, period, s.Name+" keeps its epoch", func() error {
		now := s.Get().Status.Epoch
		return Expect(now == epoch, "it went from %d to %d", epoch, now)
	})
}
