//go:build chaos

package chaos

import (
	"database/sql"
	"testing"

	"github.com/shardwright/shardwright/k8s/api/v1alpha1"
	"github.com/shardwright/shardwright/test/harness"
	"github.com/shardwright/shardwright/test/harness/ledger"
)

// scene is one store of three members, under a ledger's load.
type scene struct {
	*harness.Cluster
	store  harness.Store
	ledger *ledger.Ledger
	// clients and database are the way by which the ledger writes.
	clients  *sql.DB
	database string
	// direct is true for the metadata store, whose clients have no gateway to hold their statements.
	direct bool
}

// storeScenarios are followed by a check of every invariant. Those that
// need no failover lie between the others, which keeps flap damping away.
var storeScenarios = []struct {
	name string
	run  func(t *testing.T, s scene)
}{
	{"01-primary-loses-volume", primaryLosesItsVolume},
	{"05-blips", blipsChangeNothing},
	{"02-partition", isolatedPrimaryAcknowledgesNothing},
	{"05-errant", errantReplicaIsCloned},
	{"03-lagging-replicas", promotionAppliesEverythingFirst},
	{"06-demoted-primary", demotedPrimaryRefusesEveryone},
	{"03-only-witness-restarts", promotionWaitsForTheOnlyWitness},
	{"08-stalled-target", switchoverToAStalledReplicaEnds},
	{"04-waiting-commits", waitingCommitsAreNeverAcknowledged},
	{"purged-binlogs", replicaBehindThePurgeIsCloned},
	{"04-half-sent", halfSentTransactionIsAbandoned},
	{"09-long-write", switchoverNamesItsBlocker},
	{"42-frozen-worker", frozenWorkerPromotesNoSecondPrimary},
	{"12-slow-clone", slowCloneOutlivesProbesAndItsDonor},
	{"45-temporal-down", failoverNeedsNoTemporal},
	{"12-busy-primary", busyPrimaryIsLeftAlone},
	{"cut-off-watcher", cutOffWatcherCausesNoFailover},
	{"13-eviction", evictionSwitchesOverFirst},
	{"07-stale-member-first", staleMemberIsNotPromoted},
}

// TestStores runs each scenario on a storage node and on the metadata store of one cluster.
func TestStores(t *testing.T) {
	spec := harness.Spec(1, 3)
	spec.MetadataStore = v1alpha1.MetadataStoreSpec{Members: 3}
	spec.Gateway.Replicas = 2
	f := harness.NewFixture(t, spec)

	for _, scenario := range storeScenarios {
		f.Run(t, scenario.name+"-node", func(t *testing.T, c *harness.Cluster) {
			s := scene{Cluster: c, store: c.Node(0), clients: c.Admin().Open(t), database: c.Node(0).Database(), ledger: c.Node(0).Ledger()}
			scenario.run(t, s)
			c.Verify(s.ledger)
		})
		f.Run(t, scenario.name+"-metadata", func(t *testing.T, c *harness.Cluster) {
			s := scene{Cluster: c, store: c.Metadata(), clients: c.Metadata().PrimaryServer(), database: "ledger", direct: true}
			s.ledger = c.DirectLedger(s.clients, s.database)
			scenario.run(t, s)
			c.Verify(s.ledger)

			database, admin := harness.Unique("after"), c.Admin().Open(t)
			harness.Eventually(t, harness.Reaction, "gateways to write metadata again", func() error {
				return harness.Exec(admin, "CREATE DATABASE IF NOT EXISTS "+database)
			})
		})
	}
	f.Run(t, "07-everything-at-once", everythingRestartsAtOnce)
	f.Run(t, "metadata-down", databasesServeWithoutTheMetadataStore)
	f.Run(t, "28-rotation", rotationLocksNobodyOut)
	f.Run(t, "28-certificate", certificateRenewsWithoutARestart)
	f.Run(t, "34-cold-logins", loginsWorkWithColdCaches)
	f.Run(t, "35-sessions", sessionStateIsNeverLostSilently)
	f.Run(t, "28-deleted-secret", deletedSecretIsNotRegenerated)
	f.Run(t, "events", scheduledEventsOutliveTheirPrimary)
	f.Run(t, "paused", pauseStopsChangesButNotFailover)
	f.Run(t, "replacement", replacementsAreCapped)
}
