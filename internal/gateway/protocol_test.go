//go:build mysql

package gateway_test

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"io"
	"strconv"
	"strings"
	"testing"
	"time"

	driver "github.com/go-sql-driver/mysql"
	"github.com/stretchr/testify/require"

	"github.com/shardwright/shardwright/internal/gateway/backend"
	gatewaycluster "github.com/shardwright/shardwright/internal/gateway/cluster"
	"github.com/shardwright/shardwright/internal/gateway/gatewaytest"
	"github.com/shardwright/shardwright/internal/gateway/wire"
	"github.com/shardwright/shardwright/internal/route"
)

// rawClient logs in with the gateway's own client code, for commands that go-sql-driver does not send.
func rawClient(t *testing.T, addr, database string, caps wire.Capability) *backend.Conn {
	t.Helper()
	conn, err := backend.Dial(context.Background(), &gatewaycluster.Tenure{Primary: &route.Primary{Addr: addr}, Alive: context.Background()},
		backend.Credentials{Password: gatewaytest.Admin.Password, Login: wire.Login{
			Capabilities: wire.Protocol41 | wire.MultiResults | wire.PSMultiResults | caps, Collation: 255, User: gatewaytest.Admin.Name, Database: database,
		}})
	require.NoError(t, err)
	t.Cleanup(conn.Close)
	return conn
}

// exchange sends a command and returns the next n packets.
func exchange(t *testing.T, conn *backend.Conn, command []byte, n int) (packets [][]byte) {
	t.Helper()
	conn.Wire().Seq = 0
	conn.Wire().WritePacket(command)
	require.NoError(t, conn.Wire().Flush())
	conn.SetDeadline(time.Now().Add(20 * time.Second))
	for range n {
		packet, err := conn.Wire().ReadMessage(1 << 20)
		require.NoError(t, err, "%q got only %q", command, packets)
		packets = append(packets, append([]byte{conn.Wire().Seq}, packet...))
	}
	return packets
}

func TestRepliesAreByteForByteThoseOfTheServer(t *testing.T) {
	a := databaseOn(t, 0)
	connect(t, first, in(a)).exec("INSERT INTO t VALUES (2, NULL), (3, '')")
	for _, caps := range []wire.Capability{0, wire.DeprecateEOF} {
		eof := 1
		if caps != 0 {
			eof = 0
		}
		converse := func(addr string) (packets [][]byte) {
			conn := rawClient(t, addr, a, caps)
			say := func(n int, command ...byte) { packets = append(packets, exchange(t, conn, command, n)...) }
			text := func(n int, command byte, text string) { say(n, append([]byte{command}, text...)...) }
			prepare := func(n int, query string) []byte {
				text(n, wire.ComStmtPrepare, query)
				id := packets[len(packets)-n][2:6]
				defer clear(id)
				return bytes.Clone(id)
			}
			command := func(kind byte, id []byte, rest ...byte) []byte { return append(append([]byte{kind}, id...), rest...) }

			text(7+eof, wire.ComQuery, "SELECT * FROM t")
			text(1, wire.ComQuery, "UPDATE t SET v = v")
			text(1, wire.ComQuery, "SET time_zone = '+01:00'")
			// Some servers report a transaction's state unasked, so only the fixed part of these replies is compared.
			fixed := func(query string) {
				text(1, wire.ComQuery, query)
				last := &packets[len(packets)-1]
				*last = append((*last)[:5], (*last)[5]&^byte(wire.StateChanged>>8))
			}
			fixed("BEGIN")
			text(1, wire.ComQuery, "INSERT INTO t VALUES (1, 'duplicate')")
			text(6+eof, wire.ComQuery, "SHOW WARNINGS")
			fixed("ROLLBACK")
			text(1, wire.ComQuery, "")
			text(1, wire.ComInitDB, a)
			text(1, wire.ComPing, "")
			text(3, wire.ComFieldList, "t\x00")
			say(1, wire.ComSetOption, 1, 0)

			id := prepare(3+2*eof, "SELECT id FROM t WHERE id >= ?")
			const cursor = 1
			say(4+eof, command(wire.ComStmtExecute, id, 0, 1, 0, 0, 0, 0, 1, 0x01, 0, 3)...)
			say(3, command(wire.ComStmtExecute, id, cursor, 1, 0, 0, 0, 0, 0, 1)...)
			say(3, command(wire.ComStmtFetch, id, 2, 0, 0, 0)...)
			say(2, command(wire.ComStmtFetch, id, 2, 0, 0, 0)...)

			id = prepare(3+2*eof, "SELECT CONCAT(?)")
			say(0, command(wire.ComStmtLongData, id, 0, 0, 'l', 'o')...)
			say(0, command(wire.ComStmtLongData, id, 0, 0, 'n', 'g')...)
			say(4+eof, command(wire.ComStmtExecute, id, 0, 1, 0, 0, 0, 0, 1, 0xfe, 0)...)
			say(0, command(wire.ComStmtLongData, id, 0, 0, 'x')...)
			say(1, command(wire.ComStmtReset, id)...)
			say(4+eof, command(wire.ComStmtExecute, id, 0, 1, 0, 0, 0, 0, 0, 1, 'y')...)
			say(0, command(wire.ComStmtClose, id)...)
			say(1, wire.ComStmtExecute, 99, 0, 0, 0, 0, 1, 0, 0, 0)
			say(1, 0x7f)
			return packets
		}
		direct, through := converse(cluster.Nodes[0].Addr), converse(first.Addr)
		for i := range direct {
			require.Equal(t, fmt.Sprintf("%q", direct[i]), fmt.Sprintf("%q", through[i]), "packet %d with capabilities %x", i, caps)
		}
	}
}

