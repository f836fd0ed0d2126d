//go:build mysql

package gateway_test

import (
	"context"
	"database/sql"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	driver "github.com/go-sql-driver/mysql"
	"github.com/stretchr/testify/require"

	"github.com/shardwright/shardwright/internal/gateway"
	"github.com/shardwright/shardwright/internal/gateway/gatewaytest"
	"github.com/shardwright/shardwright/internal/metadb"
	"github.com/shardwright/shardwright/internal/mysql"
	"github.com/shardwright/shardwright/internal/mysqltest"
)

// The tests share one cluster with a metadata store, two nodes and two gateways. Node 1 has a replica.
var (
	cluster       *gatewaytest.Cluster
	replica       *mysqltest.Server
	first, second *gatewaytest.Gateway
)

var colocate = []metadb.Group{{Name: "shop", Databases: []string{"shop", "shop_*"}}}

func TestMain(m *testing.M) { mysqltest.Main(m, setUp) }

func setUp(ctx context.Context, fleet *mysqltest.Fleet) error {
	servers, err := fleet.Start(4)
	if err != nil {
		return err
	}
	replica = servers[3]
	if err := replica.Follow(ctx, servers[2]); err != nil {
		return err
	}
	if cluster, err = gatewaytest.New(ctx, fleet, servers[0], servers[1], servers[2]); err != nil {
		return err
	}
	if err := cluster.DB.SetSettings(ctx, 0, metadb.Settings{Colocate: colocate}); err != nil {
		return err
	}
	if first, err = cluster.StartGateway(nil); err != nil {
		return err
	}
	if second, err = cluster.StartGateway(nil); err != nil {
		return err
	}
	return cluster.Settled(ctx, 2)
}

func startGateway(t *testing.T, change func(*gateway.Gateway)) *gatewaytest.Gateway {
	t.Helper()
	g, err := cluster.StartGateway(change)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, g.Stop()) })
	return g
}

func applySettings(t *testing.T, settings metadb.Settings) {
	t.Helper()
	apply := func(settings metadb.Settings) {
		settings.Colocate = colocate
		require.NoError(t, cluster.DB.SetSettings(context.Background(), 0, settings))
		require.NoError(t, cluster.Settled(context.Background(), 2))
	}
	apply(settings)
	t.Cleanup(func() { apply(metadb.Settings{}) })
}

// client is one connection, which is never opened again behind the test's back.
type client struct {
	t *testing.T
	*sql.Conn
	pool *sql.DB
}

type option func(*driver.Config)

func as(user, password string) option {
	return func(c *driver.Config) { c.User, c.Passwd = user, password }
}
func in(database string) option { return func(c *driver.Config) { c.DBName = database } }
func withTLS(c *driver.Config)  { c.TLS = cluster.Fleet.Identity.AnonymousTLS() }
func multi(c *driver.Config)    { c.MultiStatements = true }

func pool(t *testing.T, g *gatewaytest.Gateway, options ...option) *sql.DB {
	t.Helper()
	config := driver.NewConfig()
	config.Addr, config.User, config.Passwd = g.Addr, gatewaytest.Admin.Name, gatewaytest.Admin.Password
	config.Logger, config.ReadTimeout = &driver.NopLogger{}, time.Minute
	for _, option := range options {
		option(config)
	}
	connector, err := driver.NewConnector(config)
	require.NoError(t, err)
	db := sql.OpenDB(connector)
	t.Cleanup(func() { _ = db.Close() })
	return db
}

func tryConnect(t *testing.T, g *gatewaytest.Gateway, options ...option) (*client, error) {
	t.Helper()
	db := pool(t, g, options...)
	conn, err := db.Conn(context.Background())
	if err != nil {
		return nil, err
	}
	c := &client{t: t, Conn: conn, pool: db}
	t.Cleanup(c.close)
	return c, nil
}

func connect(t *testing.T, g *gatewaytest.Gateway, options ...option) *client {
	t.Helper()
	c, err := tryConnect(t, g, options...)
	require.NoError(t, err)
	return c
}

func (c *client) close() {
	_ = c.Close()
	_ = c.pool.Close()
}

