//go:build mysql && bench

package gatewaybench

import (
	"context"
	"database/sql"
	"fmt"
	"net"
	"os/exec"
	"regexp"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/shardwright/shardwright/internal/gateway/gatewaytest"
	"github.com/shardwright/shardwright/internal/metadb"
)

const tableRows = 100000

func sysbench(t *testing.T, addr, workload, command string, args ...string) string {
	t.Helper()
	host, port, _ := net.SplitHostPort(addr)
	output, err := exec.Command("sysbench", slices.Concat([]string{
		workload, "--db-driver=mysql", "--mysql-host=" + host, "--mysql-port=" + port, "--mysql-user=" + gatewaytest.Admin.Name,
		"--mysql-password=" + gatewaytest.Admin.Password, "--mysql-db=sbtest", fmt.Sprint("--table-size=", tableRows),
		"--rand-type=uniform", "--percentile=99",
	}, args, []string{command})...).CombinedOutput()
	require.NoError(t, err, "%s", output)
	return string(output)
}

// threeWays loads sysbench's table, and returns a direct connection to its node, HAProxy and a gateway.
func threeWays(t *testing.T) []proxy {
	t.Helper()
	gateway := startGateway(t)
	admin := open(t, gateway.addr, "", false)
	mustExec(t, admin, "CREATE DATABASE sbtest")
	t.Cleanup(func() { mustExec(t, admin, "DROP DATABASE sbtest") })
	sysbench(t, gateway.addr, "oltp_read_write", "prepare")
	databases, err := cluster.DB.Databases(context.Background())
	require.NoError(t, err)
	node := cluster.Nodes[databases[slices.IndexFunc(databases, func(d metadb.Database) bool { return d.Name == "sbtest" })].Node]
	return []proxy{{name: "direct", addr: node.Addr}, startHAProxy(t, node.Addr), gateway}
}

// samples has one value for each round.
type samples struct{ rate, p99, cpu []float64 }

var (
	queriesLine = regexp.MustCompile(`queries:\s+(\d+)\s+\(([0-9.]+) per sec`)
	p99Line     = regexp.MustCompile(`99th percentile:\s+([0-9.]+)`)
)

func (s *samples) measure(t *testing.T, p proxy, workload string, args ...string) {
	t.Helper()
	before := p.cpu(t)
	output := sysbench(t, p.addr, workload, "run", append(args, fmt.Sprintf("--time=%.0f", roundTime.Seconds()))...)
	queries := queriesLine.FindStringSubmatch(output)
	require.NotNil(t, queries, output)
	s.rate = append(s.rate, number(t, queries[2]))
	s.p99 = append(s.p99, number(t, p99Line.FindStringSubmatch(output)[1]))
	s.cpu = append(s.cpu, float64((p.cpu(t)-before).Microseconds())/number(t, queries[1]))
}

func compare(t *testing.T, workload string, connections []int, args ...string) {
	ways := threeWays(t)
	fmt.Printf("\n%s %v: queries/s (p99 of a transaction in ms; proxy's CPU for a query in µs)\n", workload, args)
	fmt.Println("| Connections | Direct | HAProxy | Gateway | Gateway / HAProxy (target 95%) |")
	if *onlyConnections > 0 {
		connections = []int{*onlyConnections}
	}
	for _, n := range connections {
		results := make([]samples, len(ways))
		for round := range *rounds {
			// Each round starts with another of the three.
			for turn := range ways {
				i := (round + turn) % len(ways)
				results[i].measure(t, ways[i], workload, append(args, fmt.Sprint("--threads=", n))...)
			}
		}
		fmt.Printf("| %d | %.0f (%.2f) ", n, median(results[0].rate), median(results[0].p99))
		for _, r := range results[1:] {
			fmt.Printf("| %.0f (%.2f; %.1f) ", median(r.rate), median(r.p99), median(r.cpu))
		}
		fmt.Printf("| %.0f%% |\n", 100*medianRatio(results[2].rate, results[1].rate))
	}
}

func TestPointSelect(t *testing.T) { compare(t, "oltp_point_select", []int{1, 8, 64}) }

func TestReadWrite(t *testing.T) { compare(t, "oltp_read_write", []int{1, 8, 64}) }

// Here the gateway reads every statement's text, which it does only once for a prepared one.
func TestTextProtocol(t *testing.T) {
	compare(t, "oltp_point_select", []int{8}, "--db-ps-mode=disable")
}

func TestLargeScan(t *testing.T) {
	ways := threeWays(t)
	fmt.Println("\nA scan of 2,000,000 rows: MB/s\n| TLS | Direct | HAProxy | Gateway | Gateway / HAProxy (target 95%) |")
	for _, tls := range []bool{false, true} {
		rates := make([][]float64, len(ways))
		for range *rounds {
			for i, way := range ways {
				rates[i] = append(rates[i], scan(t, open(t, way.addr, "sbtest", tls)))
			}
		}
		fmt.Printf("| %v | %.0f | %.0f | %.0f | %.0f%% |\n", tls, median(rates[0]), median(rates[1]), median(rates[2]), 100*medianRatio(rates[2], rates[1]))
	}
	fmt.Printf("The gateway's peak memory: %.0f MiB\n", ways[2].memory(t, "VmHWM")/1024)
}

func scan(t *testing.T, db *sql.DB) (megabytesPerSecond float64) {
	defer db.Close()
	require.NoError(t, db.Ping())
	begin := time.Now()
	rows, err := db.Query("SELECT a.c, a.pad FROM sbtest1 a, sbtest1 b WHERE b.id <= 20")
	require.NoError(t, err)
	defer rows.Close()
	var c, pad sql.RawBytes
	count, size := 0, 0
	for ; rows.Next(); count++ {
		if err := rows.Scan(&c, &pad); err != nil {
			t.Fatal(err)
		}
		size += len(c) + len(pad)
	}
	require.NoError(t, rows.Err())
	require.Equal(t, 20*tableRows, count)
	return float64(size) / 1e6 / time.Since(begin).Seconds()
}
