//go:build mysql

package gateway_test

import (
	"context"
	"fmt"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	driver "github.com/go-sql-driver/mysql"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shardwright/shardwright/internal/gateway"
	"github.com/shardwright/shardwright/internal/gateway/gatewaytest"
	"github.com/shardwright/shardwright/internal/gateway/wire"
)

// switchOver hands node 1 to its replica, as the agents would.
func switchOver(t *testing.T) {
	t.Helper()
	ctx, node := context.Background(), cluster.Nodes[1]
	node.Route.Hold()
	_, err := node.DB.Exec("SET GLOBAL super_read_only = ON")
	require.NoError(t, err)
	require.NoError(t, replica.Promote(ctx, node.Server))
	_, err = replica.DB.Exec("SET GLOBAL read_only = OFF")
	require.NoError(t, err)
	node.Server, replica = replica, node.Server
	node.Route.Set(node.Addr)
	require.NoError(t, replica.Follow(ctx, node.Server))
}

// crash kills a store's server, runs meanwhile, and brings the server back as a new primary.
func crash(t *testing.T, store *gatewaytest.Store, meanwhile func()) {
	t.Helper()
	store.Kill()
	defer func() {
		require.NoError(t, store.Start())
		store.Route.Set(store.Addr)
		if store == cluster.Nodes[1] {
			_, err := replica.DB.Exec("STOP REPLICA")
			require.NoError(t, err)
			require.NoError(t, replica.Follow(context.Background(), store.Server))
		}
	}()
	meanwhile()
}

const setState = "SET NAMES latin1 COLLATE latin1_bin, time_zone = '+03:00', sql_mode = 'ANSI', long_query_time = 1.5, sql_select_limit = 7, " +
	"@i = -5, @u = 18446744073709551615, @d = 1.50, @w = CAST(3 AS DECIMAL), @f = 0.1e0, @s = _utf8mb4 'é' COLLATE utf8mb4_bin, @b = X'00FF', @n = NULL"

const readState = "SELECT @@character_set_client, @@collation_connection, @@time_zone, @@sql_mode, @@long_query_time, @@sql_select_limit, " +
	"@i, @u, @d, @w / 2, @f + 0.2, HEX(@s), COLLATION(@s), HEX(@b), COLLATION(@b), @n, @late, LAST_INSERT_ID(), CONNECTION_ID()"

func TestStateFollowsASessionAcrossNodes(t *testing.T) {
	a, b, _ := twoDatabases(t)
	c := connect(t, first, in(a))
	c.exec("CREATE PROCEDURE hidden() SELECT 9 INTO @inside", setState, "INSERT INTO t (v) VALUES ('x')", "INSERT INTO t VALUES (50, 'explicit')",
		"SELECT COUNT(*) INTO @late FROM t", "CALL hidden()", "CREATE TEMPORARY TABLE scratch (id INT)", "DO GET_LOCK('"+a+"', 0)",
		"SET timestamp = 1000", "SET timestamp = DEFAULT")
	before := c.value(readState)
	require.Contains(t, before, ",3,2,")

	c.exec("USE " + b)
	require.Equal(t, b, c.value("SELECT v FROM t"))
	require.Equal(t, before, c.value(readState))
	require.Equal(t, "9", c.value("SELECT @inside"))
	require.NotEqual(t, c.value("SELECT NOW(6)"), c.value("SELECT NOW(6)"))

	c.exec("SET @i = 6, character_set_results = NULL")
	require.Equal(t, "1", c.value("SELECT RELEASE_LOCK('"+a+"')"))
	require.Equal(t, "0,6,NULL", c.value("SELECT COUNT(*), @i, @@character_set_results FROM "+a+".scratch"))
}

func TestNamedLocksExcludeAndAreReleasedFromAnywhere(t *testing.T) {
	a, b, fill := twoDatabases(t)
	holder, other := connect(t, first), connect(t, second)
	require.Equal(t, "1", holder.value(fill("SELECT GET_LOCK('{a}', 0)")))
	other.exec("BEGIN", fill("UPDATE {b}.t SET v = 'x'"))
	require.Equal(t, "0", other.value(fill("SELECT GET_LOCK('{a}', 0)")))
	other.exec("ROLLBACK")

	holder.exec("USE "+b, fill("DO GET_LOCK('{b}', 0)"))
	holder.fails(1235, "DO RELEASE_ALL_LOCKS()")
	holder.exec("BEGIN", "UPDATE t SET v = 'x'")
	for _, name := range []string{a, b} {
		require.Equal(t, "1", holder.value("SELECT RELEASE_LOCK('"+name+"')"))
	}
	holder.exec("COMMIT")
}

