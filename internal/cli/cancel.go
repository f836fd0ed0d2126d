package cli

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/shardwright/shardwright/internal/kube"
	"github.com/shardwright/shardwright/internal/plan"
	api "github.com/shardwright/shardwright/k8s/api/v1alpha1"
)

// follow reads an object again and again until done says so, for at most timeout.
func follow[T any, P kube.Object[T]](ctx context.Context, s *session, object P, timeout time.Duration, waitingFor string, done func(P) (bool, error)) error {
	err := wait.PollUntilContextTimeout(ctx, 100*time.Millisecond, timeout, true, func(ctx context.Context) (bool, error) {
		latest := P(new(T))
		if err := kube.Get(ctx, s.kube, kube.RefOf(object), latest); err != nil {
			return false, err
		}
		return done(latest)
	})
	if errors.Is(err, context.DeadlineExceeded) {
		return fmt.Errorf("gave up after %s of waiting for %s; the request still stands", timeout, waitingFor)
	}
	return err
}

func readiness(cluster *api.SQLCluster) metav1.Condition {
	if ready := meta.FindStatusCondition(cluster.Status.Conditions, api.ConditionReady); ready != nil && ready.ObservedGeneration == cluster.Generation {
		return *ready
	}
	return metav1.Condition{}
}

func (s *session) cancelCommand() *cobra.Command {
	return s.onCluster("cancel NAME", "Stop the running operation, until resume or the next edit", func(cmd *cobra.Command, cluster *api.SQLCluster) error {
		switch {
		case cluster.DeletionTimestamp != nil:
			return errors.New("a deletion cannot be cancelled")
		case readiness(cluster).Status == metav1.ConditionTrue:
			return fmt.Errorf("%s has no operation to cancel", cluster.Name)
		}
		if err := kube.CancelGeneration(cmd.Context(), s.kube, cluster, cluster.Generation); err != nil {
			return err
		}
		err := follow(cmd.Context(), s, cluster, time.Minute, "the operation to stop", func(latest *api.SQLCluster) (bool, error) {
			return latest.Status.Operation == nil && readiness(latest).Reason != "", nil
		})
		if err == nil {
			fmt.Fprintf(cmd.OutOrStdout(), "Generation %d of %s is held. Edit the spec, or run `shardwright resume %[2]s`.\n", cluster.Generation, cluster.Name)
		}
		return err
	})
}

func (s *session) resumeCommand() *cobra.Command {
	var timeout time.Duration
	cmd := s.onCluster("resume NAME", "Carry on after a cancel, and wait until the spec is in effect", func(cmd *cobra.Command, cluster *api.SQLCluster) error {
		if !plan.Cancelled(cluster) {
			return fmt.Errorf("%s is not cancelled", cluster.Name)
		}
		if err := kube.Patch(cmd.Context(), s.kube, cluster, func() { delete(cluster.Annotations, api.AnnotationCancelled) }); err != nil {
			return err
		}
		var shown string
		return follow(cmd.Context(), s, cluster, timeout, "the operation to end", func(latest *api.SQLCluster) (bool, error) {
			ready := readiness(latest)
			if op := latest.Status.Operation; op != nil && op.Progress != "" && op.Step != shown {
				shown = op.Step
				fmt.Fprintf(cmd.OutOrStdout(), "%s %s: %s\n", op.Type, op.Progress, op.Step)
			}
			if plan.Cancelled(latest) || plan.NeedsPerson(ready.Reason) {
				return false, fmt.Errorf("%s: %s", ready.Reason, ready.Message)
			}
			return ready.Status == metav1.ConditionTrue, nil
		})
	})
	cmd.Flags().DurationVar(&timeout, "timeout", time.Hour, "how long to wait")
	return cmd
}
