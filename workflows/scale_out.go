package workflows

import (
	"go.temporal.io/sdk/workflow"

	"github.com/shardwright/shardwright/activities"
)

// ScaleOut adds storage nodes. Registration comes after the wait, because new
// databases go to a node as soon as the metadata database lists it.
func ScaleOut(ctx workflow.Context, in activities.Operation) error {
	return operate(ctx, in,
		await("Create the new storage nodes", acts.EnsureStores, in.Stores...),
		await("Wait for every new member to be ready", acts.CheckStoresReady, in.Stores...),
		await("Register the new storage nodes", acts.RegisterNodes, in.Stores...),
		await("Wait for the gateways to route to them", acts.CheckGatewaysCurrent),
	)
}
