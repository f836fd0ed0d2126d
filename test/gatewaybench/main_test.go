//go:build mysql && bench

package gatewaybench

import (
	"context"
	"database/sql"
	"flag"
	"fmt"
	"log"
	"os"
	"slices"
	"testing"
	"time"

	driver "github.com/go-sql-driver/mysql"
	"github.com/stretchr/testify/require"

	"github.com/shardwright/shardwright/internal/gateway/gatewaytest"
	"github.com/shardwright/shardwright/internal/mysqltest"
)

var (
	rounds          = flag.Int("rounds", 5, "how many times each figure is measured, in turn with its baselines")
	roundTime       = flag.Duration("round-time", 2*time.Second, "how long each measurement runs, in whole seconds")
	onlyConnections = flag.Int("connections", 0, "measure only this number of connections")
	profile         = flag.String("gateway-profile", "", "a file for the gateway's CPU profile")
)

var cluster *gatewaytest.Cluster

func TestMain(m *testing.M) {
	if spec := os.Getenv(gatewayVariable); spec != "" {
		if err := serveGateway(spec); err != nil {
			log.Fatal(err)
		}
		return
	}
	fleet, err := mysqltest.NewFleet("max_connections = 6000\ninnodb_buffer_pool_size = 256M\ninnodb_redo_log_capacity = 256M\n")
	if err != nil {
		log.Fatal(err)
	}
	code := 1
	servers, err := fleet.Start(3)
	if err == nil {
		cluster, err = gatewaytest.New(context.Background(), fleet, servers[0], servers[1:]...)
	}
	if err != nil {
		fmt.Println(err)
	} else {
		code = m.Run()
	}
	fleet.Close()
	os.Exit(code)
}

func open(t *testing.T, addr, database string, tls bool) *sql.DB {
	t.Helper()
	config := driver.NewConfig()
	config.Addr, config.DBName, config.User, config.Passwd = addr, database, gatewaytest.Admin.Name, gatewaytest.Admin.Password
	if tls {
		config.TLS = cluster.Fleet.Identity.AnonymousTLS()
	}
	connector, err := driver.NewConnector(config)
	require.NoError(t, err)
	db := sql.OpenDB(connector)
	t.Cleanup(func() { _ = db.Close() })
	return db
}

func mustExec(t *testing.T, db *sql.DB, query string) {
	t.Helper()
	_, err := db.Exec(query)
	require.NoError(t, err)
}

func median(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }

// medianRatio compares each round with its own baseline, so that a slow minute of the machine cancels out.
func medianRatio(values, baselines []float64) float64 {
	ratios := make([]float64, len(values))
	for i := range values {
		ratios[i] = values[i] / baselines[i]
	}
	return median(ratios)
}
