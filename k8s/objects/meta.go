// Package objects builds, from a spec, the Kubernetes objects that carry it out. It does no I/O.
package objects

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	api "github.com/shardwright/shardwright/k8s/api/v1alpha1"
)

// Hash identifies a value by its JSON.
func Hash[T any](value T) string {
	content, err := json.Marshal(value)
	if err != nil {
		panic(err) // only API types are hashed, and they all encode
	}
	return fmt.Sprintf("%.8x", sha256.Sum256(content))
}

func controlledBy(owner metav1.Object, kind string) []metav1.OwnerReference {
	return []metav1.OwnerReference{*metav1.NewControllerRef(owner, api.GroupVersion.WithKind(kind))}
}

func clusterChild(cluster *api.SQLCluster, name string) metav1.ObjectMeta {
	meta := retained(cluster, name)
	meta.OwnerReferences = controlledBy(cluster, "SQLCluster")
	return meta
}

// retained names an object that outlives its cluster, and so has no owner.
func retained(cluster *api.SQLCluster, name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: cluster.Namespace, Name: name, Labels: map[string]string{api.LabelCluster: cluster.Name}}
}

func storeChild(store *api.SQLStore) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: store.Namespace, Name: store.Name, Labels: memberLabels(store), OwnerReferences: controlledBy(store, "SQLStore")}
}

func memberLabels(store *api.SQLStore) map[string]string {
	return map[string]string{api.LabelCluster: store.Spec.Cluster, api.LabelStore: store.Name, api.LabelComponent: api.ComponentMember}
}

// GatewayLabels select the gateway pods of a cluster.
func GatewayLabels(cluster string) map[string]string {
	return map[string]string{api.LabelCluster: cluster, api.LabelComponent: api.ComponentGateway}
}

func requirements(resources api.Resources) corev1.ResourceRequirements {
	return corev1.ResourceRequirements{Requests: resources.Requests.DeepCopy(), Limits: resources.Limits.DeepCopy()}
}
