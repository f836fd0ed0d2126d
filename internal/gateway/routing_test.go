//go:build mysql

package gateway_test

import (
	"context"
	"testing"

	driver "github.com/go-sql-driver/mysql"
	"github.com/stretchr/testify/require"

	"github.com/shardwright/shardwright/internal/mysql"
)

func TestStatementsReachTheNodeOfTheirDatabase(t *testing.T) {
	a, b, fill := twoDatabases(t)
	require.Equal(t, b, connect(t, second, in(b)).value("SELECT v FROM t"))

	c := connect(t, first)
	c.fails(1046, "SELECT * FROM t")
	for _, query := range []string{
		"SELECT v FROM {b}.t",
		"select v from `{b}` . `t` where t.id = 1",
		"/* FROM {a}.t */ SELECT v FROM {b}.t -- JOIN {a}.t",
		"SELECT v /*!50000 FROM {b}.t */ /*!99999 JOIN {a}.t */",
		"SELECT v FROM {b}.t WHERE v <> 'x\\' FROM {a}.t'",
		"SELECT {a}.v FROM {b}.t AS {a}",
		"WITH c AS (SELECT v FROM {b}.t) SELECT * FROM c",
		"SELECT TRIM(LEADING 'x' FROM t.v) FROM {b}.t",
	} {
		require.Equal(t, a, c.value(fill("SELECT v FROM {a}.t")))
		require.Equal(t, b, c.value(fill(query)), query)
	}
	require.Equal(t, "NULL", c.value("SELECT DATABASE()"))

	c.exec("USE " + a)
	require.Equal(t, a+","+b, c.value(fill("SELECT DATABASE(), v FROM {b}.t WHERE id = ?"), 1))
	require.Equal(t, a, c.value("SELECT DATABASE()"))
	require.Equal(t, a, c.value("SELECT v FROM t"))
	c.exec(fill("DELETE x FROM {b}.t x WHERE id = 2"), fill("DELETE FROM x USING {b}.t x WHERE id = 2"),
		fill("SELECT * FROM {b}.t x FOR UPDATE OF x"), fill("UPDATE {b}.t x JOIN (SELECT 2 AS id) y USING (id) SET x.v = 1"),
		fill("CREATE TABLE {b}.child (p INT, FOREIGN KEY (p) REFERENCES t (id))"))
	c.fails(1049, "USE nowhere")
	c.fails(1049, "SELECT * FROM nowhere.t")
	require.Equal(t, a, c.value("SELECT v FROM t"))

	c.exec("SET sql_mode = 'ANSI_QUOTES,NO_BACKSLASH_ESCAPES'")
	require.Equal(t, `\,`+b, c.value(fill(`SELECT '\', v FROM "{b}"."t"`)))
	_, err := tryConnect(t, first, in("nowhere"))
	requireCode(t, 1049, err)
}

func TestWorkThatSpansGroupsIsRefusedWhereverTheyLie(t *testing.T) {
	a := databaseOn(t, 0)
	for _, other := range []string{databaseOn(t, 0), databaseOn(t, 1)} {
		c := connect(t, first, in(a))
		for _, query := range []string{
			"SELECT * FROM t JOIN " + other + ".t u USING (id)",
			"SELECT * FROM " + other + ".t u, (SELECT 1) d, " + a + ".t",
			"INSERT INTO " + other + ".t SELECT id + 1, v FROM t",
			"UPDATE t SET v = (SELECT v FROM " + other + ".t)",
			"SELECT " + other + ".f(id) FROM t",
			"RENAME TABLE t TO " + other + ".u",
			"CREATE TABLE u LIKE " + other + ".t",
			"CREATE TABLE u (p INT, FOREIGN KEY (p) REFERENCES " + other + ".t (id))",
			"CREATE VIEW w AS SELECT * FROM " + other + ".t",
			"CREATE TRIGGER g AFTER INSERT ON t FOR EACH ROW BEGIN SET @x = 1; DELETE FROM " + other + ".t; END",
			"LOCK TABLES t READ, " + other + ".t READ",
		} {
			message := c.fails(1235, query)
			for _, part := range []string{"'" + a + "'", "'" + other + "'", "spec.storage.colocate"} {
				require.Contains(t, message, part)
			}
		}

		c.exec("BEGIN", "INSERT INTO t VALUES (2, 'half')")
		c.fails(1235, "INSERT INTO "+other+".t VALUES (?, 'half')", 2)
		require.Contains(t, c.fails(1235, "COMMIT"), "rolled back")
		require.Equal(t, "1", c.value("SELECT COUNT(*) FROM t"))
		require.Equal(t, "1", c.value("SELECT COUNT(*) FROM "+other+".t"))

		// A refused read, a look-up and USE leave the transaction whole.
		c.exec("SET autocommit = 0", "UPDATE t SET v = 'whole'")
		c.fails(1235, "SELECT * FROM "+other+".t")
		require.Equal(t, "t", c.value("SHOW TABLES FROM "+other))
		c.exec("USE " + other)
		c.fails(1235, "SELECT * FROM t")
		c.exec("COMMIT")
		require.Equal(t, other, c.value("SELECT v FROM t"))
		c.exec("COMMIT")
		require.Equal(t, "whole", connect(t, second).value("SELECT v FROM "+a+".t"))
	}
}

