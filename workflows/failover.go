package workflows

import (
	"time"

	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/shardwright/shardwright/activities"
)

// Failover replaces a lost primary. It is one activity, since clients are waiting.
func Failover(ctx workflow.Context, in activities.Promotion) (outcome string, err error) {
	ctx = once(ctx, "Fence the replicas, and promote the one that has every write")
	err = workflow.ExecuteActivity(ctx, acts.FailOver, in).Get(ctx, &outcome)
	return outcome, err
}

// once is for a promotion, which uses up its epoch. If it fails, the monitor decides again from what it then sees.
func once(ctx workflow.Context, summary string) workflow.Context {
	return workflow.WithActivityOptions(ctx, workflow.ActivityOptions{
		Summary:                summary,
		ScheduleToCloseTimeout: 20 * time.Second,
		HeartbeatTimeout:       heartbeatTimeout,
		RetryPolicy:            &temporal.RetryPolicy{MaximumAttempts: 1},
	})
}
