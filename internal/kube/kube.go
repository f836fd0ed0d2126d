// Package kube is the control plane's access to Kubernetes: writing children,
// keeping a store's record, and reaching the servers of a cluster.
package kube

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"reflect"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	api "github.com/shardwright/shardwright/k8s/api/v1alpha1"
)

// Scheme knows the built-in kinds and ours.
func Scheme() *runtime.Scheme {
	scheme := runtime.NewScheme()
	utilruntime.Must(clientgoscheme.AddToScheme(scheme))
	utilruntime.Must(api.AddToScheme(scheme))
	return scheme
}

// Ref names one incarnation of a resource.
type Ref struct {
	Namespace, Name string
	UID             types.UID
}

// RefOf names an object.
func RefOf(object client.Object) Ref {
	return Ref{Namespace: object.GetNamespace(), Name: object.GetName(), UID: object.GetUID()}
}

// Key is the name without the UID.
func (r Ref) Key() client.ObjectKey { return client.ObjectKey{Namespace: r.Namespace, Name: r.Name} }

// ErrGone means that a resource was deleted, or made again under the same name.
var ErrGone = errors.New("the resource has been deleted")

// Get reads the incarnation that ref names.
func Get(ctx context.Context, c client.Reader, ref Ref, into client.Object) error {
	err := c.Get(ctx, ref.Key(), into)
	if apierrors.IsNotFound(err) || err == nil && into.GetUID() != ref.UID {
		return fmt.Errorf("%s: %w", ref.Name, ErrGone)
	}
	return err
}

// Find reads an object by name, and returns nil if there is none.
func Find[T any, P Object[T]](ctx context.Context, c client.Reader, namespace, name string) (P, error) {
	found := P(new(T))
	if err := c.Get(ctx, client.ObjectKey{Namespace: namespace, Name: name}, found); err != nil {
		return nil, client.IgnoreNotFound(err)
	}
	return found, nil
}

// Object is a pointer to T that is a Kubernetes object.
type Object[T any] interface {
	*T
	client.Object
}

// Kind is the name of an object's Go type, which is its kind.
func Kind(object client.Object) string { return reflect.TypeOf(object).Elem().Name() }

// conflicts is how often an update is tried again after another writer's.
var conflicts = wait.Backoff{Steps: 10, Duration: 2 * time.Millisecond, Factor: 1.7, Jitter: 0.5}

// UpdateStatus applies change to the latest version of an object, and writes its status if that changed it.
func UpdateStatus[T any, P Object[T]](ctx context.Context, c client.Client, ref Ref, change func(P) error) (P, error) {
	var latest P
	err := retry.RetryOnConflict(conflicts, func() error {
		latest = new(T)
		if err := Get(ctx, c, ref, latest); err != nil {
			return err
		}
		before := latest.DeepCopyObject()
		if err := change(latest); err != nil || equality.Semantic.DeepEqual(before, latest) {
			return err
		}
		return c.Status().Update(ctx, latest)
	})
	return latest, err
}

// SetCondition sets one condition, on one line and of bounded length.
func SetCondition(conditions *[]metav1.Condition, generation int64, kind string, good bool, reason, message string) {
	status := metav1.ConditionFalse
	if good {
		status = metav1.ConditionTrue
	}
	meta.SetStatusCondition(conditions, metav1.Condition{
		Type: kind, Status: status, Reason: reason, ObservedGeneration: generation,
		Message: fmt.Sprintf("%.2000s", strings.ReplaceAll(message, "\n", "; ")),
	})
}

// Patch sends what change does to an object's metadata, and nothing else of it.
func Patch(ctx context.Context, c client.Client, object client.Object, change func(), opts ...client.MergeFromOption) error {
	before := object.DeepCopyObject().(client.Object)
	change()
	if equality.Semantic.DeepEqual(before, object) {
		return nil
	}
	return c.Patch(ctx, object, client.MergeFromWithOptions(before, opts...))
}

// CancelGeneration keeps operations from carrying out a generation, until it is resumed or the spec is edited.
func CancelGeneration(ctx context.Context, c client.Client, cluster *api.SQLCluster, generation int64) error {
	return Patch(ctx, c, cluster, func() {
		metav1.SetMetaDataAnnotation(&cluster.ObjectMeta, api.AnnotationCancelled, strconv.FormatInt(generation, 10))
	})
}

// Delete removes exactly the given incarnation of an object, if it is still there.
func Delete(ctx context.Context, c client.Client, object client.Object, opts ...client.DeleteOption) error {
	err := c.Delete(ctx, object, append(opts, client.Preconditions{UID: new(object.GetUID())})...)
	if err == nil || apierrors.IsNotFound(err) || apierrors.IsConflict(err) {
		return nil
	}
	return fmt.Errorf("delete %s %s: %w", Kind(object), object.GetName(), err)
}

// Event records that something happened to one of our resources. Nothing depends on it, so a failure is only logged.
func Event(ctx context.Context, c client.Client, about client.Object, kind, reason, message string) {
	slog.Info(message, "namespace", about.GetNamespace(), "name", about.GetName(), "reason", reason)
	now := metav1.Now()
	err := c.Create(ctx, &corev1.Event{
		ObjectMeta: metav1.ObjectMeta{Namespace: about.GetNamespace(), GenerateName: about.GetName() + "."},
		InvolvedObject: corev1.ObjectReference{
			APIVersion: api.GroupVersion.String(), Kind: Kind(about), Namespace: about.GetNamespace(), Name: about.GetName(), UID: about.GetUID(),
		},
		Type: kind, Reason: reason, Message: message, Count: 1, FirstTimestamp: now, LastTimestamp: now,
		Source: corev1.EventSource{Component: "shardwright"},
	})
	if err != nil {
		slog.Warn("could not record an event", "error", err)
	}
}
