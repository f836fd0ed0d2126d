//go:build mysql

package gateway_test

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shardwright/shardwright/internal/gateway"
	gatewaycluster "github.com/shardwright/shardwright/internal/gateway/cluster"
	"github.com/shardwright/shardwright/internal/gateway/gatewaytest"
	"github.com/shardwright/shardwright/internal/metadb"
	"github.com/shardwright/shardwright/internal/mysql"
)

func ready(t *testing.T, g *gatewaytest.Gateway) bool {
	t.Helper()
	response, err := http.Get("http://" + g.HealthAddr + "/readyz")
	require.NoError(t, err)
	defer response.Body.Close()
	return response.StatusCode == http.StatusOK
}

// holders returns the nodes that have a database, and those that say they own it.
func holders(t *testing.T, name string) (have, own []int) {
	t.Helper()
	for i, node := range cluster.Nodes {
		if len(rowsOf(t, node.DB, "SELECT 1 FROM information_schema.SCHEMATA WHERE SCHEMA_NAME = ?", name)) > 0 {
			have = append(have, i)
		}
		owned, err := metadb.NewLocal(node.DB).Owned(context.Background())
		require.NoError(t, err)
		if slices.Contains(owned, name) {
			own = append(own, i)
		}
	}
	return have, own
}

func requireAgreement(t *testing.T, name string) {
	t.Helper()
	var want []int
	if node := nodeOf(t, name); node >= 0 {
		want = []int{node}
	}
	have, own := holders(t, name)
	require.Equal(t, want, have)
	require.Equal(t, want, own)
}

func TestCreateAndDropDatabaseBehaveAsOnOneServer(t *testing.T) {
	name := uniqueName("db")
	c, other := connect(t, first), connect(t, second)
	c.exec("CREATE DATABASE "+name+" CHARACTER SET latin1", "USE "+name)
	require.Contains(t, other.value("SHOW CREATE DATABASE "+name), "latin1")
	other.fails(1007, "CREATE DATABASE "+name)
	other.exec("CREATE DATABASE IF NOT EXISTS " + name)
	require.Contains(t, other.value("SHOW WARNINGS"), "Note,1007")
	c.exec("DROP DATABASE " + name)
	require.Equal(t, "NULL", c.value("SELECT DATABASE()"))
	other.fails(1008, "DROP DATABASE "+name)
	other.exec("SET @sql = 'CREATE DATABASE "+name+"'", "PREPARE s FROM @sql", "EXECUTE s", "DEALLOCATE PREPARE s")
	require.NotEqual(t, -1, nodeOf(t, name))
	requireAgreement(t, name)
}

func TestRacingGatewaysAgreeWithTheMetadata(t *testing.T) {
	racers := []*client{connect(t, first), connect(t, second), connect(t, first), connect(t, second)}
	race := func(queries func(i int) []string) (succeeded int) {
		var wg sync.WaitGroup
		var mu sync.Mutex
		for i, c := range racers {
			wg.Go(func() {
				for _, query := range queries(i) {
					err := c.try(query)
					assert.Contains(t, []uint16{0, 1007, 1008}, mysql.ErrorNumber(err), err)
					mu.Lock()
					if err == nil {
						succeeded++
					}
					mu.Unlock()
				}
			})
		}
		wg.Wait()
		return succeeded
	}
	for range 5 {
		name := uniqueName("db")
		create, drop := "CREATE DATABASE "+name, "DROP DATABASE "+name
		require.Equal(t, 1, race(func(int) []string { return []string{create} }))
		requireAgreement(t, name)
		race(func(i int) []string { return []string{create, drop, create, drop}[i%2:][:3] })
		requireAgreement(t, name)
	}
}

