// Package starter starts workflows: the watcher for what a cluster's spec asks,
// and the monitor for what a store's health needs. Neither can delay the other.
package starter

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"strings"
	"time"

	temporal "go.temporal.io/sdk/client"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/rest"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
	metrics "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"github.com/shardwright/shardwright/activities"
	"github.com/shardwright/shardwright/internal/kube"
	api "github.com/shardwright/shardwright/k8s/api/v1alpha1"
)

// Options configure the watcher and the monitor.
type Options struct {
	Config   *rest.Config
	Temporal temporal.Client
	// Activities are called directly when Temporal does not take a promotion in time.
	Activities *activities.Activities
	Servers    *kube.Servers
	// NodeImage holds shardwright-node, for new clusters.
	NodeImage string
	// LeaseNamespace is where watchers elect a leader. If it is empty, this one acts alone.
	LeaseNamespace string
	HealthAddress  string
}

// Run watches until ctx ends.
func Run(ctx context.Context, opts Options) error {
	ours, err := labels.Parse(api.LabelCluster)
	if err != nil {
		return err
	}
	labelled := cache.ByObject{Label: ours}
	manager, err := ctrl.NewManager(opts.Config, ctrl.Options{
		Scheme:                        kube.Scheme(),
		Metrics:                       metrics.Options{BindAddress: "0"},
		HealthProbeBindAddress:        opts.HealthAddress,
		LeaderElection:                opts.LeaseNamespace != "",
		LeaderElectionID:              "shardwright-watcher",
		LeaderElectionNamespace:       opts.LeaseNamespace,
		LeaderElectionReleaseOnCancel: true,
		// A primary that shares a lost host with the leader fails over only after this, so it is half the usual.
		LeaseDuration: new(8 * time.Second), RenewDeadline: new(6 * time.Second), RetryPeriod: new(time.Second),
		Cache: cache.Options{
			DefaultTransform: cache.TransformStripManagedFields(),
			ByObject: map[client.Object]cache.ByObject{
				&corev1.Pod{}: labelled, &corev1.PersistentVolumeClaim{}: labelled, &corev1.Service{}: labelled, &corev1.ConfigMap{}: labelled,
				&appsv1.StatefulSet{}: labelled, &appsv1.Deployment{}: labelled, &policyv1.PodDisruptionBudget{}: labelled,
				secretMetadata(): {Transform: keepOwnAnnotations},
			},
		},
	})
	if err != nil {
		return fmt.Errorf("connect to Kubernetes: %w", err)
	}
	err = errors.Join(
		manager.AddHealthzCheck("ping", healthz.Ping), manager.AddReadyzCheck("ping", healthz.Ping),
		addWatcher(ctx, manager, opts), addMonitor(ctx, manager, opts),
	)
	if err != nil {
		return err
	}
	return manager.Start(ctx)
}

// secretMetadata stands for a Secret without its data, which the watcher never caches.
func secretMetadata() *metav1.PartialObjectMetadata {
	return &metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Secret"}}
}

// keepOwnAnnotations drops kubectl's last-applied annotation, which holds a Secret's data.
func keepOwnAnnotations(cached any) (any, error) {
	if object, ok := cached.(metav1.Object); ok {
		object.SetManagedFields(nil)
		maps.DeleteFunc(object.GetAnnotations(), func(key, _ string) bool { return !strings.HasPrefix(key, api.GroupVersion.Group+"/") })
	}
	return cached, nil
}
