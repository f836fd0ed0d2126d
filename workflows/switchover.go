package workflows

import (
	"go.temporal.io/sdk/workflow"

	"github.com/shardwright/shardwright/activities"
)

// Switchover moves the primary's role to a replica. It is one activity, so that
// no round trip to Temporal happens while clients are held.
func Switchover(ctx workflow.Context, in activities.Promotion) (outcome string, err error) {
	ctx = once(ctx, "Hold the clients, hand over to a replica, release them")
	err = workflow.ExecuteActivity(ctx, acts.SwitchOver, in).Get(ctx, &outcome)
	return outcome, err
}