func (c *client) try(query string, args ...any) error {
	_, err := c.ExecContext(context.Background(), query, args...)
	return err
}

func (c *client) exec(queries ...string) {
	c.t.Helper()
	for _, query := range queries {
		require.NoError(c.t, c.try(query), query)
	}
}

// fails returns the message of the error that the query must get.
func (c *client) fails(code uint16, query string, args ...any) string {
	c.t.Helper()
	err := c.try(query, args...)
	requireCode(c.t, code, err, query)
	return err.Error()
}

func requireCode(t *testing.T, code uint16, err error, about ...string) {
	t.Helper()
	require.Error(t, err, about)
	require.Equal(t, int(code), int(mysql.ErrorNumber(err)), "%v: %v", about, err)
}

// rows returns each row with its values joined by commas.
func (c *client) rows(query string, args ...any) []string {
	c.t.Helper()
	return rowsOf(c.t, c.Conn, query, args...)
}

func (c *client) value(query string, args ...any) string {
	c.t.Helper()
	rows := c.rows(query, args...)
	require.Len(c.t, rows, 1, query)
	return rows[0]
}

type querier interface {
	QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error)
}

func rowsOf(t *testing.T, q querier, query string, args ...any) []string {
	t.Helper()
	rows, err := q.QueryContext(context.Background(), query, args...)
	require.NoError(t, err, query)
	defer rows.Close()
	all := readRows(t, rows)
	require.NoError(t, rows.Err(), query)
	return all
}

func readRows(t *testing.T, rows *sql.Rows) (all []string) {
	t.Helper()
	columns, err := rows.Columns()
	require.NoError(t, err)
	for rows.Next() {
		values, targets, texts := make([]sql.NullString, len(columns)), make([]any, len(columns)), make([]string, len(columns))
		for i := range values {
			targets[i] = &values[i]
		}
		require.NoError(t, rows.Scan(targets...))
		for i, value := range values {
			if texts[i] = value.String; !value.Valid {
				texts[i] = "NULL"
			}
		}
		all = append(all, strings.Join(texts, ","))
	}
	return all
}

var names atomic.Int64

func uniqueName(prefix string) string { return fmt.Sprint(prefix, names.Add(1)) }

func nodeOf(t *testing.T, name string) int {
	t.Helper()
	databases, err := cluster.DB.Databases(context.Background())
	require.NoError(t, err)
	for _, database := range databases {
		if database.Name == name {
			return database.Node
		}
	}
	return -1
}

// databaseOn creates databases until one lands on the node, and gives it a table t with the row (1, its name).
func databaseOn(t *testing.T, node int) string {
	t.Helper()
	c := connect(t, first)
	defer c.close()
	for {
		name := uniqueName("db")
		c.exec("CREATE DATABASE " + name)
		if nodeOf(t, name) == node {
			c.exec("CREATE TABLE "+name+".t (id INT AUTO_INCREMENT PRIMARY KEY, v LONGTEXT)", "INSERT INTO "+name+".t VALUES (1, '"+name+"')")
			return name
		}
	}
}

// twoDatabases returns a database on each node, and a function that puts their names in place of {a} and {b}.
func twoDatabases(t *testing.T) (a, b string, fill func(string) string) {
	t.Helper()
	a, b = databaseOn(t, 0), databaseOn(t, 1)
	return a, b, strings.NewReplacer("{a}", a, "{b}", b).Replace
}

// eventually is require.Eventually on the test's own goroutine, with a deadline that only a hang reaches.
func eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(10 * time.Millisecond) {
		require.True(t, time.Now().Before(deadline), what)
	}
}

// running waits until a statement that starts with prefix runs on a server.
func running(t *testing.T, server *mysqltest.Server, prefix string) {
	t.Helper()
	eventually(t, prefix+" runs", func() bool {
		return len(rowsOf(t, server.DB, "SELECT 1 FROM information_schema.PROCESSLIST WHERE INFO LIKE ?", prefix+"%")) > 0
	})
}

// background runs a statement while the test goes on.
func (c *client) background(query string) <-chan error {
	done := make(chan error, 1)
	go func() { done <- c.try(query) }()
	return done
}
