package workflows

import (
	"go.temporal.io/sdk/workflow"

	"github.com/shardwright/shardwright/activities"
)

// Reconfigure carries out what needs no member to restart, and repairs children
// that were edited or deleted. Those come first, as the rest needs the stores to run.
func Reconfigure(ctx workflow.Context, in activities.Operation) error {
	return operate(ctx, in,
		run("Check the keys and the certificate", acts.EnsureSecrets),
		await("Repair the stores", acts.EnsureStores, in.Stores...),
		run("Update the Service and the gateways", acts.EnsureEndpoint),
		await("Count the registered nodes", acts.CountNodes),
		await("Write the settings and accounts", acts.PublishSettings),
		await("Wait for the gateways to take them up", acts.CheckGatewaysCurrent),
	)
}
