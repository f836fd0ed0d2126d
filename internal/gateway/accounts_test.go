//go:build mysql

package gateway_test

import (
	"context"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/shardwright/shardwright/internal/gateway/gatewaytest"
	"github.com/shardwright/shardwright/internal/metadb"
)

func TestAccountStatementsTakeEffectOnEveryNode(t *testing.T) {
	a, b, fill := twoDatabases(t)
	user, role := uniqueName("user"), uniqueName("role")
	admin := connect(t, first)
	admin.exec("CREATE USER '"+user+"'@'%' IDENTIFIED BY 'pw'", "CREATE ROLE "+role, "FLUSH PRIVILEGES",
		fill("GRANT SELECT ON {a}.* TO ")+user, fill("GRANT SELECT (v) ON {b}.t TO ")+user,
		fill("GRANT INSERT ON {a}.* TO ")+role, fill("GRANT INSERT ON {b}.* TO ")+role, "GRANT "+role+" TO "+user)
	admin.fails(1396, "CREATE USER "+user)

	c := connect(t, second, as(user, "pw"), in(a))
	require.Equal(t, b, c.value(fill("SELECT v FROM {b}.t")))
	require.ElementsMatch(t, []string{a, b, "information_schema", "performance_schema"}, c.rows("SHOW DATABASES"))
	grants := strings.Join(c.rows("SHOW GRANTS"), "\n")
	require.Contains(t, grants, fill("GRANT SELECT ON `{a}`.*"))
	require.Contains(t, grants, fill("GRANT SELECT (`v`) ON `{b}`.`t`"))
	c.fails(1142, "INSERT INTO t (v) VALUES ('x')")
	c.exec("SET ROLE "+role, "INSERT INTO t (v) VALUES ('x')", fill("INSERT INTO {b}.t (v) VALUES ('x')"))
	c.fails(1227, "CREATE USER "+user+"_friend")
	c.fails(1044, "CREATE DATABASE "+user)
	c.fails(1044, "DROP DATABASE "+b)
	require.Equal(t, -1, nodeOf(t, user))

	own := connect(t, first, as(user, "pw"), in(a))
	own.exec("ALTER USER USER() IDENTIFIED BY 'changed'", fill("SELECT v FROM {b}.t"))
	admin.exec("SET DEFAULT ROLE ALL TO " + user)
	connect(t, second, as(user, "changed"), in(b)).exec("INSERT INTO t (v) VALUES ('x')")

	admin.exec("GRANT UPDATE, PROCESS ON *.* TO "+user, "REVOKE UPDATE ON *.* FROM "+user, fill("REVOKE ALL ON {a}.* FROM ")+user)
	admin.exec("DROP ROLE "+role, "REVOKE ALL PRIVILEGES, GRANT OPTION FROM "+user)
	revoked := connect(t, second, as(user, "changed"))
	revoked.fails(1142, fill("SELECT v FROM {a}.t"))
	revoked.fails(1142, fill("SELECT v FROM {b}.t"))

	admin.exec(fill("GRANT SELECT ON {b}.t TO ")+user, "DROP USER "+user)
	password := strings.Split(admin.value("CREATE USER "+user+" IDENTIFIED BY RANDOM PASSWORD"), ",")
	connect(t, second, as(user, strings.Join(password[2:len(password)-1], ","))).fails(1142, fill("SELECT v FROM {b}.t"))

	admin.exec(fill("GRANT SELECT ON {b}.t TO ")+user, "DROP DATABASE "+b)
	require.Len(t, admin.rows("SHOW GRANTS FOR "+user), 1)

	require.NotContains(t, strings.Join(rowsOf(t, cluster.Metadata.DB, "SELECT * FROM shardwright.account_log"), ""), `"changed"`)
}

