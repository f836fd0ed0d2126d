package workflows

import (
	"go.temporal.io/sdk/workflow"

	"github.com/shardwright/shardwright/activities"
)

// CreateCluster builds a cluster, or brings one back over the volumes that it left.
// The gateways start with the stores, and wait by themselves until there is something to serve.
func CreateCluster(ctx workflow.Context, in activities.Operation) error {
	return operate(ctx, in,
		run("Create the keys and the admin password", acts.EnsureSecrets),
		await("Create the stores", acts.EnsureStores, in.Stores...),
		run("Create the Service and the gateways", acts.EnsureEndpoint),
		await("Wait for every member to be ready", acts.CheckStoresReady, in.Stores...),
		await("Create the metadata schema", acts.CreateMetadata),
		await("Register the storage nodes", acts.RegisterNodes, in.Stores...),
		await("Write the settings and accounts", acts.PublishSettings),
		await("Wait for the gateways", acts.CheckGatewaysCurrent),
	)
}
