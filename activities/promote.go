package activities

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"

	"github.com/shardwright/shardwright/internal/agentapi"
	"github.com/shardwright/shardwright/internal/kube"
	"github.com/shardwright/shardwright/internal/store"
	api "github.com/shardwright/shardwright/k8s/api/v1alpha1"
)

// These activities use nothing of Temporal's context, so that the monitor can call them while Temporal is down.

// Promotion is the input of Failover and Switchover.
type Promotion struct {
	Cluster string
	Store   kube.Ref
	// Cause goes into the event.
	Cause string
	store.Switch
	// AcceptDataLoss makes a failover promote To, or the best that is left, without proof.
	AcceptDataLoss bool
}

// FailOver fences the store, and promotes the replica that holds every acknowledged write.
func (a *Activities) FailOver(ctx context.Context, in Promotion) (string, error) {
	return a.promote(ctx, in, "Failover", corev1.EventTypeWarning, func(s store.Store) (agentapi.Term, error) {
		if !in.AcceptDataLoss {
			return s.Failover(ctx, in.Epoch)
		}
		member := ""
		if len(in.To) > 0 {
			member = in.To[0]
		}
		return s.ForceFailover(ctx, in.Epoch, member)
	})
}

// SwitchOver holds the clients, hands the primary's role to a replica, and releases them.
func (a *Activities) SwitchOver(ctx context.Context, in Promotion) (string, error) {
	return a.promote(ctx, in, "Switchover", corev1.EventTypeNormal, func(s store.Store) (agentapi.Term, error) {
		return s.Switchover(ctx, in.Switch)
	})
}

// promote is never retried: it has used up its epoch, and the monitor decides afresh.
func (a *Activities) promote(ctx context.Context, in Promotion, reason, kind string, run func(store.Store) (agentapi.Term, error)) (string, error) {
	handle, err := a.handle(ctx, in.Cluster, in.Store)
	var term agentapi.Term
	if err == nil {
		term, err = run(handle)
	}
	switch {
	case errors.Is(err, store.ErrOvertaken), errors.Is(err, kube.ErrGone):
		return "", classify(err)
	case err != nil:
		a.storeEvent(ctx, in.Store, corev1.EventTypeWarning, reason+"Failed", fmt.Sprintf("%s: %s", in.Cause, err))
		return "", final(TypeRefused, "%s", err)
	}
	outcome := fmt.Sprintf("%s is the primary in epoch %d", term.Primary, term.Epoch)
	a.storeEvent(ctx, in.Store, kind, reason, fmt.Sprintf("%s: %s", in.Cause, outcome))
	return outcome, nil
}

func (a *Activities) storeEvent(ctx context.Context, ref kube.Ref, kind, reason, message string) {
	about := &api.SQLStore{}
	about.Namespace, about.Name, about.UID = ref.Namespace, ref.Name, ref.UID
	kube.Event(ctx, a.Kube, about, kind, reason, message)
}
