package starter

import (
	"context"
	"errors"
	"fmt"
	"time"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/api/serviceerror"
	"go.temporal.io/api/workflow/v1"
	temporal "go.temporal.io/sdk/client"
	"go.temporal.io/sdk/converter"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/shardwright/shardwright/activities"
	"github.com/shardwright/shardwright/internal/kube"
	"github.com/shardwright/shardwright/internal/plan"
	api "github.com/shardwright/shardwright/k8s/api/v1alpha1"
	"github.com/shardwright/shardwright/workflows"
)

const (
	temporalTimeout = 2 * time.Second
	// workflowTaskTimeout is how long a workflow waits for a worker that died while deciding.
	workflowTaskTimeout = 3 * time.Second
	// repairPatience outlasts the differences that an operation itself causes for a moment.
	repairPatience = 10 * time.Second
	// memoClaim says, in a way that needs no worker to read, which generation a run carries out.
	memoClaim = "claim"
)

// steer makes what runs under the cluster's workflow id agree with the plan, and returns when to look again.
func (w *watcher) steer(ctx context.Context, cluster *api.SQLCluster, s plan.Situation) (time.Duration, error) {
	ctx, cancel := context.WithTimeout(ctx, temporalTimeout)
	defer cancel()
	status := &cluster.Status
	claim := activities.Claim{Cluster: kube.RefOf(cluster), Generation: status.Accepted.Generation}
	id := workflows.ClusterID(claim.Cluster)
	running, err := w.running(ctx, id)
	switch {
	case err != nil:
		return recheckEvery, err
	case w.repairOverdue(cluster, s.Next):
		// Its next step finds the claim gone and ends. It is planned again after the repair.
		revoke(status, "it gave way, because "+s.Next.Cause)
		return recheckEvery, nil
	case running != nil:
		var held activities.Claim
		err := converter.GetDefaultDataConverter().FromPayload(running.GetMemo().GetFields()[memoClaim], &held)
		if err != nil || held != claim || s.Hold.Reason != "" && s.Hold.Until.IsZero() {
			return recheckEvery / 10, w.Temporal.CancelWorkflow(ctx, id, running.GetExecution().GetRunId())
		}
		// A run closes a moment after it gives up its claim, and no event says so.
		if last := status.LastOperation; status.Operation == nil && last != nil && time.Since(last.EndedAt.Time) < recheckEvery {
			return recheckEvery / 40, nil
		}
		return recheckEvery, nil
	case status.Operation != nil:
		// If the cache is only behind, the status update that stores this fails on its version.
		revoke(status, "its workflow was terminated, or its history was lost")
		return recheckEvery, nil
	case s.Hold.Reason != "":
		return max(time.Until(s.Hold.Until), 0), nil
	}

	// What ran last may have changed the cluster more recently than the cache knows.
	var latest api.SQLCluster
	if err := kube.Get(ctx, w.live, claim.Cluster, &latest); err != nil || latest.ResourceVersion != cluster.ResourceVersion {
		return recheckEvery, nil
	}
	_, err = w.Temporal.ExecuteWorkflow(ctx, temporal.StartWorkflowOptions{
		ID: id, TaskQueue: workflows.Queue, WorkflowTaskTimeout: workflowTaskTimeout,
		StaticSummary: fmt.Sprintf("%s/%s, generation %d: %s", cluster.Namespace, cluster.Name, claim.Generation, s.Next.Cause),
		Memo:          map[string]any{memoClaim: claim},
	}, string(s.Next.Type), activities.Operation{Claim: claim, Operation: s.Next})
	return recheckEvery, err
}

func revoke(status *api.SQLClusterStatus, why string) {
	op := status.Operation
	status.Operation = nil
	status.LastOperation = &api.EndedOperation{Type: op.Type, Generation: op.Generation, EndedAt: metav1.Now(), Outcome: api.Superseded, Message: why}
}

// repairOverdue reports whether a missing child or a new password has waited too long behind a slow operation.
func (w *watcher) repairOverdue(cluster *api.SQLCluster, next plan.Operation) bool {
	key, op := client.ObjectKeyFromObject(cluster), cluster.Status.Operation
	if op == nil || op.Type == api.Reconfigure || next.Type != api.Reconfigure {
		w.overdue.Delete(key)
		return false
	}
	since, _ := w.overdue.LoadOrStore(key, time.Now())
	return time.Since(since.(time.Time)) > repairPatience
}

// running returns nil if nothing runs under id. A history that is gone counts as nothing.
func (w *watcher) running(ctx context.Context, id string) (*workflow.WorkflowExecutionInfo, error) {
	described, err := w.Temporal.DescribeWorkflow(ctx, id, "")
	if _, unknown := errors.AsType[*serviceerror.NotFound](err); unknown {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	if info := described.RawResponse.GetWorkflowExecutionInfo(); info.GetStatus() == enums.WORKFLOW_EXECUTION_STATUS_RUNNING {
		return info, nil
	}
	return nil, nil
}