func TestLoginsWorkWithColdCaches(t *testing.T) {
	a, user := databaseOn(t, 0), uniqueName("user")
	password := strings.Repeat("long pässword ", 4)
	connect(t, first).exec("CREATE USER "+user+" IDENTIFIED BY '"+password+"'", "CREATE USER "+user+"_tls IDENTIFIED BY 'pw' REQUIRE SSL",
		"CREATE USER "+user+"_open", "GRANT SELECT ON "+a+".* TO "+user)
	for _, transport := range []option{withTLS, func(*driver.Config) {}} {
		g := startGateway(t, nil)
		_, err := cluster.Nodes[0].DB.Exec("FLUSH LOCAL PRIVILEGES")
		require.NoError(t, err)
		for range 2 {
			require.Equal(t, a, connect(t, g, in(a), as(user, password), transport).value("SELECT v FROM t"))
			for _, wrong := range []option{as(user, "wrong"), as(user, ""), as("nobody", "pw"), as("root", ""), as("shardwright", "")} {
				_, err := tryConnect(t, g, wrong, transport)
				requireCode(t, 1045, err)
			}
		}
		connect(t, g, as(user+"_open", ""), transport)
	}
	connect(t, first, as(user+"_tls", "pw"), withTLS)
	_, err := tryConnect(t, first, as(user+"_tls", "pw"))
	requireCode(t, 1045, err)

	connect(t, first, as(user, password))
	connect(t, second).exec("ALTER USER " + user + " IDENTIFIED BY 'new'")
	_, err = tryConnect(t, first, as(user, password))
	requireCode(t, 1045, err)
}

