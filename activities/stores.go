package activities

import (
	"context"
	"errors"
	"slices"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/shardwright/shardwright/internal/agentapi"
	"github.com/shardwright/shardwright/internal/kube"
	"github.com/shardwright/shardwright/internal/metadb"
	api "github.com/shardwright/shardwright/k8s/api/v1alpha1"
	"github.com/shardwright/shardwright/k8s/objects"
)

// fanOut is how many stores a step works on at once.
const fanOut = 8

// EnsureStores creates the stores that are missing, and repairs the others and their children.
func (a *Activities) EnsureStores(ctx context.Context, in Step) error {
	return a.step(ctx, in, func(cluster *api.SQLCluster) error {
		var group errgroup.Group
		group.SetLimit(fanOut)
		failures := make([]error, len(in.Stores))
		for i, name := range in.Stores {
			group.Go(func() error { failures[i] = a.ensureStore(ctx, cluster, name); return nil })
		}
		_ = group.Wait() // one store's failure must not stop the others
		return errors.Join(failures...)
	})
}

func (a *Activities) ensureStore(ctx context.Context, cluster *api.SQLCluster, name string) error {
	live, err := kube.Find[api.SQLStore](ctx, a.Kube, cluster.Namespace, name)
	if err != nil {
		return err
	}
	spec := objects.StoreSpec(cluster, name)
	switch {
	case live == nil:
		if spec, err = a.newStoreSpec(ctx, cluster, name); err != nil {
			return err
		}
	case live.DeletionTimestamp != nil || !metav1.IsControlledBy(live, cluster) && metav1.GetControllerOf(live) != nil:
		return notReady("an earlier %s is still being deleted", name)
	case live.Spec.Retired && !holdsData(cluster, name):
		return final(TypeSuperseded, "the removal of an earlier %s has to finish first", name)
	case objects.Edited(live) || !holdsData(cluster, name):
		spec.Bootstrap, spec.Volume = live.Spec.Bootstrap, live.Spec.Volume
		if term := live.Status.Term; term != nil {
			spec.Members = term.Voters
		} else if !spec.Bootstrap {
			// Every kept volume has a say in who was primary.
			spec.Members = max(spec.Members, live.Spec.Members)
		}
	default:
		// Changes to a store with data are for Upgrade and ChangeMembers, which make them one member at a time.
		spec = live.Spec
	}
	store, err := a.applyStore(ctx, cluster, name, spec)
	if err != nil || live == nil || holdsData(cluster, name) {
		return err
	}
	// Nothing is served from here yet, so a corrected spec reaches all pods at once.
	outdated, err := a.outdatedPods(ctx, store)
	for _, pod := range outdated {
		err = errors.Join(err, kube.Delete(ctx, a.Kube, pod))
	}
	return err
}

// holdsData reports whether clients may be using a store.
func holdsData(cluster *api.SQLCluster, name string) bool {
	return cluster.Status.Nodes > 0 && slices.Contains(cluster.Stores(cluster.Status.Nodes), name)
}

// newStoreSpec lets a store start empty only if it is known never to have held data.
func (a *Activities) newStoreSpec(ctx context.Context, cluster *api.SQLCluster, name string) (api.SQLStoreSpec, error) {
	spec := objects.StoreSpec(cluster, name)
	used, err := a.everUsed(ctx, cluster, name)
	if err != nil {
		return spec, err
	}
	claims, err := kube.Claims(ctx, a.Kube, cluster.Namespace, kube.OfStore(name))
	if err != nil {
		return spec, err
	}
	claims = slices.DeleteFunc(claims, func(claim corev1.PersistentVolumeClaim) bool { return claim.DeletionTimestamp != nil })
	if used && len(claims) == 0 {
		return spec, final(TypeRefused, "%s has held data and its volumes are gone, so it is not made again empty", name)
	}
	// Volumes that were kept say how many members there were.
	for ordinal := range int32(agentapi.MaxMembers) {
		kept := api.ClaimName(objects.Store(cluster, name, spec).Member(int(ordinal)))
		if slices.ContainsFunc(claims, func(claim corev1.PersistentVolumeClaim) bool { return claim.Name == kept }) {
			spec.Members = max(spec.Members, ordinal+1)
		}
	}
	spec.Bootstrap = !used
	return spec, nil
}

