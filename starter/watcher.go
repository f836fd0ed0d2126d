package starter

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/handler"

	"github.com/shardwright/shardwright/internal/kube"
	"github.com/shardwright/shardwright/internal/plan"
	api "github.com/shardwright/shardwright/k8s/api/v1alpha1"
	"github.com/shardwright/shardwright/k8s/objects"
)

const (
	concurrentClusters = 16
	// recheckEvery notices what sends no event: a terminated workflow, a lost history, time passing.
	recheckEvery = 2 * time.Second
)

// watcher is level-triggered: each pass looks at everything, and starts whatever the planner returns.
type watcher struct {
	Options
	cache, live client.Client
	// overdue holds, by cluster name, since when a repair has waited behind an operation.
	overdue sync.Map
}

func addWatcher(ctx context.Context, manager ctrl.Manager, opts Options) error {
	w := &watcher{Options: opts, cache: manager.GetClient(), live: opts.Activities.Kube}
	var err error
	Indexes(func(kind client.Object, field string, values client.IndexerFunc) {
		err = errors.Join(err, manager.GetFieldIndexer().IndexField(ctx, kind, field, values))
	})
	builder := ctrl.NewControllerManagedBy(manager).Named("watcher").For(&api.SQLCluster{}).
		WithOptions(controller.Options{MaxConcurrentReconciles: concurrentClusters}).
		Watches(secretMetadata(), handler.EnqueueRequestsFromMapFunc(w.usersOf))
	for kind := range childKinds() {
		builder = builder.Watches(kind, byLabel(api.LabelCluster))
	}
	return errors.Join(err, builder.Complete(w))
}

// byLabel wakes the object that a label names.
func byLabel(label string) handler.EventHandler {
	return handler.EnqueueRequestsFromMapFunc(func(_ context.Context, child client.Object) []ctrl.Request {
		if name := child.GetLabels()[label]; name != "" {
			return []ctrl.Request{{NamespacedName: client.ObjectKey{Namespace: child.GetNamespace(), Name: name}}}
		}
		return nil
	})
}

func (w *watcher) usersOf(ctx context.Context, secret client.Object) (requests []ctrl.Request) {
	var clusters api.SQLClusterList
	// Reading the cache fails only while it shuts down.
	_ = w.cache.List(ctx, &clusters, client.InNamespace(secret.GetNamespace()), client.MatchingFields{bySecret: secret.GetName()})
	for i := range clusters.Items {
		requests = append(requests, ctrl.Request{NamespacedName: client.ObjectKeyFromObject(&clusters.Items[i])})
	}
	return requests
}

func (w *watcher) Reconcile(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
	cluster, err := kube.Find[api.SQLCluster](ctx, w.cache, request.Namespace, request.Name)
	if cluster == nil || cluster.DeletionTimestamp != nil && !controllerutil.ContainsFinalizer(cluster, api.Finalizer) {
		w.overdue.Delete(request.NamespacedName)
		return ctrl.Result{}, err
	}
	after, err := w.pass(ctx, cluster)
	// The write that caused a conflict also causes the next pass.
	if apierrors.IsConflict(err) || apierrors.IsNotFound(err) {
		return ctrl.Result{RequeueAfter: recheckEvery}, nil
	}
	if err != nil {
		return ctrl.Result{}, err
	}
	return ctrl.Result{RequeueAfter: after}, nil
}

