// Package plan compares a cluster's spec with what exists. It says, with no
// I/O, whether the spec is good, which operation comes next, and what the status is.
package plan

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	api "github.com/shardwright/shardwright/k8s/api/v1alpha1"
	"github.com/shardwright/shardwright/k8s/objects"
)

// Observed is a cluster and what exists of it.
type Observed struct {
	Cluster *api.SQLCluster
	Stores  []api.SQLStore
	Pods    []corev1.Pod
	Claims  []corev1.PersistentVolumeClaim
	// Children are the Services, ConfigMaps, workloads and budgets that bear its label.
	Children []client.Object
	// Secrets are its own and those that its spec names, if they exist.
	Secrets []metav1.ObjectMeta
	Now     time.Time
}

func (o Observed) spec() api.SQLClusterSpec { return o.Cluster.Status.Accepted.Spec }

// store returns nil for a store that is absent, on its way out, or left from an earlier cluster of this name.
func (o Observed) store(name string) *api.SQLStore {
	for i := range o.Stores {
		if s := &o.Stores[i]; s.Name == name && s.DeletionTimestamp == nil && metav1.IsControlledBy(s, o.Cluster) {
			return s
		}
	}
	return nil
}

// registered names the stores that hold data, or may.
func (o Observed) registered() []string {
	if o.Cluster.Status.Nodes == 0 {
		return nil
	}
	return o.Cluster.Stores(o.Cluster.Status.Nodes)
}

// vanished reports whether nothing is left of a store, not even a volume.
func (o Observed) vanished(name string) bool {
	return o.store(name) == nil && !slices.ContainsFunc(o.Claims, func(claim corev1.PersistentVolumeClaim) bool {
		return claim.Labels[api.LabelStore] == name && claim.DeletionTimestamp == nil
	})
}

func (o Observed) secret(name string) (metav1.ObjectMeta, bool) {
	i := slices.IndexFunc(o.Secrets, func(s metav1.ObjectMeta) bool { return s.Name == name })
	if i < 0 {
		return metav1.ObjectMeta{}, false
	}
	return o.Secrets[i], true
}

// Published identifies what the gateways should follow: the accepted spec's
// settings and accounts, and the given versions of its password Secrets.
func Published(cluster *api.SQLCluster, secretVersions []string) string {
	return objects.Hash([]string{
		objects.Hash(objects.Settings(cluster)), objects.Hash(cluster.Status.Accepted.Spec.Accounts), objects.Hash(secretVersions),
	})
}

// SettingsPublished reports whether the metadata database has the accepted settings and the present passwords.
func (o Observed) SettingsPublished() bool {
	var versions []string
	for _, key := range objects.PasswordSecrets(o.Cluster.Name, o.spec()) {
		secret, _ := o.secret(key.Name)
		versions = append(versions, secret.ResourceVersion)
	}
	return Published(o.Cluster, versions) == o.Cluster.Status.Published
}

// RenewAt is when the cluster's certificate is due.
func (o Observed) RenewAt() time.Time {
	secret, _ := o.secret(api.TLSSecret(o.Cluster.Name))
	return objects.RenewAt(secret.Annotations)
}
