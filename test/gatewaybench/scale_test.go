//go:build mysql && bench

package gatewaybench

import (
	"context"
	"database/sql"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
)

func TestIdleConnections(t *testing.T) {
	const connections = 5000
	fmt.Println("\nMemory of 5,000 idle connections that have each run a query\n| TLS | Before, MiB | After, MiB | KiB each (target 64) | Idle CPU |")
	for _, tls := range []bool{false, true} {
		t.Run(fmt.Sprint("tls=", tls), func(t *testing.T) {
			gateway := startGateway(t)
			before, db := gateway.memory(t, "VmRSS"), open(t, gateway.addr, "", tls)
			conns := make([]*sql.Conn, connections)
			inParallel(t, 0, connections, func(i int) (err error) {
				if conns[i], err = db.Conn(context.Background()); err != nil {
					return err
				}
				t.Cleanup(func() { _ = conns[i].Close() })
				return conns[i].QueryRowContext(context.Background(), "SELECT REPEAT('x', 200)").Scan(new(string))
			})
			const rest = 5 * time.Second
			cpu := gateway.cpu(t)
			time.Sleep(rest)
			after := gateway.memory(t, "VmRSS")
			fmt.Printf("| %v | %.0f | %.0f | %.1f | %.1f%% |\n", tls, before/1024, after/1024, (after-before)/connections, 100*float64(gateway.cpu(t)-cpu)/float64(rest))
		})
	}
}

func TestTenThousandDatabases(t *testing.T) {
	const few, many, sample = 100, 10000, 100
	ways := threeWays(t)
	haproxy, gateway := ways[1], ways[2]
	admin := open(t, gateway.addr, "", false)
	fmt.Println("\n| Databases | CREATE DATABASE/s | USE of a random one/s | Point selects / HAProxy | SHOW DATABASES, ms | Gateway, MiB |")
	created := 0
	for _, count := range []int{few, many} {
		fill(t, created, count-sample)
		begin := time.Now()
		for created = count - sample; created < count; created++ {
			mustExec(t, admin, fmt.Sprint("CREATE DATABASE tenant", created))
		}
		createRate := sample / time.Since(begin).Seconds()

		var through, baseline samples
		var uses, shows []float64
		for range *rounds {
			baseline.measure(t, haproxy, "oltp_point_select", "--threads=8")
			through.measure(t, gateway, "oltp_point_select", "--threads=8")
			uses, shows = append(uses, useRate(t, admin, count)), append(shows, showTime(t, admin, count))
		}
		fmt.Printf("| %d | %.0f | %.0f | %.0f%% | %.0f | %.0f |\n", count, createRate, median(uses),
			100*medianRatio(through.rate, baseline.rate), median(shows), gateway.memory(t, "VmRSS")/1024)
	}
}

func inParallel(t *testing.T, from, to int, do func(i int) error) {
	t.Helper()
	var group errgroup.Group
	group.SetLimit(4)
	for i := from; i < to; i++ {
		group.Go(func() error { return do(i) })
	}
	require.NoError(t, group.Wait())
}

// fill makes databases on the nodes and records them all at once, which is faster than one by one through a gateway.
func fill(t *testing.T, from, to int) {
	if from == to {
		return
	}
	for _, node := range cluster.Nodes {
		node.DB.SetMaxIdleConns(4)
	}
	placements := make([]string, to-from)
	inParallel(t, from, to, func(i int) error {
		node := i % len(cluster.Nodes)
		placements[i-from] = fmt.Sprintf("('tenant%d', %d, FALSE, 1)", i, node)
		_, err := cluster.Nodes[node].DB.Exec(fmt.Sprint("CREATE DATABASE tenant", i))
		return err
	})
	mustExec(t, cluster.Metadata.DB, "INSERT INTO shardwright.placements VALUES "+strings.Join(placements, ", "))
}

func useRate(t *testing.T, db *sql.DB, databases int) float64 {
	const uses = 5000
	conn, err := db.Conn(context.Background())
	require.NoError(t, err)
	defer conn.Close()
	begin := time.Now()
	for range uses {
		_, err := conn.ExecContext(context.Background(), fmt.Sprint("USE tenant", rand.IntN(databases)))
		require.NoError(t, err)
	}
	return uses / time.Since(begin).Seconds()
}

func showTime(t *testing.T, db *sql.DB, databases int) (milliseconds float64) {
	begin := time.Now()
	rows, err := db.Query("SHOW DATABASES LIKE 'tenant%'")
	require.NoError(t, err)
	defer rows.Close()
	count := 0
	for rows.Next() {
		count++
	}
	require.NoError(t, rows.Err())
	require.Equal(t, databases, count)
	return time.Since(begin).Seconds() * 1000
}