func (a *Activities) everUsed(ctx context.Context, cluster *api.SQLCluster, name string) (used bool, err error) {
	if holdsData(cluster, name) {
		return true, nil
	}
	home, _, err := a.metadataHome(ctx, cluster)
	switch {
	case err != nil || home == "" && cluster.Status.Nodes == 0:
		return false, err
	case home != "" && home != cluster.MetadataStore():
		return false, final(TypeRefused, "spec.metadataStore.shared: the kept volumes have the metadata database on %s", home)
	case name == cluster.MetadataStore():
		return true, nil
	}
	err = a.withMetadata(ctx, cluster, func(db Metadata) error {
		nodes, err := db.Nodes(ctx)
		used = slices.ContainsFunc(nodes, func(node metadb.Node) bool { return node.Store == name })
		return err
	})
	return used, err
}

// applyStore writes a store and its children.
func (a *Activities) applyStore(ctx context.Context, cluster *api.SQLCluster, name string, spec api.SQLStoreSpec) (*api.SQLStore, error) {
	generation := cluster.Status.Accepted.Generation
	store, err := kube.Apply(ctx, a.Kube, objects.Store(cluster, name, spec), generation)
	if err != nil {
		return nil, err
	}
	for _, child := range objects.StoreChildren(store) {
		if _, err := kube.Apply(ctx, a.Kube, child, generation); err != nil {
			return nil, err
		}
	}
	if spec.Members > 1 {
		return store, nil
	}
	budget, err := kube.Find[policyv1.PodDisruptionBudget](ctx, a.Kube, store.Namespace, name)
	if budget != nil && metav1.IsControlledBy(budget, store) {
		err = kube.Delete(ctx, a.Kube, budget)
	}
	return store, err
}

// CheckStoresReady succeeds once each store serves, with every member in its role and on the store's settings.
func (a *Activities) CheckStoresReady(ctx context.Context, in Step) error {
	return a.step(ctx, in, func(cluster *api.SQLCluster) error {
		stores, err := kube.Stores(ctx, a.Kube, cluster)
		if err != nil {
			return err
		}
		var waiting error
		for _, name := range in.Stores {
			i := slices.IndexFunc(stores, func(s api.SQLStore) bool { return s.Name == name })
			if i < 0 {
				return final(TypeSuperseded, "%s was deleted meanwhile", name)
			}
			cause, stuck := unready(&stores[i])
			if stuck {
				return notReady("%s", cause)
			}
			if cause != "" && waiting == nil {
				waiting = notReady("%s", cause)
			}
		}
		return waiting
	})
}

// unready names what a store waits for, and reports whether that needs more than time.
func unready(store *api.SQLStore) (cause string, stuck bool) {
	for _, m := range store.Status.Members {
		if kube.Stuck(m) {
			return m.Name + ": " + m.Message, true
		}
	}
	available := meta.FindStatusCondition(store.Status.Conditions, api.ConditionAvailable)
	if available == nil || available.ObservedGeneration != store.Generation {
		return store.Name + ": it has not reported yet", false
	}
	for _, state := range []api.MemberState{api.MemberDown, api.MemberCloning} {
		if i := slices.IndexFunc(store.Status.Members, func(m api.MemberStatus) bool { return m.State == state }); i >= 0 {
			return store.Status.Members[i].Name + ": " + store.Status.Members[i].Message, false
		}
	}
	if available.Status != metav1.ConditionTrue {
		return store.Name + ": " + available.Message, available.Reason == api.ReasonDataLost
	}
	if i := slices.IndexFunc(store.Status.Members, func(m api.MemberStatus) bool { return !m.State.Ready() }); i >= 0 {
		return store.Status.Members[i].Name + ": " + store.Status.Members[i].Message, false
	}
	return "", false
}
