package workflows

import (
	"go.temporal.io/sdk/workflow"

	"github.com/shardwright/shardwright/activities"
)

// RebuildMember clones a member that replication cannot bring up to date. The
// data flows between the two servers; this starts the clone and follows it.
func RebuildMember(ctx workflow.Context, in activities.Healing) error {
	return workflow.ExecuteActivity(retrying(ctx, "Clone "+in.Member+" and let it catch up", copyDeadline), acts.CloneMember, in).Get(ctx, nil)
}