func TestWorkThatAGatewayLeftHalfDoneIsFinished(t *testing.T) {
	ctx := context.Background()
	reserve := func(name string) *gatewaytest.Store {
		placed, err := cluster.DB.Reserve(ctx, name)
		require.NoError(t, err)
		_, err = cluster.DB.Unsettle(ctx, placed)
		require.NoError(t, err)
		return cluster.Nodes[placed.Node]
	}
	exec := func(store *gatewaytest.Store, query string) {
		_, err := store.DB.Exec(query)
		require.NoError(t, err)
	}
	unsettled := func() (names []string) {
		databases, err := cluster.DB.Unsettled(ctx)
		require.NoError(t, err)
		for _, database := range databases {
			names = append(names, database.Name)
		}
		return names
	}
	reserved, created, slow, dropped, user := uniqueName("db"), uniqueName("db"), uniqueName("db"), databaseOn(t, 0), uniqueName("user")
	// This one's statement is still on its way, under the lock.
	conn, err := reserve(slow).DB.Conn(ctx)
	require.NoError(t, err)
	defer conn.Close()
	require.Equal(t, []string{"1"}, rowsOf(t, conn, "SELECT GET_LOCK(?, 10)", gatewaycluster.LockName(slow)))
	reserve(reserved)
	exec(reserve(created), "CREATE DATABASE "+created)
	exec(reserve(dropped), "DROP DATABASE "+dropped)
	require.ErrorIs(t, cluster.DB.ChangeAccounts(ctx, nil, func() ([]string, error) {
		exec(cluster.Metadata, "CREATE USER "+user+" IDENTIFIED BY 'pw'")
		return nil, io.EOF
	}), io.EOF)
	registration, err := cluster.DB.Register(ctx, metadb.Gateway{Name: "killed"})
	require.NoError(t, err)
	registration.Close()

	eventually(t, "placements settle", func() bool { return slices.Equal(unsettled(), []string{slow}) })
	rowsOf(t, conn, "CREATE DATABASE "+slow)
	rowsOf(t, conn, "DO RELEASE_ALL_LOCKS()")
	eventually(t, "the last placement settles", func() bool { return len(unsettled()) == 0 })
	for name, exists := range map[string]bool{reserved: false, created: true, slow: true, dropped: false} {
		require.Equal(t, exists, nodeOf(t, name) >= 0, name)
		requireAgreement(t, name)
	}
	eventually(t, "the account spreads", func() bool { _, err := tryConnect(t, first, as(user, "pw")); return err == nil })
	eventually(t, "the killed gateway's row goes", func() bool {
		return len(rowsOf(t, cluster.Metadata.DB, "SELECT 1 FROM shardwright.gateways WHERE name = 'killed'")) == 0
	})
}

func TestALockedClusterRefusesClientsAndKeepsTheirConnections(t *testing.T) {
	c := connect(t, first, in(databaseOn(t, 0)))
	t.Run("locked", func(t *testing.T) {
		applySettings(t, metadb.Settings{Locked: true})
		require.Contains(t, c.fails(3032, "SELECT * FROM t"), "spec.locked")
		c.fails(3032, "SELECT ?", 1)
		_, err := tryConnect(t, second)
		requireCode(t, 3032, err)
		require.True(t, ready(t, first))
	})
	c.exec("SELECT * FROM t")
}

type lockedBuffer struct {
	sync.Mutex
	buffer bytes.Buffer
}

func (b *lockedBuffer) Write(p []byte) (int, error) {
	b.Lock()
	defer b.Unlock()
	return b.buffer.Write(p)
}

func (b *lockedBuffer) String() string {
	b.Lock()
	defer b.Unlock()
	return b.buffer.String()
}

