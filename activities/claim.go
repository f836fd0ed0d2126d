package activities

import (
	"context"
	"errors"
	"fmt"
	"time"

	"go.temporal.io/sdk/activity"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/shardwright/shardwright/internal/kube"
	"github.com/shardwright/shardwright/internal/plan"
	api "github.com/shardwright/shardwright/k8s/api/v1alpha1"
)

// Claim is an operation's hold on one generation of one cluster. The run id,
// which a reset changes, comes from the activity's context.
type Claim struct {
	Cluster    kube.Ref
	Generation int64
}

// Operation is the input of every workflow that carries out a spec.
type Operation struct {
	Claim
	plan.Operation
}

// Step is the input of every step of such a workflow.
type Step struct {
	Claim
	// Name and Progress go into the cluster's status.
	Name, Progress string
	// Stores are those that the step works on.
	Stores []string
}

// Ending is the input of ReleaseCluster.
type Ending struct {
	Claim
	Outcome api.Outcome
	Message string
}

func runID(ctx context.Context) string { return activity.GetInfo(ctx).WorkflowExecution.RunID }

func (c Claim) current(cluster *api.SQLCluster) error {
	if accepted := cluster.Status.Accepted; accepted == nil || accepted.Generation != c.Generation {
		return final(TypeSuperseded, "generation %d is no longer the one to carry out", c.Generation)
	}
	return nil
}

func heldBy(ctx context.Context, cluster *api.SQLCluster) error {
	if op := cluster.Status.Operation; op == nil || op.RunID != runID(ctx) {
		return final(TypeSuperseded, "this run does not hold the cluster")
	}
	return nil
}

// ClaimCluster makes this run the only one whose steps act on the cluster.
func (a *Activities) ClaimCluster(ctx context.Context, in Operation) error {
	var claimed bool
	cluster, err := kube.UpdateStatus(ctx, a.Kube, in.Cluster, func(cluster *api.SQLCluster) error {
		if claimed = heldBy(ctx, cluster) != nil; !claimed {
			return nil
		}
		if hold := plan.HoldOf(plan.Observed{Cluster: cluster, Now: time.Now()}); hold.Reason != "" && hold.Until.IsZero() {
			return final(TypeSuperseded, "%s", hold.Message)
		}
		status := &cluster.Status
		status.Operation = &api.Operation{Type: in.Type, Generation: in.Generation, RunID: runID(ctx), StartedAt: metav1.Now(), Step: in.Cause}
		// The clock keeps the epoch rising when a cluster is made again over its old metadata database.
		status.Epoch = max(status.Epoch+1, time.Now().UnixMilli())
		return in.current(cluster)
	})
	if err == nil && claimed {
		kube.Event(ctx, a.Kube, cluster, corev1.EventTypeNormal, string(in.Type), fmt.Sprintf("%s began: %s", in.Type, in.Cause))
	}
	return classify(err)
}

// ReleaseCluster records how the operation ended, and gives up its claim.
func (a *Activities) ReleaseCluster(ctx context.Context, in Ending) error {
	var ended *api.EndedOperation
	cluster, err := kube.UpdateStatus(ctx, a.Kube, in.Cluster, func(cluster *api.SQLCluster) error {
		if ended = nil; heldBy(ctx, cluster) != nil {
			return nil
		}
		ended = in.record(cluster)
		// A cancel from the Temporal UI lasts just as one from the command line does.
		if ended.Outcome == api.Cancelled {
			if err := kube.CancelGeneration(ctx, a.Kube, cluster, in.Generation); err != nil {
				return err
			}
		}
		status := &cluster.Status
		status.Operation, status.LastOperation = nil, ended
		status.Created = status.Created || ended.Type == api.CreateCluster && ended.Outcome == api.Succeeded
		return nil
	})
	if errors.Is(err, kube.ErrGone) {
		return nil
	}
	if err == nil && ended != nil {
		kind := corev1.EventTypeNormal
		if ended.Failures > 0 {
			kind = corev1.EventTypeWarning
		}
		kube.Event(ctx, a.Kube, cluster, kind, string(ended.Type)+string(ended.Outcome), fmt.Sprintf("%s ended: %s %s", ended.Type, ended.Outcome, ended.Message))
	}
	return err
}

func (in Ending) record(cluster *api.SQLCluster) *api.EndedOperation {
	ended := &api.EndedOperation{
		Type: cluster.Status.Operation.Type, Generation: in.Generation, Outcome: in.Outcome, Message: in.Message, EndedAt: metav1.Now(),
	}
	switch last := cluster.Status.LastOperation; {
	case in.Outcome == api.Cancelled && (in.current(cluster) != nil || cluster.DeletionTimestamp != nil):
		ended.Outcome = api.Superseded
	case in.Outcome != api.Errored && in.Outcome != api.Blocked:
	case last != nil && last.Generation == in.Generation:
		ended.Failures = last.Failures + 1
	default:
		ended.Failures = 1
	}
	return ended
}

// lookEvery is how often a waiting step looks again during its first attempt. Later attempts are slower.
const lookEvery = 100 * time.Millisecond

// step runs work under the claim, and keeps the status saying what it does and what it waits for.
func (a *Activities) step(ctx context.Context, in Step, work func(cluster *api.SQLCluster) error) error {
	show := func(waitingFor *string) (*api.SQLCluster, error) {
		return kube.UpdateStatus(ctx, a.Kube, in.Cluster, func(cluster *api.SQLCluster) error {
			if err := errors.Join(heldBy(ctx, cluster), in.current(cluster)); err != nil {
				return err
			}
			op := cluster.Status.Operation
			if op.Step != in.Name {
				op.Step, op.Progress, op.WaitingFor = in.Name, in.Progress, ""
			}
			if waitingFor != nil {
				op.WaitingFor = *waitingFor
			}
			return nil
		})
	}
	pause := lookEvery * time.Duration(min(activity.GetInfo(ctx).Attempt, 10))
	var waitingFor *string
	for deadline := time.Now().Add(a.Patience); ; {
		cluster, err := show(waitingFor)
		if err != nil {
			return classify(err)
		}
		if err = classify(work(cluster)); err == nil {
			return nil
		}
		if ctx.Err() != nil {
			return ctx.Err()
		}
		waitingFor = new(MessageOf(err))
		if TypeOf(err) != TypeNotReady || time.Now().After(deadline) {
			_, _ = show(waitingFor) // the error itself is what matters
			return err
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}