func TestAccountsThatCannotBeHonouredAreRefused(t *testing.T) {
	admin := connect(t, first)
	for query, reason := range map[string]string{
		"CREATE USER app@'10.0.0.%'":                  "host must be '%'",
		"CREATE USER fine, app@localhost":             "host must be '%'",
		"CREATE USER app REQUIRE X509":                "client certificate",
		"CREATE USER app IDENTIFIED WITH auth_socket": "caching_sha2_password",
		"CREATE USER root":                            "reserved",
		"CREATE USER shardwright_x":                   "reserved",
		"RENAME USER admin TO other":                  "RENAME USER",
		"DROP USER ' admin'@'% '":                     "managed by the cluster",
		"CREATE USER ' shardwright_x'":                "reserved",
		"SELECT * FROM mysql.tables_priv":             "SHOW GRANTS",
		"DROP USER admin":                             "managed by the cluster",
		"SET PASSWORD = 'x'":                          "managed by the cluster",
		"REVOKE SELECT ON *.* FROM CURRENT_USER":      "managed by the cluster",
	} {
		require.Contains(t, admin.fails(1235, query), reason, query)
	}
}

func TestDeclaredAccountsRotateWithoutAnOutage(t *testing.T) {
	ctx := context.Background()
	a, b, fill := twoDatabases(t)
	declare := func(declared ...metadb.Account) {
		require.NoError(t, cluster.DB.SyncAccounts(ctx, 0, gatewaytest.Admin, declared))
		require.NoError(t, cluster.Settled(ctx, 2))
	}
	app := metadb.Account{Name: uniqueName("app"), Password: `it's \ one`, Grants: []metadb.Grant{{Database: a, Privileges: []string{"ALL"}}}}
	reader := metadb.Account{Name: uniqueName("reader"), Password: "pw", Grants: []metadb.Grant{{Database: "*", Privileges: []string{"select"}}}}
	declare(app, reader)
	connect(t, first, as(app.Name, app.Password), in(a)).fails(1142, fill("SELECT * FROM {b}.t"))
	reading := connect(t, first, as(reader.Name, "pw"), in(b))
	reading.exec("SELECT * FROM t")
	reading.fails(1142, "SELECT * FROM mysql.user")

	connect(t, first).fails(1235, fill("REVOKE ALL ON {a}.* FROM ")+app.Name)

	old := app.Password
	app.Password, app.Grants = "two", []metadb.Grant{{Database: a, Privileges: []string{"SELECT"}}, {Database: b, Privileges: []string{"SELECT"}}}
	declare(app)
	for _, password := range []string{old, "two"} {
		c := connect(t, second, as(app.Name, password), in(a))
		c.exec("SELECT * FROM t", fill("SELECT * FROM {b}.t"))
		c.fails(1142, "DELETE FROM t")
	}
	_, err := tryConnect(t, first, as(reader.Name, "pw"))
	requireCode(t, 1045, err)

	_, err = cluster.Metadata.DB.Exec("UPDATE shardwright.declared_accounts SET retain_until = 1 WHERE retain_until IS NOT NULL")
	require.NoError(t, err)
	for _, database := range []string{a, b} {
		eventually(t, "the old password ends", func() bool { _, err := tryConnect(t, second, as(app.Name, old), in(database)); return err != nil })
		connect(t, second, as(app.Name, "two"), in(database))
	}
	declare()
}

