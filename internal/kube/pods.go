package kube

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	api "github.com/shardwright/shardwright/k8s/api/v1alpha1"
)

// OfCluster selects the objects of a cluster.
func OfCluster(cluster string) client.MatchingLabels {
	return client.MatchingLabels{api.LabelCluster: cluster}
}

// OfStore selects the objects of a store.
func OfStore(store string) client.MatchingLabels { return client.MatchingLabels{api.LabelStore: store} }

// Pods lists pods by label.
func Pods(ctx context.Context, c client.Reader, namespace string, labels client.MatchingLabels) ([]corev1.Pod, error) {
	var list corev1.PodList
	if err := c.List(ctx, &list, client.InNamespace(namespace), labels); err != nil {
		return nil, fmt.Errorf("list pods: %w", err)
	}
	return list.Items, nil
}

// Claims lists volume claims by label.
func Claims(ctx context.Context, c client.Reader, namespace string, labels client.MatchingLabels) ([]corev1.PersistentVolumeClaim, error) {
	var list corev1.PersistentVolumeClaimList
	if err := c.List(ctx, &list, client.InNamespace(namespace), labels); err != nil {
		return nil, fmt.Errorf("list volume claims: %w", err)
	}
	return list.Items, nil
}

// Stores lists the stores of a cluster.
func Stores(ctx context.Context, c client.Reader, cluster *api.SQLCluster) ([]api.SQLStore, error) {
	var list api.SQLStoreList
	if err := c.List(ctx, &list, client.InNamespace(cluster.Namespace), OfCluster(cluster.Name)); err != nil {
		return nil, fmt.Errorf("list stores: %w", err)
	}
	return list.Items, nil
}

// PodReady reports whether a pod passes its probe and is staying.
func PodReady(pod *corev1.Pod) bool {
	return pod.DeletionTimestamp == nil && slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
}

const imageNotFound = "image not found"

// What a pod that needs only time is said to be doing.
const (
	noPod       = "it has no pod"
	podEnding   = "its pod is being deleted"
	podStarting = "its pod is starting"
	// ServerStarting is for a pod that runs and does not answer yet.
	ServerStarting = "mysqld is not answering yet"
)

// Stuck reports whether a member is down for a cause that time alone is not expected to mend.
func Stuck(m api.MemberStatus) bool { return m.State == api.MemberDown && !onItsWay(m.Message) }

func onItsWay(trouble string) bool {
	return slices.Contains([]string{noPod, podEnding, podStarting, ServerStarting}, trouble)
}

// WaitsForImage reports whether a pod cannot start because of its image.
func WaitsForImage(pod *corev1.Pod) bool { return strings.HasPrefix(PodTrouble(pod), imageNotFound) }

// PodTrouble says why a pod, which may be nil, is not running. It is empty if Kubernetes sees nothing wrong.
func PodTrouble(pod *corev1.Pod) string {
	switch {
	case pod == nil:
		return noPod
	case pod.DeletionTimestamp != nil:
		return podEnding
	}
	for _, condition := range pod.Status.Conditions {
		if condition.Type == corev1.PodScheduled && condition.Status == corev1.ConditionFalse {
			return "cannot be scheduled: " + condition.Message
		}
	}
	for _, container := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		waiting := container.State.Waiting
		if waiting == nil {
			continue
		}
		switch waiting.Reason {
		case "ErrImagePull", "ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull":
			return imageNotFound + ": " + container.Image
		case "CrashLoopBackOff":
			last := cmp.Or(container.LastTerminationState.Terminated, &corev1.ContainerStateTerminated{})
			lines := strings.Split(strings.TrimSpace(last.Message), "\n")
			return fmt.Sprintf("container %s keeps ending (%s): %s", container.Name, last.Reason, lines[len(lines)-1])
		case "ContainerCreating", "PodInitializing":
		default:
			return waiting.Reason + ": " + waiting.Message
		}
	}
	if pod.Status.Phase != corev1.PodRunning {
		return podStarting
	}
	return ""
}

// Broken reports whether a member's pod cannot run, or its mysqld cannot start.
func Broken(store *api.SQLStore, pod *corev1.Pod) bool {
	if trouble := PodTrouble(pod); trouble != "" {
		return !onItsWay(trouble)
	}
	return !PodReady(pod) && slices.ContainsFunc(store.Status.Members, func(m api.MemberStatus) bool { return m.Name == pod.Name && Stuck(m) })
}