// pass brings the status up to date, starts or cancels an operation, and returns when to look again.
func (w *watcher) pass(ctx context.Context, cluster *api.SQLCluster) (time.Duration, error) {
	err := kube.Patch(ctx, w.live, cluster, func() { controllerutil.AddFinalizer(cluster, api.Finalizer) }, client.MergeFromWithOptimisticLock{})
	if err != nil {
		return 0, err
	}
	o, err := Observe(ctx, w.cache, cluster)
	if err != nil {
		return 0, err
	}
	stored := cluster.Status.DeepCopy()
	var s plan.Situation
	if s.Invalid, err = w.validate(ctx, o); err != nil {
		return 0, err
	}
	if s.Invalid == nil || cluster.DeletionTimestamp != nil {
		if stored.Accepted == nil || stored.Accepted.Generation != cluster.Generation {
			cluster.Status.Accepted = plan.Accept(cluster, w.NodeImage)
		}
	}
	s.Next, s.Hold = plan.Next(o), plan.HoldOf(o)

	after := time.Until(o.RenewAt())
	// A workflow claims the generation that the status has accepted, so a new one is stored first.
	if cluster.Status.Accepted != nil && equality.Semantic.DeepEqual(stored.Accepted, cluster.Status.Accepted) && (s.Next.Type != "" || stored.Operation != nil) {
		after, s.Unstarted = w.steer(ctx, cluster, s)
	}
	plan.Describe(o, s)
	if !meta.IsStatusConditionTrue(cluster.Status.Conditions, api.ConditionReady) {
		after = min(cmp.Or(max(after, 0), recheckEvery), recheckEvery)
	}
	if !equality.Semantic.DeepEqual(*stored, cluster.Status) {
		if err := w.live.Status().Update(ctx, cluster); err != nil {
			return 0, err
		}
		w.announce(ctx, cluster, stored)
	}
	return max(after, 0), w.labelGateways(ctx, o)
}

// validate returns why the spec cannot be accepted, apart from any failure to find that out.
func (w *watcher) validate(ctx context.Context, o plan.Observed) (invalid, err error) {
	cluster := o.Cluster
	invalid = plan.Validate(o)
	// Secrets are read only when something that they matter to has changed.
	accepted := cluster.Status.Accepted
	if invalid != nil || accepted != nil && accepted.Generation == cluster.Generation && o.SettingsPublished() &&
		meta.IsStatusConditionTrue(cluster.Status.Conditions, api.ConditionSpecValid) {
		return invalid, nil
	}
	keys := objects.PasswordSecrets(cluster.Name, cluster.Spec)
	if len(o.Claims) == 0 {
		keys = keys[1:] // the admin's is made or completed by CreateCluster
	}
	for _, key := range keys {
		_, _, err := kube.Password(ctx, w.live, cluster, key)
		if _, unusable := errors.AsType[*kube.SecretError](err); !unusable && err != nil {
			return nil, err
		}
		invalid = errors.Join(invalid, err)
	}
	return invalid, nil
}

// announce records an event for each warning that is new in the status.
func (w *watcher) announce(ctx context.Context, cluster *api.SQLCluster, before *api.SQLClusterStatus) {
	for _, now := range cluster.Status.Conditions {
		warning := now.Type == api.ConditionSpecValid && now.Status == metav1.ConditionFalse ||
			now.Type == api.ConditionReady && slices.Contains([]string{plan.ReasonStoreLost, plan.ReasonDeletionHeld}, now.Reason)
		if was := meta.FindStatusCondition(before.Conditions, now.Type); warning && (was == nil || was.Message != now.Message) {
			kube.Event(ctx, w.live, cluster, corev1.EventTypeWarning, now.Reason, now.Message)
		}
	}
}

// labelGateways labels live pods, since a label in their template would restart them.
func (w *watcher) labelGateways(ctx context.Context, o plan.Observed) error {
	if o.Cluster.Status.Accepted == nil {
		return nil
	}
	want := strconv.FormatBool(o.Cluster.Status.Accepted.Spec.Gateway.AuditLog)
	for i := range o.Pods {
		if o.Pods[i].Labels[api.LabelComponent] == api.ComponentGateway {
			if err := setLabel(ctx, w.live, &o.Pods[i], api.LabelAuditLog, want); err != nil {
				return err
			}
		}
	}
	return nil
}

func setLabel(ctx context.Context, c client.Client, cached *corev1.Pod, label, value string) error {
	if cached.Labels[label] == value {
		return nil
	}
	pod := cached.DeepCopy()
	if err := kube.Patch(ctx, c, pod, func() { pod.Labels[label] = value }); client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("label pod %s: %w", pod.Name, err)
	}
	return nil
}