// The cluster here keeps its metadata on node 0, where the admin's global privileges come closest to it.
func TestNoClientReachesTheMachinery(t *testing.T) {
	ctx := context.Background()
	servers, err := cluster.Fleet.Start(2)
	require.NoError(t, err)
	defer servers[0].Kill()
	defer servers[1].Kill()
	shared, err := gatewaytest.New(ctx, cluster.Fleet, servers[0], servers[0])
	require.NoError(t, err)
	g, err := shared.StartGateway(nil)
	require.NoError(t, err)
	defer func() { require.NoError(t, g.Stop()) }()
	admin := connect(t, g, multi)
	admin.exec("CREATE DATABASE app; CREATE TABLE app.t (id INT); CREATE USER owner IDENTIFIED BY 'pw'; GRANT ALL ON app.* TO owner WITH GRANT OPTION",
		"CREATE USER everywhere IDENTIFIED BY 'pw'; GRANT SELECT, UPDATE, EXECUTE ON *.* TO everywhere; USE app",
		"CREATE PROCEDURE run(q TEXT) SQL SECURITY INVOKER BEGIN SET @q = q; PREPARE s FROM @q; EXECUTE s; END")

	for _, c := range []*client{admin, connect(t, g, as("owner", "pw"), in("app")), connect(t, g, as("everywhere", "pw"), in("app"))} {
		for _, query := range []string{
			"USE shardwright", "SELECT * FROM shardwright.cluster", "DROP DATABASE shardwright", "DROP DATABASE mysql", "DROP DATABASE sys",
			"UPDATE mysql.user SET Super_priv = 'Y'", "GRANT SELECT ON shardwright.* TO owner", "GRANT shardwright TO admin", "GRANT SUPER ON *.* TO owner",
			"GRANT SELECT ON *.* TO owner AS shardwright", "ALTER USER shardwright REQUIRE NONE", "SET GLOBAL read_only = OFF", "SET PERSIST sync_binlog = 0", "SET binlog_format = STATEMENT",
			"SET binlog_row_image = MINIMAL", "SET gtid_next = 'aaaaaaaa-aaaa-aaaa-aaaa-aaaaaaaaaaaa:1'", "STOP REPLICA", "RESET REPLICA ALL",
			"RESET BINARY LOGS AND GTIDS", "PURGE BINARY LOGS BEFORE NOW()", "SHUTDOWN", "LOCK INSTANCE FOR BACKUP", "XA START 'x'",
			"UPDATE performance_schema.setup_instruments SET ENABLED = 'NO'", "ALTER DATABASE app READ ONLY = 0", "/*!80022 ALTER SCHEMA READ/**/ONLY 0 */",
			"CREATE EVENT e ON SCHEDULE AT NOW() DO ALTER DATABASE app READ ONLY = 0", "CREATE PROCEDURE p() BEGIN DO 1; ALTER SCHEMA app READ ONLY = 0; END",
		} {
			require.Error(t, c.try(query), query)
			// The gateway cannot see dynamic SQL in a routine, so MySQL itself must refuse it.
			// MySQL 9 can prepare CREATE EVENT, which docs/gateway.md lists as a limit.
			if !strings.HasPrefix(query, "CREATE EVENT") || strings.HasPrefix(admin.value("SELECT VERSION()"), "8.") {
				require.Error(t, c.try("CALL run(?)", query), query)
			}
		}
		require.Error(t, c.try("CALL run('SET sql_log_bin = 0')"))
		require.Error(t, c.try("CALL run('CREATE DEFINER = shardwright VIEW w AS SELECT 1')"))
		c.exec("SET @@SESSION.SQL_LOG_BIN = 0", "SET @@GLOBAL.GTID_PURGED=/*!80000 '+'*/ 'aaaaaaaa-aaaa-aaaa-aaaa-aaaaaaaaaaaa:1-9'")
		require.Contains(t, c.value("SHOW WARNINGS"), "ignored")
		require.Equal(t, "1,", c.value("SELECT @@sql_log_bin, @@gtid_purged"))
	}

	admin.exec("/*!50003 CREATE*/ /*!50017 DEFINER=`root`@`localhost`*/ /*!50003 TRIGGER g BEFORE INSERT ON t FOR EACH ROW SET NEW.id = 1 */",
		"CREATE DEFINER = owner VIEW w AS SELECT 1")
	require.Equal(t, "admin@%", admin.value("SELECT definer FROM information_schema.triggers WHERE trigger_schema = 'app'"))

	t.Run("a node added later has the accounts, and takes the next database", func(t *testing.T) {
		_, err := shared.AddNode(ctx, servers[1])
		require.NoError(t, err)
		admin.exec("CREATE DATABASE later; CREATE TABLE later.t (id INT)")
		c := connect(t, g, as("everywhere", "pw"), in("later"))
		require.Equal(t, rowsOf(t, servers[1].DB, "SELECT @@server_id, 0"), c.rows("SELECT @@server_id, COUNT(*) FROM t"))

		admin.exec("DROP DATABASE later")
		require.NoError(t, shared.DB.UnregisterNode(ctx, 0, 1))
		require.NoError(t, shared.Settled(ctx, 1))
		servers[1].Kill()
		c.exec("SELECT 1", "SELECT * FROM app.t")
		require.Contains(t, admin.rows("SHOW DATABASES"), "app")
	})
}
