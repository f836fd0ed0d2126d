package starter

import (
	"context"
	"errors"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/shardwright/shardwright/internal/plan"
	api "github.com/shardwright/shardwright/k8s/api/v1alpha1"
	"github.com/shardwright/shardwright/k8s/objects"
)

// Indexes of the cache. Without them, each look at a cluster would scan its whole namespace.
const (
	byCluster = "cluster"
	bySecret  = "secret"
)

// childKinds are what a cluster is made of, apart from its Secrets.
func childKinds() map[client.Object]client.ObjectList {
	return map[client.Object]client.ObjectList{
		&api.SQLStore{}:                 &api.SQLStoreList{},
		&corev1.Pod{}:                   &corev1.PodList{},
		&corev1.PersistentVolumeClaim{}: &corev1.PersistentVolumeClaimList{},
		&corev1.Service{}:               &corev1.ServiceList{},
		&corev1.ConfigMap{}:             &corev1.ConfigMapList{},
		&appsv1.StatefulSet{}:           &appsv1.StatefulSetList{},
		&appsv1.Deployment{}:            &appsv1.DeploymentList{},
		&policyv1.PodDisruptionBudget{}: &policyv1.PodDisruptionBudgetList{},
	}
}

// secretNames are the Secrets that a cluster's present or accepted spec depends on.
func secretNames(cluster *api.SQLCluster) []string {
	keys := objects.PasswordSecrets(cluster.Name, cluster.Spec)
	if accepted := cluster.Status.Accepted; accepted != nil {
		keys = append(keys, objects.PasswordSecrets(cluster.Name, accepted.Spec)...)
	}
	names := []string{api.CASecret(cluster.Name), api.TLSSecret(cluster.Name)}
	for _, key := range keys {
		names = append(names, key.Name)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// Indexes passes each index that Observe needs to add.
func Indexes(add func(kind client.Object, field string, values client.IndexerFunc)) {
	for kind := range childKinds() {
		add(kind, byCluster, func(child client.Object) []string { return []string{child.GetLabels()[api.LabelCluster]} })
	}
	add(&api.SQLCluster{}, bySecret, func(cluster client.Object) []string { return secretNames(cluster.(*api.SQLCluster)) })
}

// Observe gathers what exists of a cluster from the cache. The objects are the cache's own, and must not be changed.
func Observe(ctx context.Context, cache client.Reader, cluster *api.SQLCluster) (plan.Observed, error) {
	o := plan.Observed{Cluster: cluster, Now: time.Now()}
	for _, list := range childKinds() {
		err := cache.List(ctx, list, client.InNamespace(cluster.Namespace), client.MatchingFields{byCluster: cluster.Name}, client.UnsafeDisableDeepCopy)
		err = errors.Join(err, meta.EachListItem(list, func(item runtime.Object) error {
			switch item := item.(type) {
			case *api.SQLStore:
				o.Stores = append(o.Stores, *item)
			case *corev1.Pod:
				o.Pods = append(o.Pods, *item)
			case *corev1.PersistentVolumeClaim:
				o.Claims = append(o.Claims, *item)
			case client.Object:
				o.Children = append(o.Children, item)
			}
			return nil
		}))
		if err != nil {
			return o, err
		}
	}
	for _, name := range secretNames(cluster) {
		secret := secretMetadata()
		if err := cache.Get(ctx, client.ObjectKey{Namespace: cluster.Namespace, Name: name}, secret); err == nil {
			o.Secrets = append(o.Secrets, secret.ObjectMeta)
		} else if !apierrors.IsNotFound(err) {
			return o, err
		}
	}
	return o, nil
}
