package workflows

import (
	"go.temporal.io/sdk/workflow"

	"github.com/shardwright/shardwright/activities"
)

// ScaleIn removes trailing storage nodes, highest first. Unregistering fails
// if the node holds a database, so such a node is never deleted.
func ScaleIn(ctx workflow.Context, in activities.Operation) error {
	var steps []step
	for _, store := range in.Stores {
		steps = append(steps,
			await("Unregister "+store, acts.UnregisterNode, store),
			await("Delete "+store+" and its volumes", acts.RemoveStore, store),
		)
	}
	return operate(ctx, in, steps...)
}
