//go:build bench

package bench

import (
	"cmp"
	"fmt"
	"os"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/shardwright/shardwright/test/harness"
	"github.com/shardwright/shardwright/test/harness/ledger"
)

// fault returns once writes can no longer be answered by the undisturbed primary.
type fault func(t *testing.T, c *harness.Cluster, primary string) (lift func())

var faults = []struct {
	name, target string
	inject       fault
}{
	{"switchover", "0.25 s, no errors", func(t *testing.T, c *harness.Cluster, _ string) func() {
		c.Node(0).CLI("switchover").Must(t)
		return func() {}
	}},
	{"pod-deletion", "0.25 s, no errors", func(t *testing.T, c *harness.Cluster, primary string) func() {
		c.Kubectl("delete", "pod", primary, "--wait=false").Must(t)
		c.Node(0).AwaitPrimaryOtherThan(primary)
		return func() {}
	}},
	{"kill", "1 s", func(_ *testing.T, c *harness.Cluster, primary string) func() {
		c.Kill(c.Mysqld(primary))
		return func() {}
	}},
	{"hang", "4 s", func(_ *testing.T, c *harness.Cluster, primary string) func() { return c.Freeze(c.Mysqld(primary)) }},
	{"partition", "4 s", func(_ *testing.T, c *harness.Cluster, primary string) func() { return c.Isolate(primary) }},
}

func TestWriteGap(t *testing.T) {
	var figures []figure
	for _, f := range faults {
		// A cluster for each fault, since a fourth failover within a minute is delayed on purpose.
		t.Run(f.name, func(t *testing.T) {
			harness.NewFixture(t, harness.Spec(1, 3)).Use(t, func(t *testing.T, c *harness.Cluster) {
				var gaps, quiet []time.Duration
				var errors []int
				for range rounds {
					before, during := measureGap(t, c, f.inject)
					quiet, gaps, errors = append(quiet, before.LongestGap), append(gaps, during.LongestGap), append(errors, during.Errors())
				}
				figures = append(figures, figure{f.name, median(gaps), median(quiet), f.target, fmt.Sprint("gaps ", gaps, ", errors ", errors)})
			})
		})
	}
	printFigures(t, "the same client's longest gap in the second before the fault", figures)
}

// measureGap covers the fault and the old primary's return.
func measureGap(t *testing.T, c *harness.Cluster, inject fault) (before, during ledger.Report) {
	node := c.Node(0)
	l := c.StartLedger(c.Admin().Open(t), ledger.Config{Database: node.Database(), Clients: 1, Timeout: ledger.GatewayTimeout})
	start := time.Now()
	node.StaysPut(time.Second, node.Get().Status.Epoch)
	before = l.Since(start)

	lift := inject(t, c, node.Primary())
	c.AwaitWrites(l)
	lift()
	c.Verify(l)
	during = l.Since(start)
	during.LongestGap = during.LongestGap.Round(time.Millisecond)
	return before, during
}

// TestSaturation runs for SHARDWRIGHT_SATURATE, or ten minutes.
func TestSaturation(t *testing.T) {
	period, err := time.ParseDuration(cmp.Or(os.Getenv("SHARDWRIGHT_SATURATE"), "10m"))
	require.NoError(t, err, "SHARDWRIGHT_SATURATE")
	require.GreaterOrEqual(t, period, time.Second, "SHARDWRIGHT_SATURATE")

	harness.NewFixture(t, harness.Spec(1, 3)).Use(t, func(t *testing.T, c *harness.Cluster) {
		node, login := c.Node(0), c.Admin()
		login.Database = node.Database()
		login.Sysbench(t, "oltp_read_write", "--tables=4", "--table-size=10000", "prepare").Must(t)
		l, epoch, pods := node.Ledger(), node.Get().Status.Epoch, harness.Incarnations(c.Pods(nil)...)

		load := login.Sysbench(t, "oltp_read_write", "--tables=4", "--table-size=10000", "--rand-type=uniform", "--threads=64", "--time="+strconv.Itoa(int(period.Seconds())), "run")
		load.Deadline = period + harness.Operation
		t.Log(load.Must(t))

		c.VerifyUnnoticed(l)
		require.Equal(t, epoch, node.Get().Status.Epoch, "load alone changed the epoch")
		require.Equal(t, pods, harness.Incarnations(c.Pods(nil)...), "load alone restarted a pod")
		fmt.Printf("\n%s of 64 read-write threads caused no failover. Beside them: %s\n", period, l.Report())
	})
}