func TestColocatedDatabasesWorkTogether(t *testing.T) {
	c := connect(t, first)
	one, two, three := uniqueName("shop_"), uniqueName("shop_"), uniqueName("shop_")
	for _, name := range []string{one, two, three} {
		c.exec("CREATE DATABASE "+name, "CREATE TABLE "+name+".t (id INT)")
		require.Equal(t, nodeOf(t, one), nodeOf(t, name))
	}
	c.exec("USE "+one, "BEGIN", "INSERT INTO t VALUES (7)", "INSERT INTO "+two+".t SELECT * FROM t", "COMMIT")
	require.Equal(t, "7", c.value("SELECT id FROM t JOIN "+two+".t u USING (id)"))
}

func TestATransactionBeginsOnTheNodeOfItsFirstTable(t *testing.T) {
	a, b, fill := twoDatabases(t)
	c := connect(t, first, in(a))
	c.exec("BEGIN", "SAVEPOINT early", fill("INSERT INTO {b}.t VALUES (2, 'x')"), "ROLLBACK TO early", fill("INSERT INTO {b}.t VALUES (3, 'x')"))
	require.Equal(t, []string{"1", "3"}, c.rows(fill("SELECT id FROM {b}.t")))
	c.exec("ROLLBACK")
	require.Equal(t, "1", c.value(fill("SELECT id FROM {b}.t")))

	c.exec("START TRANSACTION READ ONLY")
	c.fails(1792, "DELETE FROM t")
	c.exec("COMMIT AND CHAIN")
	c.fails(1792, fill("DELETE FROM {b}.t"))
	c.exec("ROLLBACK", "SELECT * FROM t")

	c.exec("SET TRANSACTION ISOLATION LEVEL READ UNCOMMITTED", "BEGIN")
	writer := connect(t, second, in(b))
	writer.exec("BEGIN", "UPDATE t SET v = 'dirty'")
	require.Equal(t, "dirty", c.value(fill("SELECT v FROM {b}.t")))
	c.exec("COMMIT")
	require.Equal(t, b, c.value(fill("SELECT v FROM {b}.t")))

	// A definition commits what came before, as in MySQL.
	c.exec("BEGIN", "UPDATE t SET v = 'kept'", fill("CREATE TABLE {b}.u (id INT)"), "ROLLBACK")
	require.Equal(t, "kept", c.value("SELECT v FROM t"))
}

func TestLookupsAnswerForTheRightNodeOrForAll(t *testing.T) {
	a, b, fill := twoDatabases(t)
	c := connect(t, second, in(a))
	c.exec(fill("CREATE TABLE {b}.only (x INT)"), fill("CREATE PROCEDURE {b}.p_{b}() SELECT 1"))

	all := c.rows("SHOW DATABASES")
	require.Subset(t, all, []string{a, b, "information_schema"})
	require.NotContains(t, all, "shardwright")
	require.IsIncreasing(t, all)
	require.Equal(t, b, c.value(fill("SHOW DATABASES LIKE '{b}'")))
	require.ElementsMatch(t, []string{a, b}, c.rows(fill("SHOW SCHEMAS WHERE `Database` IN ('{a}', '{b}')")))

	for query, want := range map[string][]string{
		"SHOW TABLES FROM {b}":          {"only", "t"},
		"SHOW COLUMNS FROM only IN {b}": {"x,int,YES,,NULL,"},
		"DESCRIBE {b}.only":             {"x,int,YES,,NULL,"},
		"SELECT table_name FROM information_schema.tables WHERE table_schema = '{b}' ORDER BY 1":                     {"only", "t"},
		"SELECT table_name FROM INFORMATION_SCHEMA.TABLES t WHERE t.TABLE_SCHEMA = DATABASE()":                       {"t"},
		"SELECT COUNT(*) FROM information_schema.tables WHERE table_schema IN ('{a}', '{b}')":                        {"3"},
		"SELECT COUNT(*) FROM information_schema.tables WHERE table_schema = '{a}' OR tables.table_schema = '{b}'":   {"3"},
		"SELECT COUNT(*) FROM information_schema.columns WHERE CONCAT(table_schema) IN ('{a}', '{b}')":               {"5"},
		"SELECT COUNT(*) FROM t, information_schema.tables i WHERE i.table_schema = '{b}'":                           {"2"},
		"SELECT COUNT(*) FROM information_schema.schemata WHERE schema_name IN ('{a}', '{b}', 'information_schema')": {"3"},
	} {
		require.Equal(t, want, c.rows(fill(query)), query)
	}
	require.Contains(t, c.value(fill("SHOW PROCEDURE STATUS LIKE 'p_{b}'")), b+",p_"+b+",PROCEDURE")
	require.Contains(t, c.value(fill("SHOW PROCEDURE STATUS WHERE Db = '{b}'")), b+",p_"+b+",PROCEDURE")

	count, err := c.PrepareContext(context.Background(), "SELECT COUNT(*) FROM information_schema.tables WHERE ? AND table_schema = ?")
	require.NoError(t, err)
	for name, want := range map[string]int{a: 1, b: 2, "nowhere": 0} {
		var got int
		require.NoError(t, count.QueryRow(1, name).Scan(&got))
		require.Equal(t, want, got, name)
	}
	require.Equal(t, b, c.value("SELECT schema_name FROM information_schema.schemata WHERE schema_name LIKE ?", b))
	c.exec("USE information_schema")
	require.Equal(t, "2", c.value(fill("SELECT COUNT(*) FROM tables WHERE table_schema = '{b}'")))
}

