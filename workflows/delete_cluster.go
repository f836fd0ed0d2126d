package workflows

import (
	"go.temporal.io/sdk/workflow"

	"github.com/shardwright/shardwright/activities"
)

// DeleteCluster stops a deleted cluster. Its data stays unless the deletion policy says otherwise.
func DeleteCluster(ctx workflow.Context, in activities.Operation) error {
	return operate(ctx, in,
		await("Stop the pods", acts.StopCluster),
		await("Apply the deletion policy to volumes and Secrets", acts.DeleteData),
		run("Release the resource", acts.RemoveFinalizer),
	)
}
