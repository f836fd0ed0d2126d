// Demo creates the quickstart cluster, loads it, and scales it out under writes.
// It needs only kubectl, and may be run again. Run it from the repository's root.
package main

import (
	"context"
	"database/sql"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"strconv"
	"syscall"
	"time"

	"github.com/shardwright/shardwright/test/harness/ledger"
)

const (
	cluster       = "shop"
	rowsPerTenant = 1000
)

var (
	tenants = []string{"acme", "globex", "initech", "umbrella"}
	// newcomer signs up after the scale-out.
	newcomer = "hooli"
	started  = time.Now()
)

func main() {
	file := flag.String("f", "examples/quickstart.yaml", "the manifest of the cluster "+cluster)
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, *file)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "demo:", err)
		os.Exit(1)
	}
}

func step(title string) { fmt.Printf("\n%s\n", title) }

func say(format string, args ...any) {
	fmt.Printf("  %5.1fs  %s\n", time.Since(started).Seconds(), fmt.Sprintf(format, args...))
}

func run(ctx context.Context, file string) error {
	step("Applying " + file)
	// On a second run this would shrink the cluster, which a node that holds a database would block.
	existing, err := kubectl(ctx, "get", "sqlcluster", cluster, "--ignore-not-found", "-o", "name")
	if err != nil {
		return err
	}
	if existing != "" {
		say("%s exists, and is left as it is", cluster)
	} else if _, err := kubectl(ctx, "apply", "-f", file); err != nil {
		return err
	}
	current, err := awaitReady(ctx)
	if err != nil {
		return err
	}
	db, disconnect, err := connect(ctx)
	if err != nil {
		return err
	}
	defer disconnect()

	step("Loading tenants through the gateway")
	var ledgers []*ledger.Ledger
	for _, tenant := range tenants {
		if err := load(ctx, db, tenant); err != nil {
			return err
		}
		l, err := ledger.Start(ctx, db, ledger.Config{Database: tenant, Clients: 1, Timeout: ledger.GatewayTimeout})
		if err != nil {
			return err
		}
		defer l.Stop()
		ledgers = append(ledgers, l)
	}

	nodes := max(3, int(current.Spec.Storage.Nodes))
	step(fmt.Sprintf("Scaling from %d to %d nodes while every tenant writes", current.Spec.Storage.Nodes, nodes))
	if _, err := kubectl(ctx, "scale", "sqlcluster", cluster, "--replicas", strconv.Itoa(nodes)); err != nil {
		return err
	}
	if _, err := awaitReady(ctx); err != nil {
		return err
	}
	if err := load(ctx, db, newcomer); err != nil {
		return err
	}

	step("Checking that every acknowledged write is there, once")
	for i, l := range ledgers {
		if err := l.Verify(ctx); err != nil {
			return err
		}
		say("%-9s %s", tenants[i], l.Report())
	}
	return printHowToConnect(ctx)
}

func load(ctx context.Context, db *sql.DB, tenant string) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	for _, statement := range []string{
		"CREATE DATABASE IF NOT EXISTS " + tenant,
		"CREATE TABLE IF NOT EXISTS " + tenant + ".orders (id INT PRIMARY KEY, total DECIMAL(8, 2) NOT NULL)",
		fmt.Sprintf("INSERT IGNORE INTO %s.orders WITH RECURSIVE n (id) AS (SELECT 1 UNION ALL SELECT id + 1 FROM n WHERE id < %d) SELECT id, id * 37 %% 500 FROM n", tenant, rowsPerTenant),
	} {
		if _, err := db.ExecContext(ctx, statement); err != nil {
			return fmt.Errorf("%s: %w", statement, err)
		}
	}
	var orders int
	var server string
	if err := db.QueryRowContext(ctx, "SELECT COUNT(*), @@hostname FROM "+tenant+".orders").Scan(&orders, &server); err != nil {
		return fmt.Errorf("count the orders of %s: %w", tenant, err)
	}
	say("%-9s %d orders, served by %s", tenant, orders, server)
	return nil
}

func printHowToConnect(ctx context.Context) error {
	stores, err := kubectl(ctx, "get", "sqlstores")
	if err != nil {
		return err
	}
	prefix := "bin/"
	if inSandbox() {
		prefix = "bin/sandbox exec "
	}
	fmt.Printf("\n%s\n\nNext:\n", stores)
	for _, command := range []string{"sql " + cluster, "status " + cluster, "databases " + cluster, "switchover " + cluster + " --node 0"} {
		fmt.Printf("  %sshardwright %s\n", prefix, command)
	}
	fmt.Printf("Applications connect to the Service %s on port 3306, with the account in the Secret %s-admin.\n", cluster, cluster)
	return nil
}
