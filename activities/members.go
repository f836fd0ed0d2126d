package activities

import (
	"context"
	"errors"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/shardwright/shardwright/internal/agentapi"
	"github.com/shardwright/shardwright/internal/kube"
	"github.com/shardwright/shardwright/internal/store"
	api "github.com/shardwright/shardwright/k8s/api/v1alpha1"
	"github.com/shardwright/shardwright/k8s/objects"
)

// storeStep is a step that works on one existing store.
func (a *Activities) storeStep(ctx context.Context, in Step, work func(*api.SQLCluster, *api.SQLStore, store.Store) error) error {
	return a.step(ctx, in, func(cluster *api.SQLCluster) error {
		live, err := kube.Find[api.SQLStore](ctx, a.Kube, cluster.Namespace, in.Stores[0])
		if err != nil {
			return err
		}
		if live == nil {
			return final(TypeSuperseded, "%s was deleted meanwhile", in.Stores[0])
		}
		handle, err := a.handle(ctx, cluster.Name, kube.RefOf(live))
		if err != nil {
			return err
		}
		return work(cluster, live, handle)
	})
}

// ResizeStore takes a store one step towards the wanted number of members, and succeeds when it is there.
func (a *Activities) ResizeStore(ctx context.Context, in Step) error {
	return a.storeStep(ctx, in, func(cluster *api.SQLCluster, live *api.SQLStore, handle store.Store) error {
		if err := a.removeLeavers(ctx, cluster, live); err != nil {
			return err
		}
		record, members, err := handle.Observe(ctx)
		if err != nil {
			return err
		}
		want := objects.StoreSpec(cluster, live.Name).Members
		next := store.NextResize(record, want)
		if next.Pods <= record.Members {
			err = store.CheckInForce(record, members)
		}
		switch {
		case err != nil:
		case next.Pods > 0:
			live.Spec.Members = next.Pods
			if _, err := a.applyStore(ctx, cluster, live.Name, live.Spec); err != nil {
				return err
			}
		case next.Quorum != nil:
			err = handle.SetQuorum(ctx, record, members, *next.Quorum, want)
		default:
			return waitFor(live, nil)
		}
		if err != nil {
			return waitFor(live, notReady("%s: %s", live.Name, err))
		}
		return notReady("%s has %d voting members, and is to have %d", live.Name, record.Term.Voters, want)
	})
}

// waitFor prefers what the store itself says that it waits for.
func waitFor(live *api.SQLStore, otherwise error) error {
	if cause, _ := unready(live); cause != "" {
		return notReady("%s", cause)
	}
	return otherwise
}

// removeLeavers waits for the pods beyond a store's members to go, and deletes their volumes, so that they are never trusted again.
func (a *Activities) removeLeavers(ctx context.Context, cluster *api.SQLCluster, live *api.SQLStore) error {
	if _, err := a.applyStore(ctx, cluster, live.Name, live.Spec); err != nil {
		return err
	}
	if live.Status.Term == nil {
		return waitFor(live, notReady("%s has no primary yet", live.Name))
	}
	for ordinal := max(live.Spec.Members, live.Status.Term.Voters); ordinal < agentapi.MaxMembers; ordinal++ {
		member := live.Member(int(ordinal))
		pod, podErr := kube.Find[corev1.Pod](ctx, a.Kube, live.Namespace, member)
		claim, claimErr := kube.Find[corev1.PersistentVolumeClaim](ctx, a.Kube, live.Namespace, api.ClaimName(member))
		switch err := errors.Join(podErr, claimErr); {
		case err != nil:
			return err
		case pod != nil:
			return notReady("%s: its pod is being deleted", member)
		case claim != nil:
			return errors.Join(kube.Delete(ctx, a.Kube, claim), notReady("%s: its volume is being deleted", member))
		}
	}
	return nil
}

// RollStore restarts one member that runs on old settings, and succeeds when
// none does. Replicas go first, each only while all the others are healthy, so
// a bad change stops at the first. The primary hands over when its pod is deleted.
func (a *Activities) RollStore(ctx context.Context, in Step) error {
	return a.storeStep(ctx, in, func(cluster *api.SQLCluster, live *api.SQLStore, handle store.Store) error {
		live.Spec.Pod = objects.StoreSpec(cluster, live.Name).Pod
		live, err := a.applyStore(ctx, cluster, live.Name, live.Spec)
		if err != nil {
			return err
		}
		outdated, err := a.outdatedPods(ctx, live)
		if err != nil {
			return err
		}
		// A pod that is not running serves nobody, and may be what the change is meant to mend.
		if i := slices.IndexFunc(outdated, func(pod *corev1.Pod) bool { return kube.Broken(live, pod) }); i >= 0 {
			return a.restart(ctx, outdated[i])
		}
		record, members, err := handle.Observe(ctx)
		if err != nil {
			return err
		}
		if err := handle.CheckWhole(ctx, record, members); err != nil {
			return waitFor(live, notReady("%s: %s", live.Name, err))
		}
		if len(outdated) == 0 {
			return waitFor(live, nil)
		}
		next := max(0, slices.IndexFunc(outdated, func(pod *corev1.Pod) bool { return pod.Name != record.Term.Primary }))
		return a.restart(ctx, outdated[next])
	})
}

func (a *Activities) restart(ctx context.Context, pod *corev1.Pod) error {
	if err := kube.Delete(ctx, a.Kube, pod); err != nil {
		return err
	}
	return notReady("%s: it is restarting", pod.Name)
}

// outdatedPods lists, highest first, the pods that do not have the store's settings. It waits
// until a deleted pod would come back with them, and while one is on its way out.
func (a *Activities) outdatedPods(ctx context.Context, live *api.SQLStore) ([]*corev1.Pod, error) {
	pods, err := kube.Pods(ctx, a.Kube, live.Namespace, kube.OfStore(live.Name))
	if err != nil {
		return nil, err
	}
	var outdated []*corev1.Pod
	for i := range pods {
		if pods[i].DeletionTimestamp != nil {
			return nil, notReady("%s: it is restarting", pods[i].Name)
		}
		if objects.Outdated(&pods[i], live.Spec.Pod) {
			outdated = append(outdated, &pods[i])
		}
	}
	if len(outdated) == 0 {
		return nil, nil
	}
	set, err := kube.Find[appsv1.StatefulSet](ctx, a.Kube, live.Namespace, live.Name)
	if err != nil {
		return nil, err
	}
	if set == nil || set.Status.ObservedGeneration != set.Generation {
		return nil, notReady("StatefulSet %s has not seen its new template", live.Name)
	}
	slices.SortFunc(outdated, func(a, b *corev1.Pod) int { return strings.Compare(b.Name, a.Name) })
	return outdated, nil
}
