package workflows

import (
	"go.temporal.io/sdk/workflow"

	"github.com/shardwright/shardwright/activities"
)

// ReplaceMember gives a member that stays down a new pod and volume. It comes up blank, and RebuildMember follows.
func ReplaceMember(ctx workflow.Context, in activities.Healing) error {
	return workflow.ExecuteActivity(retrying(ctx, "Delete the volume and pod of "+in.Member, writeDeadline), acts.DiscardMember, in).Get(ctx, nil)
}