func TestResetAndChangeUserLeaveNothingBehind(t *testing.T) {
	a, b, _ := twoDatabases(t)
	user := uniqueName("user")
	connect(t, first).exec("CREATE USER "+user+" IDENTIFIED BY 'pw'", "GRANT ALL ON "+a+".* TO "+user, "GRANT ALL ON "+b+".* TO "+user)
	connect(t, first, as(user, "pw"))
	changeUser := func(conn *backend.Conn, password string) []byte {
		request := exchange(t, conn, []byte("\x11"+user+"\x00\x00"+b+"\x00\xff\x00"+wire.CachingSHA2+"\x00\x00"), 1)[0]
		plugin, nonce := wire.ParseAuthSwitch(request[1:])
		conn.Wire().WritePacket(wire.Proof(plugin, password, nonce))
		require.NoError(t, conn.Wire().Flush())
		packet, err := conn.Wire().ReadMessage(1024)
		require.NoError(t, err)
		return packet
	}
	for wantUser, clean := range map[string]func(*backend.Conn){
		"admin": func(conn *backend.Conn) {
			_, err := conn.Command(wire.ComResetConnection, "")
			require.NoError(t, err)
		},
		user: func(conn *backend.Conn) {
			require.Equal(t, []byte{wire.HeaderMoreAuth, wire.AuthFastOK}, changeUser(conn, "pw"))
			packet, err := conn.Wire().ReadMessage(1024)
			require.NoError(t, err)
			require.EqualValues(t, wire.HeaderOK, packet[0])
		},
	} {
		conn := rawClient(t, first.Addr, a, 0)
		for _, query := range []string{"SET @v = 1, time_zone = '+01:00'", "CREATE TEMPORARY TABLE t (x INT)", "DO GET_LOCK('" + a + "', 0)",
			"USE " + b, "PREPARE s FROM 'DO 1'", "BEGIN", "INSERT INTO t (v) VALUES ('x')"} {
			require.NoError(t, conn.Exec(query))
		}
		statement, err := conn.Prepare("DO 1", nil, 0)
		require.NoError(t, err)
		clean(conn)

		for _, database := range []string{b, a} {
			result, err := conn.Query("SELECT CONCAT_WS(',', CURRENT_USER(), DATABASE(), @v, @@time_zone, LAST_INSERT_ID(), GROUP_CONCAT(v)) FROM "+database+".t", 1024)
			require.NoError(t, err)
			require.Equal(t, wantUser+"@%,"+b+",SYSTEM,0,"+database, result.Rows[0][0].Text)
		}
		require.ErrorContains(t, conn.Exec("EXECUTE s"), "1243")
		execute := append(wire.AppendID(nil, wire.ComStmtExecute, statement.ID), 0, 1, 0, 0, 0)
		require.EqualValues(t, 1243, binary.LittleEndian.Uint16(exchange(t, conn, execute, 1)[0][2:]))
		require.Equal(t, "1,1", connect(t, second, in(a)).value("SELECT GET_LOCK(?, 30), RELEASE_ALL_LOCKS()", a))
	}
	require.Equal(t, []byte{wire.HeaderMoreAuth, wire.AuthFull}, changeUser(rawClient(t, first.Addr, a, 0), "wrong"))
}

func TestEachOfSeveralStatementsGoesToItsOwnNode(t *testing.T) {
	a, b, fill := twoDatabases(t)
	c := connect(t, first, multi)
	rows, err := c.QueryContext(context.Background(), fill(`USE {a}; SELECT v FROM t;
		CREATE PROCEDURE {b}.p() BEGIN DECLARE n INT DEFAULT 0; IF n = 0 THEN SELECT v FROM t; END IF; SELECT CASE WHEN n THEN 1 ELSE ';' END; END;
		CREATE TRIGGER g BEFORE INSERT ON t FOR EACH ROW IF NEW.v = '' THEN SET NEW.v = 'empty'; END IF;
		CALL {b}.p(); INSERT INTO t (v) VALUES (''); SELECT v FROM t WHERE id = 2;  `))
	require.NoError(t, err)
	var all []string
	for more := true; more; more = rows.NextResultSet() {
		all = append(all, readRows(t, rows)...)
	}
	require.NoError(t, rows.Err())
	require.Equal(t, []string{a, b, ";", "empty"}, all)

	c.fails(1146, "DELETE FROM t WHERE id = 2; DELETE FROM missing; DELETE FROM t")
	require.Equal(t, "1", c.value("SELECT id FROM t"))
	connect(t, first, in(a)).fails(1064, "SELECT 1; DELETE FROM t")
}

