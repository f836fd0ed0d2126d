package sqlscan

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var plain = Mode{Version: 80402}

func scan(text string, mode Mode) Statement {
	var stmt Statement
	Scan(&stmt, text, mode)
	return stmt
}

// used lists the databases that a statement uses, with "." for the default one.
func used(stmt Statement) string {
	names := slices.Clone(stmt.Databases)
	if stmt.UsesDefault {
		names = append(names, ".")
	}
	slices.Sort(names)
	return strings.Join(names, " ")
}

func TestFindsTheDatabasesOfAStatement(t *testing.T) {
	for text, want := range map[string]string{
		"SELECT 1": "",
		"WITH t (i) AS (SELECT * FROM t) SELECT * FROM t":                                   ".",
		"SELECT * FROM (WITH t AS (SELECT 1) SELECT * FROM t) d, t":                         ".",
		"WITH t AS (SELECT 1), u AS (SELECT * FROM t) SELECT * FROM (SELECT * FROM u) d, t": "",
		"SELECT 1 FROM DUAL": "",
		"SELECT x.c, EXTRACT(DAY FROM y.c), SUBSTRING(z.c FROM w.n) FROM a.t x":                                         "a",
		"SELECT * FROM t, a.t JOIN b.t ON x.i = y.i, c.t LEFT JOIN (d.t, e.t) USING (i, j) WHERE f.c ORDER BY g.c, h.c": ". a b c d e",
		"SELECT * FROM a.t USE INDEX FOR ORDER BY (i, j), b.t FORCE INDEX FOR JOIN (k)":                                 "a b",
		"SELECT STRAIGHT_JOIN x.c FROM a.t x STRAIGHT_JOIN b.t FOR UPDATE OF x, y":                                      "a b",
		"SELECT (SELECT 1 FROM a.t), x.c FROM (SELECT i, j FROM b.t) x, LATERAL (TABLE c.t) y, d.t":                     "a b c d",
		"SELECT * FROM JSON_TABLE(x.j, '$' COLUMNS (i INT PATH '$', j INT PATH '$')) j, a.t":                            "a",
		"SELECT * FROM { OJ a.t LEFT OUTER JOIN b.t ON 1 }":                                                             "a b",
		"WITH RECURSIVE x (i) AS (SELECT 1), y AS (SELECT * FROM a.t) SELECT * FROM x, y":                               "a",
		"SELECT a.f(1), b.t.c, REPLACE(x.c, 1, 2), INSERT(y.c, 1, 2, 3) FROM b.t":                                       "a b",
		"SELECT 1.0FROM 1a.t, select.from, `b``c`.1e":                                                                   "1a b`c select",
		"SELECT * FROM A.t, a.t": "A a",
		"INSERT LOW_PRIORITY IGNORE a.t (i) SELECT * FROM b.t ON DUPLICATE KEY UPDATE x.i = 1, y.j = 2": "a b",
		"REPLACE INTO a.t SET i = 1, x.j = 2":                         "a",
		"UPDATE IGNORE a.t x, b.t y SET x.i = 1, y.j = 2":             "a b",
		"DELETE x, y FROM a.t x JOIN b.t y":                           "a b",
		"DELETE FROM x, y USING a.t x, b.t y":                         "a b",
		"LOAD DATA LOCAL INFILE 'b.t' REPLACE INTO TABLE a.t (i, @j)": "a",
		"CALL a.p":                                            "a",
		"EXPLAIN FORMAT=JSON SELECT * FROM a.t":               "a",
		"TRUNCATE a.t":                                        "a",
		"ANALYZE TABLE a.t UPDATE HISTOGRAM ON i, j":          "a",
		"OPTIMIZE LOCAL TABLE a.t, b.t":                       "a b",
		"RENAME TABLE a.t TO b.t, c.t TO d.t":                 "a b c d",
		"DROP TEMPORARY TABLE IF EXISTS a.t, t":               ". a",
		"DROP VIEW a.v, b.v":                                  "a b",
		"CREATE UNIQUE INDEX i USING HASH ON a.t (c)":         "a",
		"CREATE TABLE IF NOT EXISTS a.t (LIKE b.t)":           "a b",
		"CREATE TABLE a.t REPLACE AS SELECT * FROM t":         ". a",
		"ALTER TABLE a.t RENAME COLUMN i TO j, DROP k":        "a",
		"ALTER TABLE a.t RENAME TO b.t":                       "a b",
		"ALTER TABLE a.t EXCHANGE PARTITION p WITH TABLE b.t": "a b",
		"CREATE TABLE a.t (at TIMESTAMP ON UPDATE NOW(), p INT REFERENCES t (i) ON DELETE CASCADE, q INT REFERENCES b.t (i))": "a b",
		"CREATE OR REPLACE ALGORITHM = MERGE DEFINER = u@h SQL SECURITY INVOKER VIEW a.v AS SELECT * FROM t":                  ". a",
		"CREATE TRIGGER a.g BEFORE UPDATE ON a.t FOR EACH ROW BEGIN INSERT INTO t VALUES (NEW.i); TRUNCATE b.t; END":          "a b",
		"CREATE PROCEDURE p() BEGIN DROP TABLE a.t, b.t; CALL c.p(); CREATE TABLE u LIKE d.t; END":                            ". a b c d",
		"ALTER EVENT a.e RENAME TO b.e":            "a b",
		"ALTER DATABASE CHARSET utf8mb4":           ".",
		"ALTER DATABASE charset CHARSET utf8mb4":   "charset",
		"SHOW FULL COLUMNS FROM t FROM a":          "a",
		"SHOW TABLE STATUS":                        ".",
		"SHOW CREATE DATABASE IF NOT EXISTS a":     "a",
		"SHOW CREATE TRIGGER a.g":                  "a",
		"SET @v = (SELECT i FROM a.t), @w = 1":     "a",
		"GRANT SELECT (i, j) ON TABLE a.t TO u, v": "a",
		"GRANT SELECT ON a.* TO u":                 "",
		"FLUSH TABLES a.t, b.t WITH READ LOCK":     "a b",
	} {
		stmt := scan(text, plain)
		assert.Equal(t, want, used(stmt), text)
		assert.Empty(t, stmt.Refusal, text)
	}
}

