package activities

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/shardwright/shardwright/internal/kube"
	"github.com/shardwright/shardwright/internal/metadb"
	api "github.com/shardwright/shardwright/k8s/api/v1alpha1"
	"github.com/shardwright/shardwright/k8s/objects"
)

// EnsureEndpoint writes the SQL Service, the gateways and their configuration.
func (a *Activities) EnsureEndpoint(ctx context.Context, in Step) error {
	return a.step(ctx, in, func(cluster *api.SQLCluster) error { return a.applyEndpoint(ctx, cluster) })
}

func (a *Activities) applyEndpoint(ctx context.Context, cluster *api.SQLCluster) error {
	for _, child := range objects.Endpoint(cluster) {
		if _, err := kube.Apply(ctx, a.Kube, child, cluster.Status.Accepted.Generation); err != nil {
			return err
		}
	}
	return nil
}

// CheckGatewaysCurrent succeeds once the gateways are rolled out, and each has taken up the metadata as it is now.
func (a *Activities) CheckGatewaysCurrent(ctx context.Context, in Step) error {
	var version int64
	return a.step(ctx, in, func(cluster *api.SQLCluster) error {
		// The list of nodes in their configuration may have changed, and what is waited for must exist.
		if err := a.applyEndpoint(ctx, cluster); err != nil {
			return err
		}
		pods, err := a.rolledOutGateways(ctx, cluster)
		if err != nil {
			return err
		}
		return a.withMetadata(ctx, cluster, func(db Metadata) error {
			// The version is read once, or a cluster that creates databases without pause would never be current.
			if version == 0 {
				if version, err = db.Version(ctx); err != nil {
					return fmt.Errorf("read the metadata version: %w", err)
				}
			}
			gateways, err := db.Gateways(ctx)
			if err != nil {
				return fmt.Errorf("read the gateways: %w", err)
			}
			for _, pod := range pods {
				if !slices.ContainsFunc(gateways, func(g metadb.Gateway) bool { return g.Name == pod.Name && g.Version >= version }) {
					return notReady("%s: it has not taken up version %d of the metadata", pod.Name, version)
				}
			}
			return nil
		})
	})
}

func (a *Activities) rolledOutGateways(ctx context.Context, cluster *api.SQLCluster) ([]corev1.Pod, error) {
	pods, err := kube.Pods(ctx, a.Kube, cluster.Namespace, objects.GatewayLabels(cluster.Name))
	if err != nil {
		return nil, err
	}
	pods = slices.DeleteFunc(pods, func(pod corev1.Pod) bool { return pod.DeletionTimestamp != nil || pod.Status.Phase == corev1.PodFailed })
	for i := range pods {
		if !kube.PodReady(&pods[i]) {
			return nil, notReady("%s: %s", pods[i].Name, cmp.Or(kube.PodTrouble(&pods[i]), "it is not ready"))
		}
	}
	name, want := api.GatewayName(cluster.Name), cluster.Status.Accepted.Spec.Gateway.Replicas
	deployment, err := kube.Find[appsv1.Deployment](ctx, a.Kube, cluster.Namespace, name)
	if err != nil {
		return nil, err
	}
	if deployment == nil || deployment.Status.ObservedGeneration != deployment.Generation ||
		deployment.Status.UpdatedReplicas != want || deployment.Status.Replicas != want || len(pods) != int(want) {
		return nil, notReady("%s: %d of %d gateways are rolled out", name, min(len(pods), int(want)), want)
	}
	return pods, nil
}
