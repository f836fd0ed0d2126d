package harness

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"database/sql"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	driver "github.com/go-sql-driver/mysql"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/shardwright/shardwright/internal/mysql"
	"github.com/shardwright/shardwright/internal/pki"
	"github.com/shardwright/shardwright/k8s/api/v1alpha1"
	"github.com/shardwright/shardwright/test/harness/ledger"
)

// Login is what a client needs to connect.
type Login struct {
	Host, User, Password, Database string
	// TLS is nil for a plain connection.
	TLS *tls.Config
}

// Secret reads a Secret.
func (c *Cluster) Secret(name string) *corev1.Secret {
	c.t.Helper()
	var secret corev1.Secret
	require.NoError(c.t, c.Read(name, &secret))
	return &secret
}

// Identity is the one that the cluster's own pods have.
func (c *Cluster) Identity() *pki.Identity {
	c.t.Helper()
	identity, err := pki.New(pki.FilesFrom(c.Secret(v1alpha1.TLSSecret(c.Name)).Data))
	require.NoError(c.t, err)
	return identity
}

// Admin is the admin account at the Service.
func (c *Cluster) Admin() Login {
	c.t.Helper()
	var service corev1.Service
	require.NoError(c.t, c.Read(c.Name, &service))
	data := c.Secret(v1alpha1.AdminSecret(c.Name)).Data
	return Login{Host: service.Spec.ClusterIP, User: string(data["username"]), Password: string(data["password"])}
}

// Open returns a pool that logs in anew for each use, and is closed with the test.
func (l Login) Open(t *testing.T) *sql.DB {
	t.Helper()
	config := driver.NewConfig()
	config.Net, config.Addr = "tcp", net.JoinHostPort(l.Host, strconv.Itoa(mysql.Port))
	config.User, config.Passwd, config.DBName, config.TLS = l.User, l.Password, l.Database, l.TLS
	config.Timeout, config.Logger = time.Second, &driver.NopLogger{}
	connector, err := driver.NewConnector(config)
	require.NoError(t, err)
	return unpooled(t, sql.OpenDB(connector))
}

func unpooled(t *testing.T, db *sql.DB) *sql.DB {
	db.SetMaxIdleConns(0)
	t.Cleanup(func() { _ = db.Close() })
	return db
}

// MySQL is the stock client, running statements in batch mode.
func (l Login) MySQL(statements string, options ...string) Command {
	args := append([]string{"mysql", "--no-defaults", "--batch", "--skip-column-names", "--host", l.Host, "--user", l.User}, options...)
	if l.Database != "" {
		args = append(args, "--database", l.Database)
	}
	return Command{Args: args, Stdin: statements, Env: []string{"MYSQL_PWD=" + l.Password}}
}

// Sysbench is sysbench on the login's database.
func (l Login) Sysbench(t *testing.T, args ...string) Command {
	t.Helper()
	file := filepath.Join(t.TempDir(), "sysbench.conf")
	config := fmt.Sprintf("db-driver=mysql\nmysql-host=%s\nmysql-user=%s\nmysql-password=%s\nmysql-db=%s\n", l.Host, l.User, l.Password, l.Database)
	require.NoError(t, os.WriteFile(file, []byte(config), 0o600))
	return Cmd(append([]string{"sysbench", "--config-file=" + file}, args...)...)
}

// Server reaches a member as the system account, at whatever address its pod has.
func (c *Cluster) Server(member string) *sql.DB {
	c.t.Helper()
	return c.system(func() (string, error) { return member, nil })
}

// PrimaryServer reaches, as the system account, whichever member is primary when a connection is made.
func (s Store) PrimaryServer() *sql.DB {
	s.c.t.Helper()
	return s.c.system(func() (string, error) {
		var store v1alpha1.SQLStore
		if err := s.c.Read(s.Name, &store); err != nil {
			return "", err
		}
		return store.Status.Primary, Expect(store.Status.Primary != "", "%s has no primary", s.Name)
	})
}

