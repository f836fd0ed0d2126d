package starter

import (
	"context"
	"errors"
	"fmt"
	"time"

	"go.temporal.io/api/enums/v1"
	temporal "go.temporal.io/sdk/client"
	corev1 "k8s.io/api/core/v1"

	"github.com/shardwright/shardwright/activities"
	"github.com/shardwright/shardwright/internal/kube"
	"github.com/shardwright/shardwright/internal/store"
	api "github.com/shardwright/shardwright/k8s/api/v1alpha1"
	"github.com/shardwright/shardwright/workflows"
)

// heal starts the rebuild or replacement of one member.
func (g *guard) heal(ctx context.Context, seen *sight, spec api.HealingSpec) {
	g.freeOrphans(ctx, seen)
	in := activities.Healing{Cluster: g.cluster, Store: g.ref, MiBPerSecond: int64(spec.CloneMiBPerSecond)}
	if in.Member, in.Cause = store.NextRebuild(seen.view); in.Member != "" {
		g.startHealing(ctx, "rebuild", "RebuildMember", in)
		return
	}
	if seen.diagnosis.Condition != store.Serving || spec.MaxReplacements == nil || len(activities.RecentReplacements(seen.store)) >= int(*spec.MaxReplacements) {
		return
	}
	limit := time.Duration(spec.ReplaceAfterSeconds) * time.Second
	for i, m := range seen.view.Members {
		claim, pod := seen.claims[i], seen.pods[i]
		// A new volume does nothing for a missing image, or for a member whose volume is new already.
		if seen.downFor[i] > limit && claim != nil && time.Since(claim.CreationTimestamp.Time) > limit && pod != nil && !kube.WaitsForImage(pod) {
			in.Member, in.Claim, in.Cause = m.Name, claim.UID, fmt.Sprintf("it has been down for more than %s", limit)
			g.startHealing(ctx, "replace", "ReplaceMember", in)
			return
		}
	}
}

func (g *guard) startHealing(ctx context.Context, kind, workflow string, in activities.Healing) {
	g.launch(ctx, &g.healing, store.Remedy(workflow), 2*time.Second, func(ctx context.Context) error {
		run, err := g.Temporal.ExecuteWorkflow(ctx, temporal.StartWorkflowOptions{
			ID: workflows.ID(kind, g.ref.Namespace, in.Member), TaskQueue: workflows.Queue,
			WorkflowIDConflictPolicy: enums.WORKFLOW_ID_CONFLICT_POLICY_USE_EXISTING, WorkflowTaskTimeout: workflowTaskTimeout,
			StaticSummary: fmt.Sprintf("%s/%s: %.300s", g.ref.Namespace, in.Member, in.Cause),
		}, workflow, in)
		if err != nil {
			return err
		}
		defer sleep(ctx, glanceEvery) // for the outcome to show
		return run.Get(ctx, nil)
	})
}

// orphanAfter leaves a new pod's claim the time to reach the cache.
const orphanAfter = 3 * time.Second

// freeOrphans deletes a pod that waits for a claim which no longer exists, so that its StatefulSet makes both again.
func (g *guard) freeOrphans(ctx context.Context, seen *sight) {
	for i, pod := range seen.pods {
		if pod == nil || pod.Spec.NodeName != "" || seen.claims[i] != nil || time.Since(pod.CreationTimestamp.Time) < orphanAfter {
			continue
		}
		g.launch(ctx, &g.chores, "", time.Second, func(ctx context.Context) error {
			defer sleep(ctx, glanceEvery)
			claim, claimErr := kube.Find[corev1.PersistentVolumeClaim](ctx, g.Activities.Kube, pod.Namespace, api.ClaimName(pod.Name))
			live, podErr := kube.Find[corev1.Pod](ctx, g.Activities.Kube, pod.Namespace, pod.Name)
			if err := errors.Join(claimErr, podErr); err != nil || claim != nil || live == nil || live.UID != pod.UID || live.Spec.NodeName != "" {
				return err
			}
			return kube.Delete(ctx, g.Activities.Kube, live)
		})
	}
}