func TestEveryGatheredTableHasTheRowsOfItsNode(t *testing.T) {
	_, b, _ := twoDatabases(t)
	c := connect(t, first, in(b))
	c.exec(
		"CREATE TABLE u (id INT CHECK (id > 0), d VARCHAR(9) DEFAULT 'é\"\\\\', g POINT, FOREIGN KEY (id) REFERENCES t (id)) COMMENT 'ü'",
		"CREATE FUNCTION f(x INT) RETURNS INT DETERMINISTIC RETURN x", "CREATE VIEW w AS SELECT f(id) FROM t",
		"CREATE TRIGGER g BEFORE INSERT ON t FOR EACH ROW SET NEW.v = 'x'", "CREATE EVENT e ON SCHEDULE EVERY 1 DAY DISABLE DO SELECT 1",
	)
	for table, column := range map[string]string{
		"TABLES": "TABLE_SCHEMA", "COLUMNS": "TABLE_SCHEMA", "STATISTICS": "TABLE_SCHEMA", "KEY_COLUMN_USAGE": "TABLE_SCHEMA",
		"VIEWS": "TABLE_SCHEMA", "PARTITIONS": "TABLE_SCHEMA", "TABLE_CONSTRAINTS": "TABLE_SCHEMA", "ST_GEOMETRY_COLUMNS": "TABLE_SCHEMA",
		"CHECK_CONSTRAINTS": "CONSTRAINT_SCHEMA", "REFERENTIAL_CONSTRAINTS": "CONSTRAINT_SCHEMA", "SCHEMATA": "SCHEMA_NAME",
		"ROUTINES": "ROUTINE_SCHEMA", "PARAMETERS": "SPECIFIC_SCHEMA", "EVENTS": "EVENT_SCHEMA", "TRIGGERS": "TRIGGER_SCHEMA",
		"VIEW_TABLE_USAGE": "VIEW_SCHEMA", "TABLES_EXTENSIONS": "TABLE_SCHEMA",
	} {
		query := "SELECT * FROM information_schema." + table + " WHERE "
		direct := c.rows(query + column + " = '" + b + "'")
		require.NotEmpty(t, direct, table)
		require.ElementsMatch(t, direct, c.rows(query+"CONCAT("+column+") = '"+b+"'"), table)
	}
}

func TestEveryNameThatMySQLAcceptsWorks(t *testing.T) {
	c := connect(t, first)
	for _, name := range []string{"Mixed", "mixed", "with space", "back`tick", "it's", `a\b`, "a.b", "a/b", "50%_", "123", "select", "données", "数据库", " lead", "*"} {
		quoted := mysql.QuoteName(name)
		c.exec("CREATE DATABASE "+quoted, "CREATE TABLE "+quoted+".t (v TEXT)")
		require.NoError(t, c.try("INSERT INTO "+quoted+".t VALUES (?)", name))
		require.Equal(t, name+","+name, connect(t, second, in(name)).value("SELECT v, DATABASE() FROM t"))
		require.Contains(t, c.rows("SHOW DATABASES"), name)
		defer c.exec("DROP DATABASE " + quoted)
	}
	latin1 := connect(t, second, in("donn\xe9es"), func(c *driver.Config) { c.Collation = "latin1_swedish_ci" })
	require.Equal(t, "donn\xe9es", latin1.value("SELECT v FROM donn\xe9es.t"))
	c.fails(1102, "CREATE DATABASE `trailing `")
	c.fails(1064, "CREATE DATABASE wrong SYNTAX")
	require.Equal(t, -1, nodeOf(t, "wrong"))
}