func TestWhatOnlyTheLastServerKnowsIsCarriedOrRefused(t *testing.T) {
	a, _, fill := twoDatabases(t)
	c := connect(t, first, in(a))
	c.exec("CREATE TRIGGER g AFTER INSERT ON t FOR EACH ROW SELECT @sum + 5 INTO @sum", "SET @sum = 1", "INSERT INTO t (v) VALUES ('x')")
	c.fails(1235, fill("SELECT ROW_COUNT() FROM {b}.t"))
	require.Equal(t, "6", c.value(fill("SELECT @sum FROM {b}.t")))

	c.exec("SET autocommit = 0", "SAVEPOINT early")
	c.fails(1049, "SELECT * FROM nowhere.t")
	c.exec("DELETE FROM t", "ROLLBACK TO early", "COMMIT")
	c.fails(1235, fill("INSERT INTO t SELECT * FROM {b}.t"))
	c.exec("DELETE FROM t")
	c.fails(1235, "COMMIT")
	require.Equal(t, "2", c.value("SELECT COUNT(*) FROM t"))
}

func TestSessionsOutliveASwitchoverOrAreClosedWithTheReason(t *testing.T) {
	b := databaseOn(t, 1)
	c := connect(t, first, in(b), withTLS)
	c.exec(setState, "INSERT INTO t (v) VALUES ('x')", "SELECT COUNT(*) INTO @late FROM t", "PREPARE named FROM 'SELECT ? + COUNT(*) FROM t'",
		"CREATE TEMPORARY TABLE gone (id INT)", "DROP TABLE gone", "DO GET_LOCK('gone', 0)", "DO RELEASE_LOCK('gone')")
	statement, err := c.PrepareContext(context.Background(), "SELECT v FROM t WHERE id = ?")
	require.NoError(t, err)
	before, server := c.value(readState), c.value("SELECT @@server_id")

	begun := connect(t, first, in(b))
	begun.exec("BEGIN")
	lost := map[string]*client{}
	for reason, query := range map[string]string{
		"temporary table": "CREATE TEMPORARY TABLE scratch (id INT)", "GET_LOCK": "DO GET_LOCK('held', 0)", "rolled back": "SET autocommit = 0",
	} {
		lost[reason] = connect(t, second, in(b))
		lost[reason].exec(query, "INSERT INTO t (v) SELECT 'uncommitted' FROM DUAL WHERE NOT @@autocommit")
	}

	switchOver(t)

	require.NotEqual(t, server, c.value("SELECT @@server_id"))
	require.Equal(t, before, c.value(readState))
	require.Equal(t, "-3", c.value("EXECUTE named USING @i"))
	var v string
	require.NoError(t, statement.QueryRow(2).Scan(&v))
	require.Equal(t, "x", v)
	begun.exec("DELETE FROM t", "ROLLBACK")
	require.Equal(t, "2", c.value("SELECT COUNT(*) FROM t"))
	for reason, closed := range lost {
		require.Contains(t, closed.fails(1152, "COMMIT"), reason)
		require.Error(t, closed.try("SELECT 1"))
	}
}

func TestWritersSeeNoErrorThroughSwitchovers(t *testing.T) {
	b := databaseOn(t, 1)
	ctx, stop := context.WithCancel(context.Background())
	var wg sync.WaitGroup
	written := make([]int, 4)
	for i := range written {
		c := connect(t, []*gatewaytest.Gateway{first, second}[i%2], in(b))
		wg.Go(func() {
			for ctx.Err() == nil && assert.NoError(t, c.try("INSERT INTO t (v) VALUES (?)", i)) {
				written[i]++
			}
		})
	}
	c := connect(t, first, in(b))
	for range 3 {
		before := c.value("SELECT COUNT(*) FROM t")
		eventually(t, "writes go on", func() bool { return c.value("SELECT COUNT(*) FROM t") != before })
		switchOver(t)
	}
	stop()
	wg.Wait()
	for i, n := range written {
		require.Equal(t, fmt.Sprint(n), c.value("SELECT COUNT(*) FROM t WHERE v = ?", fmt.Sprint(i)))
	}
}