func TestPacketsAndFilesOfAnySizePass(t *testing.T) {
	c := connect(t, first, in(databaseOn(t, 0)))
	const insert = "REPLACE INTO t VALUES (1, '')"
	// Around the size at which a packet is continued, for a statement and for a row.
	for _, size := range []int{70000, wire.MaxPayload - 1 - len(insert), wire.MaxPayload - 4, wire.MaxPayload + 1} {
		value := strings.Repeat("0123456789", size/10+1)[:size]
		c.exec(strings.Replace(insert, "''", "'"+value+"'", 1))
		require.True(t, c.value("SELECT v FROM t") == value, size)
	}
	value := strings.Repeat("p", 33<<20)
	require.Equal(t, fmt.Sprintf("%x", sha256.Sum256([]byte(value))), c.value("SELECT SHA2(?, 256)", value))

	const lines = 20000
	driver.RegisterReaderHandler("file", func() io.Reader {
		return strings.NewReader(strings.Repeat("\\N\t"+strings.Repeat("x", 99)+"\n", lines))
	})
	c.exec("DELETE FROM t", "LOAD DATA LOCAL INFILE 'Reader::file' INTO TABLE t")
	require.Len(t, c.rows("SELECT * FROM t"), lines)

	tooLarge := connect(t, first, func(c *driver.Config) { c.MaxAllowedPacket = 1 << 30 })
	require.Error(t, tooLarge.try("DO '"+strings.Repeat("x", 65<<20)+"'"))
}

func TestKillHitsOnlyItsSessionOnAnyGateway(t *testing.T) {
	a, user := databaseOn(t, 0), uniqueName("user")
	admin := connect(t, second)
	admin.exec("CREATE USER "+user+" IDENTIFIED BY 'pw'", "GRANT SELECT ON "+a+".* TO "+user)
	victim, bystander := connect(t, first, in(a)), connect(t, second, in(a))
	id := victim.value("SELECT CONNECTION_ID()")
	interrupted, spared := victim.background("SELECT 'victim' FROM t WHERE SLEEP(60)"), bystander.background("SELECT 'bystander' FROM t WHERE SLEEP(60)")
	running(t, cluster.Nodes[0].Server, "SELECT 'victim'")
	running(t, cluster.Nodes[0].Server, "SELECT 'bystander'")

	require.Equal(t, id, admin.value("SELECT id FROM information_schema.processlist WHERE info LIKE 'SELECT ''victim%'"))
	require.Contains(t, strings.Join(admin.rows("SHOW FULL PROCESSLIST"), "\n"), id+",admin,127.0.0.1:")
	connect(t, second, as(user, "pw")).fails(1095, "KILL QUERY "+id)
	admin.exec("KILL QUERY " + id)
	<-interrupted
	victim.exec("SELECT 1")
	require.Empty(t, spared)
	running(t, cluster.Nodes[0].Server, "SELECT 'bystander'")

	admin.exec("SET @id = (SELECT id FROM information_schema.processlist WHERE info LIKE 'SELECT ''bystander%')", "KILL @id")
	require.Error(t, <-spared)
	admin.exec("KILL CONNECTION " + id)
	require.Error(t, victim.try("SELECT 1"))
	admin.fails(1094, "KILL 1")

	conn := rawClient(t, first.Addr, a, 0)
	result, err := conn.Query("SELECT connection_id()", 64)
	require.NoError(t, err)
	require.Equal(t, "connection_id()", result.Columns[0].Name)
	require.Equal(t, strconv.Itoa(int(conn.Greeting.ConnectionID)), result.Rows[0][0].Text)
}
