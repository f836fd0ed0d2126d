// Package worker runs the workflows and activities.
package worker

import (
	"context"
	"fmt"
	"log/slog"
	"time"

	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/interceptor"
	"go.temporal.io/sdk/worker"

	"github.com/shardwright/shardwright/activities"
	"github.com/shardwright/shardwright/workflows"
)

// RegisterWorkflows adds every workflow to a worker, a test environment or a replayer.
func RegisterWorkflows(registry interface{ RegisterWorkflow(workflow any) }) {
	registry.RegisterWorkflow(workflows.CreateCluster)
	registry.RegisterWorkflow(workflows.ScaleOut)
	registry.RegisterWorkflow(workflows.ScaleIn)
	registry.RegisterWorkflow(workflows.ChangeMembers)
	registry.RegisterWorkflow(workflows.Upgrade)
	registry.RegisterWorkflow(workflows.Reconfigure)
	registry.RegisterWorkflow(workflows.DeleteCluster)
	registry.RegisterWorkflow(workflows.Failover)
	registry.RegisterWorkflow(workflows.Switchover)
	registry.RegisterWorkflow(workflows.RebuildMember)
	registry.RegisterWorkflow(workflows.ReplaceMember)
}

// Run works on both task queues until ctx ends. It calls started once it polls.
func Run(ctx context.Context, temporal client.Client, acts *activities.Activities, started func()) error {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	if !awaitTemporal(ctx, temporal) {
		return nil
	}
	for _, queue := range []string{workflows.Queue, workflows.FailoverQueue} {
		w := worker.New(temporal, queue, worker.Options{
			// These two decide how soon another worker takes over from a dead one, and how soon a cancel arrives.
			StickyScheduleToStartTimeout: time.Second,
			MaxHeartbeatThrottleInterval: heartbeatEvery,
			Interceptors:                 []interceptor.WorkerInterceptor{&heartbeats{}},
			OnFatalError:                 fail,
		})
		RegisterWorkflows(w)
		w.RegisterActivity(acts)
		if err := w.Start(); err != nil {
			return fmt.Errorf("start the worker of %s: %w", queue, err)
		}
		defer w.Stop()
	}
	started()
	<-ctx.Done()
	if err := context.Cause(ctx); err != ctx.Err() { //nolint:errorlint // the same value means a plain stop
		return fmt.Errorf("the worker stopped: %w", err)
	}
	return nil
}

// awaitTemporal waits in place, since a container that keeps ending is restarted ever later.
func awaitTemporal(ctx context.Context, temporal client.Client) bool {
	for {
		_, err := temporal.CheckHealth(ctx, nil)
		if err == nil {
			return true
		}
		slog.Warn("waiting for Temporal", "error", err)
		select {
		case <-time.After(time.Second):
		case <-ctx.Done():
			return false
		}
	}
}
