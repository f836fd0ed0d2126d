package session

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/shardwright/shardwright/internal/gateway/sqlscan"
)

func TestPlacementDependsOnNamesAlone(t *testing.T) {
	// Databases with the same first letter are in one group.
	together := func(a, b string) bool { return a[0] == b[0] }
	for _, test := range []struct {
		database, text string
		want           placement
		other          string
	}{
		{"a", "SELECT NOW()", placement{database: "a"}, ""},
		{"a", "SELECT * FROM mysql.user", placement{database: "a"}, ""},
		{"a", "SELECT stored()", placement{"a", true, "a"}, ""},
		{"a", "SELECT * FROM t, a2.t", placement{"a2", true, "a"}, ""},
		{"a", "SELECT stored() FROM b.t", placement{"b", true, neutralDatabase}, ""},
		{"a", "DELETE x FROM b.t x", placement{"b", true, "b"}, ""},
		{"", "SELECT * FROM b.t", placement{"b", true, ""}, ""},
		{"a", "SELECT * FROM t, b.t", placement{"b", true, "a"}, "a"},
		{"", "SELECT * FROM a.t, a2.t, b.t", placement{anchor: "a"}, "b"},
	} {
		var stmt sqlscan.Statement
		sqlscan.Scan(&stmt, test.text, sqlscan.Mode{})
		got, other := place(&stmt, test.database, together)
		assert.Equal(t, test.want, got, test.text)
		assert.Equal(t, test.other, other, test.text)
	}
}

func TestOnlyAPlainGlobalRevokeIsRunAsTheSystem(t *testing.T) {
	for text, want := range map[string]string{
		"REVOKE SELECT, CREATE VIEW ON *.* FROM u":     "REVOKE SELECT, CREATE VIEW ON *.* FROM `u`@`%`",
		"REVOKE ALL, GRANT OPTION FROM u":              "REVOKE ALL PRIVILEGES, GRANT OPTION FROM `u`@`%`",
		"REVOKE `odd` ON *.* FROM u":                   "",
		"REVOKE SELECT ON shardwright.* FROM u":        "",
		"REVOKE SELECT ON *.* FROM u, other@localhost": "",
		"GRANT SELECT ON *.* TO u":                     "",
	} {
		var stmt sqlscan.Statement
		sqlscan.Scan(&stmt, text, sqlscan.Mode{})
		assert.Equal(t, want, globalRevoke(stmt.Accounts, []string{"u"}), text)
	}
}
