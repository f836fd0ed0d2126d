package activities

import (
	"context"
	"errors"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/shardwright/shardwright/internal/kube"
	api "github.com/shardwright/shardwright/k8s/api/v1alpha1"
	"github.com/shardwright/shardwright/k8s/objects"
)

// RemoveStore deletes an unregistered node with its volumes. The SQLStore is
// marked first and goes last, so that a removal cut short is finished, and half a store is never reused.
func (a *Activities) RemoveStore(ctx context.Context, in Step) error {
	return a.step(ctx, in, func(cluster *api.SQLCluster) error {
		name := in.Stores[0]
		if holdsData(cluster, name) || name == cluster.MetadataStore() {
			return final(TypeRefused, "%s is registered, and is not deleted", name)
		}
		live, err := kube.Find[api.SQLStore](ctx, a.Kube, cluster.Namespace, name)
		if err != nil {
			return err
		}
		if live != nil && !live.Spec.Retired {
			live.Spec.Retired = true
			if _, err := kube.Apply(ctx, a.Kube, objects.Store(cluster, name, live.Spec), in.Generation); err != nil {
				return err
			}
		}
		if err := a.stopPods(ctx, cluster, kube.OfStore(name)); err != nil {
			return err
		}
		if err := a.deleteClaims(ctx, cluster, kube.OfStore(name)); err != nil || live == nil {
			return err
		}
		return kube.Delete(ctx, a.Kube, live)
	})
}

// StopCluster stops all pods.
func (a *Activities) StopCluster(ctx context.Context, in Step) error {
	return a.deletionStep(ctx, in, func(cluster *api.SQLCluster) error {
		stores, err := kube.Stores(ctx, a.Kube, cluster)
		for i := range stores {
			err = errors.Join(err, kube.Delete(ctx, a.Kube, &stores[i]))
		}
		if err != nil {
			return err
		}
		return a.stopPods(ctx, cluster, kube.OfCluster(cluster.Name))
	})
}

// DeleteData removes volumes and Secrets, if the deletion policy asks for that.
func (a *Activities) DeleteData(ctx context.Context, in Step) error {
	return a.deletionStep(ctx, in, func(cluster *api.SQLCluster) error {
		if policy := cluster.Spec.DeletionPolicy; policy != api.Delete && policy != api.WipeOut {
			return nil
		}
		if err := a.deleteClaims(ctx, cluster, kube.OfCluster(cluster.Name)); err != nil {
			return err
		}
		for _, name := range []string{api.AdminSecret(cluster.Name), api.TLSSecret(cluster.Name), api.CASecret(cluster.Name)} {
			secret, err := kube.Find[corev1.Secret](ctx, a.Kube, cluster.Namespace, name)
			// One that the user made has no label, and is theirs.
			if secret != nil && secret.Labels[api.LabelCluster] == cluster.Name {
				err = kube.Delete(ctx, a.Kube, secret)
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
}

// RemoveFinalizer lets Kubernetes delete the resource and what it owns.
func (a *Activities) RemoveFinalizer(ctx context.Context, in Step) error {
	return a.deletionStep(ctx, in, func(cluster *api.SQLCluster) error {
		return client.IgnoreNotFound(kube.Patch(ctx, a.Kube, cluster, func() { controllerutil.RemoveFinalizer(cluster, api.Finalizer) }, client.MergeFromWithOptimisticLock{}))
	})
}

func (a *Activities) deletionStep(ctx context.Context, in Step, work func(*api.SQLCluster) error) error {
	return a.step(ctx, in, func(cluster *api.SQLCluster) error {
		if cluster.DeletionTimestamp == nil || cluster.Spec.DeletionPolicy == api.DoNotTerminate {
			return final(TypeSuperseded, "the cluster is not to be deleted")
		}
		return work(cluster)
	})
}

// stopPods deletes the workloads with the given labels, and succeeds once their pods are gone.
func (a *Activities) stopPods(ctx context.Context, cluster *api.SQLCluster, labels client.MatchingLabels) error {
	var sets appsv1.StatefulSetList
	var deployments appsv1.DeploymentList
	in := client.InNamespace(cluster.Namespace)
	err := errors.Join(a.Kube.List(ctx, &sets, in, labels), a.Kube.List(ctx, &deployments, in, labels))
	background := client.PropagationPolicy(metav1.DeletePropagationBackground)
	for i := range sets.Items {
		err = errors.Join(err, kube.Delete(ctx, a.Kube, &sets.Items[i], background))
	}
	for i := range deployments.Items {
		if metav1.IsControlledBy(&deployments.Items[i], cluster) {
			err = errors.Join(err, kube.Delete(ctx, a.Kube, &deployments.Items[i], background))
		}
	}
	if err != nil {
		return err
	}
	pods, err := kube.Pods(ctx, a.Kube, cluster.Namespace, labels)
	pods = slices.DeleteFunc(pods, func(pod corev1.Pod) bool { return pod.Labels[api.LabelComponent] == "" })
	if err == nil && len(pods) > 0 {
		return notReady("%s: its pod is stopping", pods[0].Name)
	}
	return err
}

// deleteClaims succeeds once the members' claims with the given labels are gone.
func (a *Activities) deleteClaims(ctx context.Context, cluster *api.SQLCluster, labels client.MatchingLabels) error {
	claims, err := kube.Claims(ctx, a.Kube, cluster.Namespace, labels)
	claims = slices.DeleteFunc(claims, func(claim corev1.PersistentVolumeClaim) bool {
		return claim.Labels[api.LabelComponent] != api.ComponentMember
	})
	for i := range claims {
		err = errors.Join(err, kube.Delete(ctx, a.Kube, &claims[i]))
	}
	if err == nil && len(claims) > 0 {
		return notReady("%s: it is being deleted", claims[0].Name)
	}
	return err
}
