package cluster

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/shardwright/shardwright/internal/metadb"
)

const tendInterval = time.Second

// tend finishes what other gateways left half done. It acts only on what two rounds in
// a row have seen, which spares work in progress and gateways that are reconnecting.
func (c *Cluster) tend(ctx context.Context) {
	var t tender
	for lastError := ""; Sleep(ctx, tendInterval); {
		tenure := c.Metadata.Peek()
		if tenure == nil || c.View().Version == 0 {
			t = tender{}
			continue
		}
		if err := t.round(ctx, c, metadb.New(tenure.Control)); err != nil && err.Error() != lastError && ctx.Err() == nil {
			lastError = err.Error()
			slog.Warn("cannot finish the work of other gateways", "cause", err)
		}
	}
}

// tender counts for how many rounds each thing has been seen.
type tender struct {
	absent    map[string]int
	unsettled map[metadb.Database]int
}

func count[T comparable](before map[T]int, seen []T) map[T]int {
	rounds := make(map[T]int, len(seen))
	for _, item := range seen {
		rounds[item] = before[item] + 1
	}
	return rounds
}

func (t *tender) round(ctx context.Context, c *Cluster, db *metadb.DB) error {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	c.Peers(ctx)
	absent, absentErr := db.AbsentGateways(ctx)
	unsettled, unsettledErr := db.Unsettled(ctx)
	t.absent, t.unsettled = count(t.absent, absent), count(t.unsettled, unsettled)
	errs := []error{absentErr, unsettledErr, db.TendAccounts(ctx)}
	for name, rounds := range t.absent {
		if rounds > 1 {
			errs = append(errs, db.RemoveGateway(ctx, name))
		}
	}
	for database, rounds := range t.unsettled {
		if rounds > 1 {
			errs = append(errs, c.settleAbandoned(ctx, database))
		}
	}
	return errors.Join(errs...)
}
