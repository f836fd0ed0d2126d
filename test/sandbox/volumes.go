//go:build linux

package main

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
)

const (
	volumesDir      = dataDir + "/volumes"
	provisionerName = "sandbox.shardwright.dev/local"

	// Kubernetes puts the first on claims that wait for a provisioner, and leaves volumes with the second to theirs.
	wantedFrom    = "volume.kubernetes.io/storage-provisioner"
	provisionedBy = "pv.kubernetes.io/provisioned-by"
)

// provisioner backs claims with folders. They are `local` volumes, because hostPath ignores fsGroup.
// Sizes are recorded but not enforced.
type provisioner struct {
	client kubernetes.Interface
}

// provideVolumes creates the storage classes and serves their claims in the background.
func provideVolumes(ctx context.Context, client kubernetes.Interface) error {
	for _, class := range []storagev1.StorageClass{
		{
			ObjectMeta:           metav1.ObjectMeta{Name: "standard", Annotations: map[string]string{"storageclass.kubernetes.io/is-default-class": "true"}},
			AllowVolumeExpansion: new(true),
		},
		{ObjectMeta: metav1.ObjectMeta{Name: "fixed-size"}},
	} {
		class.Provisioner = provisionerName
		if _, err := client.StorageV1().StorageClasses().Create(ctx, &class, metav1.CreateOptions{}); err != nil {
			return fmt.Errorf("create storage class %s: %w", class.Name, err)
		}
	}
	p := provisioner{client}
	go follow(ctx, client, "persistentvolumeclaims", &corev1.PersistentVolumeClaim{}, p.syncClaim)
	go follow(ctx, client, "persistentvolumes", &corev1.PersistentVolume{}, p.syncVolume)
	return nil
}

// follow calls sync on every change, and again every few seconds, which retries failures.
func follow[T runtime.Object](ctx context.Context, client kubernetes.Interface, resource string, kind T, sync func(context.Context, T) error) {
	handle := func(object any) {
		if err := sync(ctx, object.(T)); err != nil && !apierrors.IsConflict(err) && !apierrors.IsNotFound(err) {
			slog.Error("could not sync a volume", "resource", resource, "error", err)
		}
	}
	_, informer := cache.NewInformerWithOptions(cache.InformerOptions{
		ListerWatcher: cache.NewListWatchFromClient(client.CoreV1().RESTClient(), resource, metav1.NamespaceAll, fields.Everything()),
		ObjectType:    kind,
		ResyncPeriod:  5 * time.Second,
		Handler:       cache.ResourceEventHandlerFuncs{AddFunc: handle, UpdateFunc: func(_, object any) { handle(object) }},
	})
	informer.RunWithContext(ctx)
}

func (p provisioner) syncClaim(ctx context.Context, claim *corev1.PersistentVolumeClaim) error {
	switch {
	case claim.Annotations[wantedFrom] != provisionerName || claim.DeletionTimestamp != nil:
		return nil
	case claim.Spec.VolumeName == "":
		return p.create(ctx, claim)
	case claim.Status.Phase == corev1.ClaimBound && claim.Spec.Resources.Requests.Storage().Cmp(*claim.Status.Capacity.Storage()) > 0:
		return p.grow(ctx, claim)
	}
	return nil
}

func (p provisioner) create(ctx context.Context, claim *corev1.PersistentVolumeClaim) error {
	name := "pvc-" + string(claim.UID)
	path := volumesDir + "/" + name
	if err := os.MkdirAll(path, 0o755); err != nil {
		return err
	}
	onThisNode := corev1.NodeSelectorTerm{MatchExpressions: []corev1.NodeSelectorRequirement{
		{Key: corev1.LabelHostname, Operator: corev1.NodeSelectorOpIn, Values: []string{nodeName}},
	}}
	_, err := p.client.CoreV1().PersistentVolumes().Create(ctx, &corev1.PersistentVolume{
		ObjectMeta: metav1.ObjectMeta{Name: name, Annotations: map[string]string{provisionedBy: provisionerName}},
		Spec: corev1.PersistentVolumeSpec{
			Capacity:                      claim.Spec.Resources.Requests,
			AccessModes:                   claim.Spec.AccessModes,
			StorageClassName:              *claim.Spec.StorageClassName,
			PersistentVolumeReclaimPolicy: corev1.PersistentVolumeReclaimDelete,
			ClaimRef:                      &corev1.ObjectReference{Kind: "PersistentVolumeClaim", Namespace: claim.Namespace, Name: claim.Name, UID: claim.UID},
			PersistentVolumeSource:        corev1.PersistentVolumeSource{Local: &corev1.LocalVolumeSource{Path: path}},
			NodeAffinity:                  &corev1.VolumeNodeAffinity{Required: &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{onThisNode}}},
		},
	}, metav1.CreateOptions{})
	if apierrors.IsAlreadyExists(err) {
		return nil
	}
	return err
}

// grow records a larger size. The API server has already refused it for a class that cannot grow.
func (p provisioner) grow(ctx context.Context, claim *corev1.PersistentVolumeClaim) error {
	volumes := p.client.CoreV1().PersistentVolumes()
	volume, err := volumes.Get(ctx, claim.Spec.VolumeName, metav1.GetOptions{})
	if err != nil {
		return err
	}
	volume.Spec.Capacity = claim.Spec.Resources.Requests
	if _, err := volumes.Update(ctx, volume, metav1.UpdateOptions{}); err != nil {
		return err
	}
	claim = claim.DeepCopy()
	claim.Status.Capacity = volume.Spec.Capacity
	_, err = p.client.CoreV1().PersistentVolumeClaims(claim.Namespace).UpdateStatus(ctx, claim, metav1.UpdateOptions{})
	return err
}

// syncVolume deletes a volume whose claim is gone.
func (p provisioner) syncVolume(ctx context.Context, volume *corev1.PersistentVolume) error {
	if volume.Annotations[provisionedBy] != provisionerName || volume.Status.Phase != corev1.VolumeReleased ||
		volume.Spec.PersistentVolumeReclaimPolicy != corev1.PersistentVolumeReclaimDelete || volume.DeletionTimestamp != nil {
		return nil
	}
	if err := os.RemoveAll(volumesDir + "/" + volume.Name); err != nil {
		return err
	}
	return p.client.CoreV1().PersistentVolumes().Delete(ctx, volume.Name, metav1.DeleteOptions{})
}
