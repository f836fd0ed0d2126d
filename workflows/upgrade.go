package workflows

import (
	"go.temporal.io/sdk/workflow"

	"github.com/shardwright/shardwright/activities"
)

// Upgrade restarts members on a new image or new resources: the metadata store
// first, then one storage node after another, and in each the primary last.
func Upgrade(ctx workflow.Context, in activities.Operation) error {
	var steps []step
	for _, store := range in.Stores {
		steps = append(steps, stream("Restart the members of "+store, acts.RollStore, store))
	}
	return operate(ctx, in, steps...)
}
