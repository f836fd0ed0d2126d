package accounts

import (
	"slices"
	"strings"

	"github.com/shardwright/shardwright/internal/mysql"
)

// AllDatabases stands for every user database in a grant.
const AllDatabases = "*"

// DatabasePrivileges are those that can be granted on a database.
var DatabasePrivileges = []string{
	"SELECT", "INSERT", "UPDATE", "DELETE", "CREATE", "DROP", "REFERENCES", "INDEX", "ALTER",
	"CREATE TEMPORARY TABLES", "LOCK TABLES", "EXECUTE", "CREATE VIEW", "SHOW VIEW",
	"CREATE ROUTINE", "ALTER ROUTINE", "EVENT", "TRIGGER",
}

// MetadataSchema is the schema that no client may reach.
const MetadataSchema = "shardwright"

// Quote returns the account's name as SQL.
func Quote(name string) string { return mysql.QuoteName(name) + "@`%`" }

// GrantSQL grants privileges on a database, or on all but the system's.
func GrantSQL(account, database string, privileges []string) []string {
	grant := "GRANT " + strings.Join(privileges, ", ") + " ON " + level(database) + " TO " + Quote(account)
	if database != AllDatabases {
		return []string{grant}
	}
	// Partial revokes pass on to whomever the account grants these privileges.
	statements := []string{grant, RevokeSQL(account, MetadataSchema, privileges)}
	for _, schema := range []string{"mysql", "performance_schema", "sys"} {
		denied := slices.DeleteFunc(slices.Clone(privileges), func(p string) bool { return keeps(account, schema, p) })
		if len(denied) > 0 {
			statements = append(statements, RevokeSQL(account, schema, denied))
		}
	}
	return statements
}

// keeps reports whether a global privilege is left in place on a system schema.
func keeps(account, schema, privilege string) bool {
	// Only the admin may read them: they hold password hashes and other clients' statements.
	if account == Admin && (privilege == "SELECT" || privilege == "SHOW VIEW" || privilege == "EXECUTE" && schema == "sys") {
		return true
	}
	// MySQL gives nobody the other privileges there, and refuses to revoke them.
	return schema == "performance_schema" && !slices.Contains([]string{"SELECT", "INSERT", "UPDATE", "DELETE", "DROP", "LOCK TABLES"}, privilege)
}

// RevokeSQL takes back privileges on a database, if the account has them.
func RevokeSQL(account, database string, privileges []string) string {
	return "REVOKE IF EXISTS " + strings.Join(privileges, ", ") + " ON " + level(database) + " FROM " + Quote(account)
}

func level(database string) string {
	if database == AllDatabases {
		return "*.*"
	}
	return mysql.QuoteName(database) + ".*"
}

// AdminSQL gives the admin account what an application's owner needs. It has
// no SUPER, RELOAD, FILE, SYSTEM_USER or *_VARIABLES_ADMIN, so MySQL itself
// keeps it from replication, the binlog and the system's accounts.
// definer names the privileges with which this server version sets a DEFINER.
func AdminSQL(definer []string) []string {
	global := append([]string{
		"PROCESS", "SHOW DATABASES", "REPLICATION CLIENT", "CREATE USER", "CREATE ROLE", "DROP ROLE", "ROLE_ADMIN",
		"APPLICATION_PASSWORD_ADMIN", "FLUSH_TABLES", "FLUSH_STATUS", "SHOW_ROUTINE",
	}, definer...)
	statements := []string{"GRANT " + strings.Join(global, ", ") + " ON *.* TO " + Quote(Admin) + " WITH GRANT OPTION"}
	return append(statements, GrantSQL(Admin, AllDatabases, append(slices.Clone(DatabasePrivileges), "GRANT OPTION"))...)
}
