//go:build mysql

package gateway_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/shardwright/shardwright/internal/gateway"
	"github.com/shardwright/shardwright/internal/gateway/gatewaytest"
	"github.com/shardwright/shardwright/internal/gateway/wire"
)

func padded(query string, size int) string {
	return query + " /*" + strings.Repeat("x", size-len(query)-5) + "*/"
}

func limitedGateway(t *testing.T, change func(*gateway.Gateway)) *gatewaytest.Gateway {
	t.Helper()
	g := startGateway(t, change)
	eventually(t, "the gateway is ready", func() bool { return ready(t, g) })
	require.NoError(t, cluster.Settled(context.Background(), 3))
	return g
}

func TestLargeStatementsShareBoundedMemory(t *testing.T) {
	a := databaseOn(t, 0)
	g := limitedGateway(t, func(g *gateway.Gateway) { g.Limits.LargeBytes, g.Limits.HoldTime = 200_000, 5*time.Second })
	blocker, holder, other := connect(t, first, in(a)), connect(t, g, in(a)), connect(t, g, in(a))
	blocker.exec("BEGIN", "UPDATE t SET v = 'blocker'")
	held := holder.background(padded("UPDATE t SET v = 'holder'", 120_000))
	running(t, cluster.Nodes[0].Server, "UPDATE t SET v = 'holder'")

	other.exec("DO 1", padded("DO 1", 70_000))
	other.fails(1041, padded("CREATE TABLE never (id INT)", 90_000))

	blocker.exec("COMMIT")
	require.NoError(t, <-held)
	c := connect(t, g, in(a))
	c.exec(padded("DO 1", 199_000), padded("DO 1", 199_000))
	require.Equal(t, []string{"t"}, c.rows("SHOW TABLES"))
}

func TestAStatementAboveMaxAllowedPacketIsRefused(t *testing.T) {
	a, node := databaseOn(t, 0), cluster.Nodes[0]
	// The server's limit for this session stays high, so the refusal is the gateway's.
	conn := rawClient(t, first.Addr, a, 0)
	require.NoError(t, conn.Exec("SELECT v INTO @v FROM t"))
	before := rowsOf(t, node.DB, "SELECT @@GLOBAL.max_allowed_packet")[0]
	setLimit := func(bytes string) {
		_, err := node.DB.Exec("SET GLOBAL max_allowed_packet = " + bytes)
		require.NoError(t, err)
	}
	setLimit("3145728")
	defer setLimit(before)
	require.NoError(t, conn.Exec(padded("DO 1", 3_000_000)))

	conn.Wire().WriteCommand(wire.ComQuery, padded("DO 1", 3_200_000))
	// The gateway answers and closes without reading the rest, which may fail the write.
	_ = conn.Wire().Flush()
	packet, err := conn.Wire().ReadMessage(1 << 10)
	require.NoError(t, err)
	require.EqualValues(t, 1153, wire.ParseError(packet).Code)
}

func TestPreparedTextIsBoundedForASessionAndAGateway(t *testing.T) {
	g := limitedGateway(t, func(g *gateway.Gateway) { g.Limits.SessionPreparedBytes, g.Limits.PreparedBytes = 2500, 3500 })
	one, other, text := connect(t, g), connect(t, g), padded("SELECT 1", 1000)
	named := func(name string) string { return "PREPARE " + name + " FROM '" + text + "'" }
	statement, err := one.PrepareContext(context.Background(), text)
	require.NoError(t, err)
	one.exec(named("a"), named("a"))
	one.fails(1461, named("b"))
	other.exec(named("a"))
	other.fails(1461, named("b"))
	other.fails(1461, padded("SELECT ?", 1000), 1)

	require.NoError(t, statement.Close())
	one.exec(named("b"), "DEALLOCATE PREPARE b")
	other.exec(named("b"))
	third := connect(t, g)
	third.fails(1461, named("a"))
	other.close()
	eventually(t, "a closed session's text is released", func() bool { return third.try(named("a")) == nil })
}
