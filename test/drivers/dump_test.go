//go:build mysql

package drivers

import (
	"context"
	"os"
	"regexp"
	"testing"

	"github.com/stretchr/testify/require"
)

// volatile matches what differs between two dumps of the same data.
var volatile = regexp.MustCompile(`(?m)^(SET @@GLOBAL.GTID_PURGED|-- Dump completed).*$`)

func TestDumpsLoadAndRoundTrip(t *testing.T) {
	foreign, err := os.ReadFile("testdata/dump.sql")
	require.NoError(t, err)
	gateway.run(t, string(foreign), "mysql")
	defer gateway.run(t, "DROP DATABASE billing; DROP DATABASE `old shop`", "mysql")
	databases, err := cluster.DB.Databases(context.Background())
	require.NoError(t, err)
	require.Len(t, databases, 2)
	require.NotEqual(t, databases[0].Node, databases[1].Node)
	for _, node := range cluster.Nodes {
		var purged string
		require.NoError(t, node.DB.QueryRow("SELECT @@gtid_purged").Scan(&purged))
		require.Empty(t, purged)
	}

	for name, test := range map[string]struct {
		args        []string
		wipe, loads string
	}{
		"all":               {[]string{"--all-databases"}, "DROP DATABASE billing; DROP DATABASE `old shop`", "--database=information_schema"},
		"one":               {[]string{"billing"}, "DROP DATABASE billing; CREATE DATABASE billing", "--database=billing"},
		"one in snapshot":   {[]string{"--single-transaction", "--databases", "old shop"}, "DROP DATABASE `old shop`", "--database=information_schema"},
		"other in snapshot": {[]string{"--single-transaction", "--databases", "billing"}, "DROP DATABASE billing", "--database=information_schema"},
	} {
		t.Run(name, func(t *testing.T) {
			args := append([]string{"--routines", "--events"}, test.args...)
			dump := gateway.run(t, "", "mysqldump", args...)
			require.Contains(t, dump, "SQL_LOG_BIN")
			require.Contains(t, dump, "INSERT INTO")
			gateway.run(t, test.wipe, "mysql")
			otherGateway.run(t, dump, "mysql", test.loads)
			require.Equal(t, volatile.ReplaceAllString(dump, ""), volatile.ReplaceAllString(gateway.run(t, "", "mysqldump", args...), ""))
		})
	}
	require.Equal(t, "22\t3\t00FF275C\ncafé\ntidy\n", gateway.run(t, "INSERT INTO billing.line (invoice) VALUES (1);"+
		"SELECT twice, COUNT(*), HEX(MAX(raw)) FROM billing.totals, billing.line GROUP BY 1; CALL `old shop`.items();"+
		"SELECT event_name FROM information_schema.events", "mysql", "--skip-column-names"))

	// No snapshot spans nodes, so a dump that asks for one must fail.
	_, stderr, err := gateway.try("", "mysqldump", "--all-databases", "--single-transaction")
	require.Error(t, err)
	require.Contains(t, stderr, "spec.storage.colocate")
}