func TestReadsTextAsTheSessionsServerDoes(t *testing.T) {
	for _, test := range []struct {
		mode       Mode
		text, want string
	}{
		{plain, "SELECT 1 --1 FROM a.t", "a"},
		{plain, "SELECT 1 -- FROM a.t\nFROM b.t # , c.t", "b"},
		{plain, "SELECT /*+ FROM a.t */ 1 /*! FROM b.t /* , c.t */, d.t */", "b d"},
		{plain, "SELECT 1 FROM a.t /*!80402 , b.t */ /*!80403 , /* */ c.t */ /*!080000 , d.t */", "a b d"},
		{plain, `SELECT '\' FROM a.t', "'' FROM b.t"`, ""},
		{Mode{NoBackslashEscapes: true}, `SELECT '\' FROM a.t`, "a"},
		{Mode{ANSIQuotes: true}, `SELECT "\" FROM "a""b".t`, `a"b`},
		{Mode{Charset: GBK}, "SELECT '\xbf\\' FROM a.t", "a"},
		{Mode{Charset: ShiftJIS}, "SELECT '\xb1\\' FROM a.t'", ""},
		{Mode{Charset: Latin1}, "SELECT 1 FROM\xa0caf\xe9.t", "café"},
	} {
		assert.Equal(t, test.want, used(scan(test.text, test.mode)), test.text)
	}
	assert.NotEmpty(t, scan("USE `\xbf\xbf`", Mode{Charset: GBK}).Refusal)
}

func split(text string) (statements []string) {
	for mode := (Mode{Version: plain.Version, Multi: true}); text != ""; {
		var first string
		first, text = Scan(new(Statement), text, mode)
		statements = append(statements, first)
	}
	return statements
}

func TestSplitsWhereTheServerWould(t *testing.T) {
	statements := []string{
		"SELECT ';' /* ; */, CASE WHEN 1 THEN 2 END",
		"CREATE FUNCTION f() RETURNS INT RETURN 1",
		"BEGIN",
		"CREATE DEFINER = u PROCEDURE p() l: BEGIN DECLARE i INT; REPEAT SET i = 1; UNTIL i END REPEAT; BEGIN END; END l",
		"CREATE TRIGGER g BEFORE INSERT ON t FOR EACH ROW IF 1 THEN DO 1; DO 2; END IF",
		"ALTER EVENT e DO BEGIN DO 1; ALTER EVENT e DISABLE; END",
		"CREATE PROCEDURE q() REPEAT DO 1; UNTIL 1 END REPEAT",
		"SELECT end FROM t",
	}
	require.Equal(t, statements, split(strings.Join(statements, ";\n")))

	// Without the capability, the server must see the whole text and reject it.
	stmt := scan("USE a; DROP DATABASE b", plain)
	require.Equal(t, Statement{Kind: Show, Text: "USE a; DROP DATABASE b"}, stmt)
	require.Equal(t, Use, scan("USE a ; -- done", plain).Kind)
}