func TestTheAuditLogHasEachLoginAndStatementAndNoPassword(t *testing.T) {
	var log lockedBuffer
	a, user := databaseOn(t, 0), uniqueName("user")
	g := startGateway(t, func(g *gateway.Gateway) { g.Audit = &log })
	c := connect(t, g, in(a), multi)
	c.exec("SELECT 1")
	require.Empty(t, log.String())

	applySettings(t, metadb.Settings{AuditLog: true})
	c.exec("SELECT 2; CREATE USER " + user + " IDENTIFIED BY 'hunter2'")
	c.fails(1146, "SELECT * FROM missing")
	c.value("SELECT v FROM t WHERE id = ?", 1)
	connect(t, g, as(user, "hunter2"))
	_, err := tryConnect(t, g, as(user, "hunter3"))
	require.Error(t, err)

	require.NotContains(t, log.String(), "hunter")
	var lines []string
	for line := range strings.Lines(log.String()) {
		var r struct{ Event, Account, Client, Database, SQL, Outcome string }
		require.NoError(t, json.Unmarshal([]byte(line), &r))
		require.Contains(t, r.Client, "127.0.0.1:")
		lines = append(lines, strings.Join([]string{r.Event, r.Account, r.Database, r.SQL, r.Outcome}, "|"))
	}
	require.Equal(t, []string{
		"statement|admin|" + a + "|SELECT 2|ok",
		"statement|admin|" + a + "|CREATE USER " + user + " IDENTIFIED BY ?|ok",
		"statement|admin|" + a + "|SELECT * FROM missing|error",
		"statement|admin|" + a + "|SELECT v FROM t WHERE id = ?|ok",
		"login|" + user + "|||ok",
		"login|" + user + "|||error",
	}, lines)
}

func TestEachLimitHasItsError(t *testing.T) {
	a := databaseOn(t, 0)
	t.Run("connections", func(t *testing.T) {
		g := startGateway(t, nil)
		connect(t, g)
		applySettings(t, metadb.Settings{MaxConnections: 1})
		_, err := tryConnect(t, g)
		requireCode(t, 1040, err)
	})
	t.Run("login time", func(t *testing.T) {
		conn, err := net.Dial("tcp", startGateway(t, func(g *gateway.Gateway) { g.Limits.LoginTime = 300 * time.Millisecond }).Addr)
		require.NoError(t, err)
		defer conn.Close()
		said, err := io.ReadAll(conn)
		require.NoError(t, err)
		require.Contains(t, string(said), "The login took too long")
	})
	t.Run("held statements", func(t *testing.T) {
		g := startGateway(t, func(g *gateway.Gateway) { g.Limits.Held = 1 })
		one, two := connect(t, g, in(a)), connect(t, g, in(a))
		node := cluster.Nodes[0]
		node.Route.Hold()
		refused, held := one.background("SELECT * FROM t"), two.background("SELECT * FROM t")
		var err error
		select {
		case err = <-refused:
		case err = <-held:
			held = refused
		}
		node.Route.Set(node.Addr)
		require.ErrorContains(t, err, "Too many statements are waiting")
		require.NoError(t, <-held)
	})
}

func TestAStoppingGatewayLetsTransactionsEnd(t *testing.T) {
	a, g := databaseOn(t, 0), startGateway(t, nil)
	busy, idle := connect(t, g, in(a)), connect(t, g, in(a))
	busy.exec("BEGIN", "INSERT INTO t VALUES (2, 'x')")
	stopped := make(chan error, 1)
	go func() { stopped <- g.Stop() }()

	eventually(t, "the idle session is closed", func() bool { return idle.try("SELECT 1") != nil })
	require.False(t, ready(t, g))
	busy.exec("INSERT INTO t VALUES (3, 'x')", "COMMIT")
	require.NoError(t, <-stopped)
	require.Equal(t, "3", connect(t, first, in(a)).value("SELECT COUNT(*) FROM t"))
	require.Empty(t, rowsOf(t, cluster.Metadata.DB, "SELECT 1 FROM shardwright.gateways WHERE name = ?", g.Name))
}

func TestAnIdleClusterWritesNothing(t *testing.T) {
	require.NoError(t, cluster.Settled(context.Background(), 2))
	before := rowsOf(t, cluster.Metadata.DB, "SELECT @@gtid_executed")
	// Long enough for each of a gateway's rounds.
	time.Sleep(1200 * time.Millisecond)
	require.Equal(t, before, rowsOf(t, cluster.Metadata.DB, "SELECT @@gtid_executed"))
}