func (c *Cluster) system(choose func() (string, error)) *sql.DB {
	c.t.Helper()
	dial := func(ctx context.Context, network, _ string) (net.Conn, error) {
		member, err := choose()
		if err != nil {
			return nil, err
		}
		var pod corev1.Pod
		if err := c.Read(member, &pod); err != nil {
			return nil, err
		}
		if pod.Status.PodIP == "" {
			return nil, fmt.Errorf("%s has no address", member)
		}
		return (&net.Dialer{}).DialContext(ctx, network, net.JoinHostPort(pod.Status.PodIP, strconv.Itoa(mysql.AdminPort)))
	}
	return unpooled(c.t, mysql.Open("member", c.Identity().ClientTLS(), dial))
}

// Querier is a pool or a connection.
type Querier interface {
	ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error)
	QueryRowContext(ctx context.Context, query string, args ...any) *sql.Row
}

// Exec runs statements in order, each with a deadline.
func Exec(db Querier, statements ...string) error {
	for _, statement := range statements {
		ctx, cancel := context.WithTimeout(context.Background(), ledger.GatewayTimeout)
		_, err := db.ExecContext(ctx, statement)
		cancel()
		if err != nil {
			return fmt.Errorf("%s: %w", statement, err)
		}
	}
	return nil
}

// Value runs a query that returns one value, with a deadline.
func Value[T any](db Querier, query string) (T, error) {
	ctx, cancel := context.WithTimeout(context.Background(), ledger.GatewayTimeout)
	defer cancel()
	var value T
	if err := db.QueryRowContext(ctx, query).Scan(&value); err != nil {
		return value, fmt.Errorf("%s: %w", query, err)
	}
	return value, nil
}

// Returns is nil if a query's one value is want.
func Returns[T comparable](db Querier, query string, want T) error {
	got, err := Value[T](db, query)
	if err != nil {
		return err
	}
	return Expect(got == want, "%s returned %v, not %v", query, got, want)
}

// Session returns one connection, which is closed with the test.
func Session(t *testing.T, db *sql.DB) *sql.Conn {
	t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), ledger.GatewayTimeout)
	defer cancel()
	conn, err := db.Conn(ctx)
	require.NoError(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	return conn
}

// Unique returns a name that no other test uses.
func Unique(prefix string) string { return prefix + "_" + strings.ToLower(rand.Text()[:6]) }

// Database returns a database on this storage node, creating as many as it takes to get one there.
func (s Store) Database() string {
	s.c.t.Helper()
	db := s.c.Admin().Open(s.c.t)
	for range 20 {
		for name, store := range s.c.Placement() {
			if store == s.Name && strings.HasPrefix(name, "tenant_") {
				return name
			}
		}
		require.NoError(s.c.t, Exec(db, "CREATE DATABASE "+Unique("tenant")))
	}
	s.c.t.Fatalf("none of 20 new databases went to %s: %v", s.Name, s.c.Placement())
	return ""
}

// Ledger starts two clients that write to this storage node through the Service.
func (s Store) Ledger() *ledger.Ledger {
	s.c.t.Helper()
	return s.c.StartLedger(s.c.Admin().Open(s.c.t), ledger.Config{Database: s.Database(), Clients: 2, Timeout: ledger.GatewayTimeout})
}

// DirectLedger starts a client that passes no gateway, so that nothing holds its writes.
func (c *Cluster) DirectLedger(server *sql.DB, database string) *ledger.Ledger {
	c.t.Helper()
	return c.StartLedger(server, ledger.Config{Database: database, Clients: 1, Timeout: 3 * time.Second})
}

// StartLedger returns once writes are flowing. The ledger is stopped with the test.
func (c *Cluster) StartLedger(db *sql.DB, config ledger.Config) *ledger.Ledger {
	c.t.Helper()
	l, err := ledger.Start(context.Background(), db, config)
	require.NoError(c.t, err)
	c.t.Cleanup(func() {
		l.Stop()
		c.t.Logf("%s: %s", l.Table(), l.Report())
	})
	c.AwaitWrites(l)
	return l
}

// AwaitWrites waits until ten writes that are sent from now on have been acknowledged.
func (c *Cluster) AwaitWrites(l *ledger.Ledger) {
	c.t.Helper()
	start := time.Now()
	Eventually(c.t, Reaction, "writes to be acknowledged", func() error {
		report := l.Since(start)
		return Expect(report.Acknowledged >= 10, "since the wait began: %s", report)
	})
}
