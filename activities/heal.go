package activities

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/shardwright/shardwright/internal/agentapi"
	"github.com/shardwright/shardwright/internal/kube"
	api "github.com/shardwright/shardwright/k8s/api/v1alpha1"
)

// Healing is the input of RebuildMember and ReplaceMember.
type Healing struct {
	Cluster string
	Store   kube.Ref
	Member  string
	Cause   string
	// MiBPerSecond limits a clone.
	MiBPerSecond int64
	// Claim is the volume claim that was judged lost. Any other is left alone.
	Claim types.UID
}

// CloneMember starts a clone if the member needs one, and succeeds once the member holds sound data.
func (a *Activities) CloneMember(ctx context.Context, in Healing) error {
	handle, err := a.handle(ctx, in.Cluster, in.Store)
	if err != nil {
		return err
	}
	// A clone that fails leaves the member blank, and the next attempt starts another from the next donor.
	member, donor, err := handle.StartRebuild(ctx, in.Member, in.MiBPerSecond)
	switch state := member.State; {
	case errors.Is(err, kube.ErrGone):
		return classify(err)
	case err != nil:
		a.storeEvent(ctx, in.Store, corev1.EventTypeWarning, "RebuildRefused", err.Error())
		return final(TypeBlocked, "%s", err)
	case donor != "":
		a.storeEvent(ctx, in.Store, corev1.EventTypeNormal, "Rebuild", fmt.Sprintf("cloning %s from %s: %s", in.Member, donor, in.Cause))
		return notReady("%s: cloning from %s", in.Member, donor)
	case state == nil:
		return final(TypeBlocked, "%s does not answer", in.Member)
	case state.Server == nil && state.Clone == nil && state.Problem != "" && state.FailedDonor == "":
		return final(TypeBlocked, "%s: %s", in.Member, state.Problem)
	case state.Clone != nil:
		return notReady("%s: %s", in.Member, state.Clone)
	case state.Data != agentapi.Intact:
		return notReady("%s: %s", in.Member, cmp.Or(state.Problem, "it is catching up"))
	}
	return nil
}

// ReplacementWindow is the time over which spec.healing.maxReplacements counts.
const ReplacementWindow = 24 * time.Hour

// RecentReplacements are those of a store that still count.
func RecentReplacements(store *api.SQLStore) []metav1.Time {
	return slices.DeleteFunc(slices.Clone(store.Status.Replacements), func(at metav1.Time) bool { return time.Since(at.Time) > ReplacementWindow })
}

// DiscardMember deletes the volume and pod of a member that stays down, so that it comes back blank, wherever there is room.
func (a *Activities) DiscardMember(ctx context.Context, in Healing) error {
	claim, claimErr := kube.Find[corev1.PersistentVolumeClaim](ctx, a.Kube, in.Store.Namespace, api.ClaimName(in.Member))
	pod, podErr := kube.Find[corev1.Pod](ctx, a.Kube, in.Store.Namespace, in.Member)
	if err := errors.Join(claimErr, podErr); err != nil || claim == nil || claim.UID != in.Claim {
		return err
	}
	if claim.DeletionTimestamp == nil {
		if err := a.permitReplacement(ctx, in); err != nil {
			return err
		}
		if err := kube.Delete(ctx, a.Kube, claim); err != nil {
			return err
		}
	}
	if pod == nil {
		return nil
	}
	// A dead host never confirms that the pod has stopped.
	return kube.Delete(ctx, a.Kube, pod, client.GracePeriodSeconds(0))
}

func (a *Activities) permitReplacement(ctx context.Context, in Healing) error {
	handle, err := a.handle(ctx, in.Cluster, in.Store)
	if err != nil {
		return err
	}
	if err := handle.ProveReplaceable(ctx, in.Member); err != nil {
		return final(TypeBlocked, "%s", err)
	}
	_, err = kube.UpdateStatus(ctx, a.Kube, in.Store, func(store *api.SQLStore) error {
		store.Status.Replacements = append(RecentReplacements(store), metav1.Now())
		return nil
	})
	if err == nil {
		a.storeEvent(ctx, in.Store, corev1.EventTypeWarning, "Replace", fmt.Sprintf("replacing %s: %s", in.Member, in.Cause))
	}
	return classify(err)
}