func TestACrashNeverRepeatsAStatementOrLosesStateSilently(t *testing.T) {
	a, b, fill := twoDatabases(t)
	node, user := cluster.Nodes[0], uniqueName("user")
	idle, unread, inFlight, unknownID := connect(t, first, in(a)), connect(t, first, in(a)), connect(t, first, in(a)), connect(t, first, in(a))
	idle.exec("INSERT INTO t (v) VALUES ('x')", setState, "INSERT INTO t (v) VALUES ('y')")
	require.NoError(t, idle.try("UPDATE t SET v = ? WHERE id = 2", "z"))
	before := idle.value(readState)
	locker := connect(t, first, in(a))
	locker.exec("CREATE FUNCTION take() RETURNS INT RETURN GET_LOCK('inside', 0)", "DO take()")
	unread.exec("SELECT v INTO @v FROM t LIMIT 1")
	unknownID.exec("DO LAST_INSERT_ID(40 + 2)")
	done := inFlight.background("INSERT INTO t (v) SELECT SLEEP(30)")
	running(t, node.Server, "INSERT INTO t (v) SELECT SLEEP")
	impatient := connect(t, limitedGateway(t, func(g *gateway.Gateway) { g.Limits.HoldTime = 2 * time.Second }), in(b))

	var held <-chan error
	crash(t, node, func() {
		requireCode(t, 2013, <-done)
		held = idle.background("SELECT * FROM t")
		require.Contains(t, impatient.fails(1297, fill("SELECT * FROM {a}.t")), "dn-0")
		impatient.fails(1297, "SHOW DATABASES")
		require.Equal(t, b, impatient.value("SELECT v FROM t"))
		// The node that is down gets this account when it is back.
		connect(t, second, in(b)).exec("CREATE USER "+user+" IDENTIFIED BY 'pw'", fill("GRANT SELECT ON {a}.* TO ")+user)
	})

	require.NoError(t, <-held)
	require.Equal(t, before, idle.value(readState))
	require.Contains(t, locker.fails(1152, "SELECT 1"), "GET_LOCK")
	require.Contains(t, unread.fails(1152, "SELECT @v"), "user variables")
	require.Contains(t, unknownID.fails(1235, "SELECT LAST_INSERT_ID()"), "last insert id")
	require.Equal(t, "3", connect(t, first, in(a), as(user, "pw")).value("SELECT COUNT(*) FROM t"))
}

func TestNothingMoreHappensOnADeposedPrimary(t *testing.T) {
	a, node := databaseOn(t, 0), cluster.Nodes[0]
	inFlight, open, cursor := connect(t, first, in(a)), connect(t, first, in(a)), rawClient(t, first.Addr, a, 0)
	open.exec("BEGIN", "INSERT INTO t VALUES (2, 'never')")
	statement, err := cursor.Prepare("SELECT id FROM t", nil, 0)
	require.NoError(t, err)
	exchange(t, cursor, append(wire.AppendID(nil, wire.ComStmtExecute, statement.ID), 1, 1, 0, 0, 0), 3)
	done := inFlight.background("SELECT 'stuck', SLEEP(60)")
	running(t, node.Server, "SELECT 'stuck'")

	// The server still runs and would answer, like one that is cut off.
	node.Route.Set(node.Addr)

	requireCode(t, 2013, <-done)
	open.fails(1152, "COMMIT")
	fetched := exchange(t, cursor, append(wire.AppendID(nil, wire.ComStmtFetch, statement.ID), 1, 0, 0, 0), 1)[0]
	require.Contains(t, wire.ParseError(fetched[1:]).Message, "open cursor")
	require.Equal(t, "1", connect(t, first, in(a)).value("SELECT COUNT(*) FROM t"))
}

func TestAStoppingGatewayLeavesNoWriteInDoubt(t *testing.T) {
	a, leaving := databaseOn(t, 0), startGateway(t, nil)
	var addr atomic.Pointer[string]
	addr.Store(&leaving.Addr)
	db := pool(t, leaving, in(a), func(c *driver.Config) {
		c.DialFunc = func(context.Context, string, string) (net.Conn, error) { return net.Dial("tcp", *addr.Load()) }
	})
	written := 0
	write := func() {
		if _, err := db.Exec("INSERT INTO t (v) VALUES (?)", "x"); err != nil {
			// Only a client that stalls in the middle of its exchange gets this, and it says that nothing ran.
			requireCode(t, 1053, err)
		} else {
			written++
		}
	}
	write()
	// The Service forgets the gateway, and then the gateway stops.
	addr.Store(&first.Addr)
	stopped := make(chan error, 1)
	go func() { stopped <- leaving.Stop() }()
	for len(stopped) == 0 {
		write()
	}
	require.Equal(t, []string{fmt.Sprint(written)}, rowsOf(t, db, "SELECT COUNT(*) FROM t WHERE v = 'x'"))
}

func TestGatewaysServeAndStartWhileTheMetadataStoreIsDown(t *testing.T) {
	a, b, fill := twoDatabases(t)
	require.NoError(t, cluster.Settled(context.Background(), 2))
	crash(t, cluster.Metadata, func() {
		cluster.Metadata.Route.Hold()
		late := startGateway(t, func(g *gateway.Gateway) { g.Limits.HoldTime = 5 * time.Second })
		eventually(t, "the new gateway is ready", func() bool { return ready(t, late) })
		for _, g := range []*gatewaytest.Gateway{first, late} {
			c := connect(t, g, in(a))
			require.Equal(t, a, c.value("SELECT v FROM t"))
			require.Equal(t, b, c.value(fill("SELECT v FROM {b}.t")))
		}
	})
	require.NoError(t, cluster.Settled(context.Background(), 3))
	connect(t, first).exec("DROP DATABASE " + a)
}
