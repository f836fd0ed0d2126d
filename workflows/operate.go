// Package workflows holds the durable operations, one to a file. Function names
// are the workflow types, and so are API.
package workflows

import (
	"context"
	"errors"
	"fmt"
	"math"
	"strings"
	"time"

	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/shardwright/shardwright/activities"
	api "github.com/shardwright/shardwright/k8s/api/v1alpha1"
)

// acts only names the activities' methods.
var acts *activities.Activities

// Deadlines of steps. An operation that misses one fails with the cause, and is planned again.
const (
	writeDeadline = 5 * time.Minute
	readyDeadline = 15 * time.Minute
	// copyDeadline is for steps whose time grows with the data.
	copyDeadline = 24 * time.Hour
)

// heartbeatTimeout is how long the death of a worker goes unnoticed.
const heartbeatTimeout = 4 * time.Second

// step is one line of a runbook.
type step struct {
	name     string
	activity func(context.Context, activities.Step) error
	deadline time.Duration
	stores   []string
}

// run is a step that writes and returns.
func run(name string, activity func(context.Context, activities.Step) error, stores ...string) step {
	return step{name, activity, writeDeadline, stores}
}

// await is a step that looks until something is ready.
func await(name string, activity func(context.Context, activities.Step) error, stores ...string) step {
	return step{name, activity, readyDeadline, stores}
}

// stream is a step that may have to wait for data to be copied or replayed.
func stream(name string, activity func(context.Context, activities.Step) error, stores ...string) step {
	return step{name, activity, copyDeadline, stores}
}

// retrying has an activity tried until its deadline. Retries add nothing to the history.
func retrying(ctx workflow.Context, summary string, deadline time.Duration) workflow.Context {
	return workflow.WithActivityOptions(ctx, workflow.ActivityOptions{
		Summary:                summary,
		ScheduleToCloseTimeout: deadline,
		StartToCloseTimeout:    time.Minute,
		HeartbeatTimeout:       heartbeatTimeout,
		RetryPolicy: &temporal.RetryPolicy{
			InitialInterval: 200 * time.Millisecond, MaximumInterval: 2 * time.Second, MaximumAttempts: math.MaxInt32,
		},
	})
}

// operate claims the cluster, takes the steps in order, and records how that ended.
func operate(ctx workflow.Context, in activities.Operation, steps ...step) error {
	err := workflow.ExecuteActivity(retrying(ctx, "Claim the cluster", writeDeadline), acts.ClaimCluster, in).Get(ctx, nil)
	for i := 0; err == nil && i < len(steps); i++ {
		s, progress := steps[i], fmt.Sprintf("%d/%d", i+1, len(steps))
		workflow.SetCurrentDetails(ctx, fmt.Sprintf("Step %s: %s", progress, s.name))
		input := activities.Step{Claim: in.Claim, Name: s.name, Progress: progress, Stores: s.stores}
		err = workflow.ExecuteActivity(retrying(ctx, s.name, s.deadline), s.activity, input).Get(ctx, nil)
	}

	ending := endingOf(in.Claim, err)
	workflow.SetCurrentDetails(ctx, strings.TrimSpace(string(ending.Outcome)+" "+ending.Message))
	ctx, _ = workflow.NewDisconnectedContext(ctx)
	released := workflow.ExecuteActivity(retrying(ctx, "Record the outcome", writeDeadline), acts.ReleaseCluster, ending).Get(ctx, nil)
	if err == nil || ending.Outcome == api.Superseded {
		return released
	}
	return err
}

func endingOf(claim activities.Claim, err error) activities.Ending {
	ending := activities.Ending{Claim: claim, Outcome: api.Errored}
	var timeout *temporal.TimeoutError
	switch {
	case err == nil:
		return activities.Ending{Claim: claim, Outcome: api.Succeeded}
	case temporal.IsCanceledError(err):
		return activities.Ending{Claim: claim, Outcome: api.Cancelled}
	case activities.TypeOf(err) == activities.TypeSuperseded:
		ending.Outcome = api.Superseded
	case activities.TypeOf(err) == activities.TypeBlocked:
		ending.Outcome = api.Blocked
	case errors.As(err, &timeout), activities.TypeOf(err) == activities.TypeNotReady:
		ending.Message = "the deadline passed: "
	}
	ending.Message += activities.MessageOf(err)
	return ending
}