func TestALookupIsFilteredOnlyIfNoOtherRowCanMatch(t *testing.T) {
	const tables, columns = "SELECT * FROM information_schema.tables t ", "information_schema.columns c "
	for text, want := range map[string]string{
		tables + "WHERE table_schema = 'a' AND (x OR y)":                                                "a",
		tables + "WHERE (t.`TABLE_SCHEMA` IN ('a', DATABASE())) ORDER BY 1":                             "a .",
		tables + "WHERE table_name = ? AND table_schema = ?":                                            "?2",
		tables + "JOIN " + columns + "ON c.table_schema = t.table_schema WHERE t.table_schema LIKE 'a'": "a",
		tables + "JOIN " + columns + "USING (table_schema, table_name) WHERE table_schema = 'a'":        "a",
		"SELECT * FROM (" + tables + "WHERE table_schema = 'a') d WHERE x OR y":                         "a",
		tables:                                   "",
		tables + "WHERE table_schema = 'a' OR 1": "",
		tables + "WHERE (table_schema = 'a' || 1)":                                                        "",
		tables + "WHERE NOT table_schema = 'a'":                                                           "",
		tables + "WHERE NOT (table_schema = 'a')":                                                         "",
		tables + "WHERE (table_schema = 'a') = 0":                                                         "",
		tables + "WHERE table_schema = 'a' IS FALSE":                                                      "",
		tables + "WHERE table_schema NOT IN ('a')":                                                        "",
		tables + "WHERE table_schema LIKE 'a_'":                                                           "",
		tables + "WHERE IF(x AND table_schema = 'a', 0, 1)":                                               "",
		tables + "ORDER BY x AND table_schema = 'a'":                                                      "",
		tables + "JOIN " + columns + "USING (table_name) WHERE t.table_schema = 'a'":                      "",
		"SELECT CASE WHEN x OR y THEN 1 END FROM information_schema.tables WHERE BINARY table_schema = ?": "?1",
		tables + "JOIN u WHERE u.table_schema = 'a'":                                                      "",
		tables + "LEFT JOIN " + columns + "ON c.table_schema = 'a' WHERE t.table_schema = 'a'":            "a a",
		tables + "LEFT JOIN information_schema.engines ON t.table_schema = 'a'":                           "",
		tables + "WHERE x IN (SELECT x FROM " + columns + "WHERE table_schema = 'a')":                     "",
		tables + "WHERE table_schema = 'a' UNION " + tables:                                               "",
		"SELECT table_schema = 'a' FROM information_schema.tables":                                        "",
		"SELECT * FROM information_schema.key_column_usage WHERE referenced_table_schema = 'a'":           "a",
	} {
		stmt := scan(text, plain)
		require.NotEmpty(t, stmt.Lookups, text)
		var got []string
		for _, operand := range stmt.Filter {
			if operand.Default {
				operand.Name = "."
			} else if operand.Parameter > 0 {
				operand.Name = fmt.Sprint("?", operand.Parameter)
			}
			got = append(got, operand.Name)
		}
		assert.Equal(t, want, strings.Join(got, " "), text)
	}
}

func TestRewritesOnlyWhatADumpNeeds(t *testing.T) {
	for text, want := range map[string]string{
		"SET sql_log_bin = 0, @a = (1, 2), /*!50000 NAMES latin1 */":                                                 "SET @a = (1, 2), NAMES latin1",
		"SET autocommit = 1, session_track_system_variables = CONCAT(@@global.session_track_system_variables, ',x')": "SET autocommit = 1",
		"SET @saved = @@SESSION.SQL_LOG_BIN":                                                                         "SET @saved = @@SESSION.SQL_LOG_BIN",
		"SET @@GLOBAL.GTID_PURGED=/*!80000 '+'*/ 'x'":                                                                ignoredAssignment,
		"CREATE DEFINER='root'@'%' VIEW v AS SELECT 'DEFINER=root'":                                                  "CREATE DEFINER= CURRENT_USER  VIEW v AS SELECT 'DEFINER=root'",
		"CREATE DEFINER=app@localhost VIEW v AS SELECT CONNECTION_ID()":                                              "CREATE DEFINER=app@localhost VIEW v AS SELECT CONNECTION_ID()",
	} {
		stmt := scan(text, plain)
		assert.Equal(t, want, stmt.Text)
		assert.Empty(t, stmt.Calls, text)
	}
}

func TestAStoredProgramCannotHoldWhatNeedsTheGateway(t *testing.T) {
	for body, refused := range map[string]bool{
		"CREATE DATABASE x": true, "DROP SCHEMA x": true, "ALTER DATABASE x READ ONLY 0": true, "CREATE USER u": true, "DROP ROLE r": true,
		"GRANT r TO u": true, "KILL 1": true, "SET PASSWORD FOR u = 'x'": true, "RENAME USER u TO v": true,
		"ALTER TABLE t DROP user, DROP role": false, "UPDATE t SET password = 'x'": false, "SELECT 'GRANT'": false,
	} {
		assert.Equal(t, refused, scan("CREATE PROCEDURE p() BEGIN DO 1; "+body+"; END", plain).Refusal != "", body)
	}
}

func TestRedactLeavesNoPassword(t *testing.T) {
	for _, text := range []string{
		"CREATE USER u IDENTIFIED BY 'secret', v IDENTIFIED WITH caching_sha2_password AS \"secret\"",
		"alter user u identified by 'secret' replace 'secret' /* secret */",
		"SET PASSWORD FOR u = 'secret'",
		"CREATE USER u IDENTIFIED BY secret",
		"CREATE USER u IDENTIFED BY 'secret",
		"SET @s = CONCAT('CREATE USER u IDENTIFIED BY ''', 'secret', '''')",
		"/*!99999 SET PASSWORD = 'secret' */",
		"CHANGE REPLICATION SOURCE TO SOURCE_PASSWORD = 'secret'",
		"DO 'secret', '" + strings.Repeat("x", 2*maxRedacted) + "password'",
	} {
		assert.NotContains(t, Redact(text, plain), "secret")
	}
	assert.Equal(t, "SELECT 'kept' -- too", Redact("SELECT 'kept' -- too", plain))
}
