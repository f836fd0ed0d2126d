//go:build mysql

package gateway_test

import (
	"io"
	"strings"
	"testing"

	driver "github.com/go-sql-driver/mysql"
	"github.com/stretchr/testify/require"
)

func TestTheLastInsertIDIsRightOrRefusedAfterACrash(t *testing.T) {
	a, b, fill := twoDatabases(t)
	connect(t, first, in(a)).exec("CREATE TABLE own LIKE t", "CREATE TRIGGER g BEFORE INSERT ON own FOR EACH ROW SET NEW.id = 70",
		"CREATE TABLE was LIKE t", "CREATE TRIGGER h BEFORE INSERT ON was FOR EACH ROW SET NEW.id = 70")
	driver.RegisterReaderHandler(a, func() io.Reader { return strings.NewReader("x\n") })
	defer driver.DeregisterReaderHandler(a)
	after := func(queries ...string) *client {
		c := connect(t, first, in(a))
		c.exec("INSERT INTO t (v) VALUES ('earlier')")
		c.exec(queries...)
		return c
	}
	carried := map[*client]string{}
	for _, c := range []*client{
		after(), after("INSERT INTO t VALUES (NULL, 'x'), (900, 'y')"), after("INSERT t SET v = 'x'", "UPDATE t SET v = 'y' WHERE id = 1"),
		after("INSERT INTO t (v) VALUES ('" + strings.Repeat("x", 9000) + "')"), after("UPDATE t SET v = LAST_INSERT_ID(77) WHERE id = 1"),
		after("INSERT INTO was (v) VALUES ('x')", "DROP TRIGGER h"),
	} {
		carried[c] = c.value("SELECT LAST_INSERT_ID()")
	}
	lost := []*client{
		after("INSERT INTO t VALUES (5000, 'x')"), after("INSERT INTO t (v, ID) VALUES ('x', 6000)"), after("INSERT INTO own (v) VALUES ('x')"),
		after("INSERT INTO t VALUES (1, 'x') ON DUPLICATE KEY UPDATE v = 'z'"), after("LOAD DATA LOCAL INFILE 'Reader::" + a + "' INTO TABLE t (v)"),
	}
	elsewhere := after()
	carried[elsewhere] = elsewhere.value("SELECT LAST_INSERT_ID()")

	crash(t, cluster.Nodes[0], func() { require.Equal(t, b, elsewhere.value(fill("SELECT v FROM {b}.t"))) })

	for c, id := range carried {
		require.Equal(t, id, c.value("SELECT LAST_INSERT_ID()"))
	}
	for i, c := range lost {
		require.Contains(t, c.fails(1235, "SELECT LAST_INSERT_ID()"), "last insert id")
		// Neither a write that generates no id nor a change of node makes it known.
		c.exec("UPDATE t SET v = 'w' WHERE id = 1", fill("SELECT * FROM {b}.t"))
		c.fails(1235, "SELECT LAST_INSERT_ID()")
		c.exec("INSERT INTO t (v) VALUES ('later')")
		id := connect(t, first, in(a)).value("SELECT MAX(id) FROM t")
		if i%2 == 0 {
			require.Equal(t, id, c.value("SELECT LAST_INSERT_ID()"))
		} else {
			require.Equal(t, id+",1", c.value("SELECT LAST_INSERT_ID(), ROW_COUNT()"))
		}
	}
}

func TestWhatATriggerOrFunctionLeftIsNotLostSilentlyInACrash(t *testing.T) {
	triggers, functions, locks := databaseOn(t, 0), databaseOn(t, 0), databaseOn(t, 0)
	connect(t, first, in(triggers)).exec("CREATE TRIGGER g AFTER INSERT ON t FOR EACH ROW SELECT @Sum + 5 INTO @Sum")
	connect(t, first, in(functions)).exec("CREATE FUNCTION f() RETURNS INT BEGIN SELECT 6 INTO @sum; RETURN 1; END", "CREATE VIEW w AS SELECT f() FROM t")
	connect(t, first, in(locks)).exec("CREATE TRIGGER g AFTER INSERT ON t FOR EACH ROW DO GET_LOCK('by a trigger', 0)")
	after := func(database string, queries ...string) *client {
		c := connect(t, first, in(database))
		c.exec(queries...)
		return c
	}
	const write = "INSERT INTO t (v) VALUES ('x')"
	closed := map[*client]string{
		after(triggers, "SET @sum = 1", write):              "user variables",
		after(functions, "SET @sum = 1", "SELECT * FROM w"): "user variables",
		after(locks, write):                                 "GET_LOCK",
	}
	carried := []*client{
		after(triggers, "SET @sum = 1, @kept = 2", "SELECT * FROM t"),
		after(functions, "SET @kept = 2", write, "SELECT * FROM w"),
		after(locks, "SET @sum = 1, @kept = 2", "SELECT * FROM t"),
	}

	crash(t, cluster.Nodes[0], func() {})

	for c, reason := range closed {
		require.Contains(t, c.fails(1152, "SELECT @sum FROM t"), reason)
		require.Error(t, c.try("SELECT 1"))
	}
	for _, c := range carried {
		require.Equal(t, "2", c.value("SELECT @kept FROM t LIMIT 1"))
	}
}

func TestDynamicSQLCannotLiftReadOnly(t *testing.T) {
	a := databaseOn(t, 0)
	c := connect(t, first, in(a))
	c.exec("CREATE PROCEDURE fixed() BEGIN PREPARE s FROM 'SELECT 1 AS events'; EXECUTE s; END", "CALL fixed()",
		"SET @text = 'CREATE EVENT e ON SCHEDULE AT NOW() DO ALTER DATABASE "+a+" READ ONLY = 0'")
	const create = "CREATE PROCEDURE p() BEGIN PREPARE s FROM @text; EXECUTE s; END"
	if strings.HasPrefix(c.value("SELECT VERSION()"), "8.") {
		c.exec(create)
		c.fails(1295, "CALL p()")
		return
	}
	require.Contains(t, c.fails(1235, create), "literal")
	c.fails(1235, "PREPARE outside FROM 'CREATE EVENT e ON SCHEDULE AT NOW() DO BEGIN PREPARE s FROM @text; EXECUTE s; END'")
	c.fails(1235, "CALL sys.execute_prepared_stmt(@text)")
}
