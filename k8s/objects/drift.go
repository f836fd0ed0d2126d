package objects

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	api "github.com/shardwright/shardwright/k8s/api/v1alpha1"
)

// A child carries two hashes: of what it should be, and of what the API server
// made of that. The second shows any later edit, whatever defaults and webhooks added.
const (
	annotationHash       = "shardwright.dev/hash"
	annotationStored     = "shardwright.dev/stored-hash"
	annotationGeneration = "shardwright.dev/generation"
	// annotationKeys lists the user's annotations, so that one which leaves the spec is removed.
	annotationKeys = "shardwright.dev/annotations"
)

// Current reports whether live is what want asks for, and has not been edited since.
func Current(want, live client.Object) bool {
	return live.GetAnnotations()[annotationHash] == wantedHash(want) && !Edited(live) &&
		holdsAll(live.GetLabels(), want.GetLabels()) && holdsAll(live.GetAnnotations(), want.GetAnnotations()) &&
		controllerUID(live) == controllerUID(want)
}

// Edited reports whether someone else has changed a child since it was sealed.
func Edited(live client.Object) bool {
	return live.GetAnnotations()[annotationStored] != contentHash(live)
}

// Seal records a child as the API server stored it.
func Seal(live client.Object) {
	live.SetAnnotations(merged(live.GetAnnotations(), map[string]string{annotationStored: contentHash(live)}))
}

// Overwrite gives live the content of want, and keeps the labels and annotations of others.
func Overwrite(live, want client.Object, generation int64) {
	annotations := maps.Clone(live.GetAnnotations())
	for key := range strings.SplitSeq(annotations[annotationKeys], ",") {
		delete(annotations, key)
	}
	live.SetAnnotations(merged(annotations, want.GetAnnotations(), map[string]string{
		annotationHash:       wantedHash(want),
		annotationGeneration: strconv.FormatInt(generation, 10),
		annotationKeys:       strings.Join(slices.Sorted(maps.Keys(want.GetAnnotations())), ","),
	}))
	live.SetLabels(merged(live.GetLabels(), want.GetLabels()))
	live.SetOwnerReferences(want.GetOwnerReferences())

	switch want := want.DeepCopyObject().(type) {
	case *api.SQLStore:
		live.(*api.SQLStore).Spec = want.Spec
	case *appsv1.StatefulSet:
		live.(*appsv1.StatefulSet).Spec = want.Spec
	case *appsv1.Deployment:
		live.(*appsv1.Deployment).Spec = want.Spec
	case *policyv1.PodDisruptionBudget:
		live.(*policyv1.PodDisruptionBudget).Spec = want.Spec
	case *corev1.ConfigMap:
		live.(*corev1.ConfigMap).Data = want.Data
	case *corev1.Service:
		// The API server keeps the addresses and ports that it allocated. A webhook's class cannot be changed.
		service := live.(*corev1.Service)
		if want.Spec.Type == corev1.ServiceTypeLoadBalancer {
			want.Spec.LoadBalancerClass = service.Spec.LoadBalancerClass
		}
		service.Spec = want.Spec
	}
}

func wantedHash(want client.Object) string {
	return Hash([]string{contentHash(want), Hash(want.GetAnnotations())})
}

func contentHash(object client.Object) string {
	switch object := object.(type) {
	case *api.SQLStore:
		return Hash(object.Spec)
	case *appsv1.StatefulSet:
		return Hash(object.Spec)
	case *appsv1.Deployment:
		// `kubectl rollout restart` works through an annotation, and undoing that would restart again.
		spec := object.Spec.DeepCopy()
		spec.Template.Annotations = nil
		return Hash(spec)
	case *policyv1.PodDisruptionBudget:
		return Hash(object.Spec)
	case *corev1.ConfigMap:
		return Hash(object.Data)
	case *corev1.Service:
		return Hash(object.Spec)
	}
	panic(fmt.Sprintf("%T is not a kind of child", object))
}

func controllerUID(object client.Object) string {
	if owner := metav1.GetControllerOf(object); owner != nil {
		return string(owner.UID)
	}
	return ""
}

func holdsAll(have, want map[string]string) bool {
	for key, value := range want {
		if got, ok := have[key]; !ok || got != value {
			return false
		}
	}
	return true
}

func merged(layers ...map[string]string) map[string]string {
	all := map[string]string{}
	for _, layer := range layers {
		maps.Copy(all, layer)
	}
	return all
}
