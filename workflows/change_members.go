package workflows

import (
	"go.temporal.io/sdk/workflow"

	"github.com/shardwright/shardwright/activities"
)

// ChangeMembers gives each store its new number of members, one voter at a time.
func ChangeMembers(ctx workflow.Context, in activities.Operation) error {
	var steps []step
	for _, store := range in.Stores {
		steps = append(steps, stream("Change the members of "+store, acts.ResizeStore, store))
	}
	return operate(ctx, in, steps...)
}
