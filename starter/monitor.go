package starter

import (
	"context"
	"sync"

	corev1 "k8s.io/api/core/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/shardwright/shardwright/internal/kube"
	api "github.com/shardwright/shardwright/k8s/api/v1alpha1"
)

// monitor keeps one guard running for each store. It only passes events on, so no store can delay another.
type monitor struct {
	Options
	cache client.Client
	// lifetime outlasts the calls of Reconcile, which start the guards.
	lifetime context.Context

	mu     sync.Mutex
	guards map[client.ObjectKey]*guard
}

func addMonitor(ctx context.Context, manager ctrl.Manager, opts Options) error {
	return ctrl.NewControllerManagedBy(manager).Named("monitor").For(&api.SQLStore{}).
		Watches(&corev1.Pod{}, byLabel(api.LabelStore)).
		Watches(&corev1.PersistentVolumeClaim{}, byLabel(api.LabelStore)).
		Complete(&monitor{Options: opts, cache: manager.GetClient(), lifetime: ctx, guards: map[client.ObjectKey]*guard{}})
}

func (m *monitor) Reconcile(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
	store, err := kube.Find[api.SQLStore](ctx, m.cache, request.Namespace, request.Name)
	if err != nil {
		return ctrl.Result{}, err
	}
	wanted := store != nil && store.DeletionTimestamp == nil && !store.Spec.Retired
	m.mu.Lock()
	defer m.mu.Unlock()
	g := m.guards[request.NamespacedName]
	if g != nil && (!wanted || g.ref.UID != store.UID) {
		g.stop()
		delete(m.guards, request.NamespacedName)
		g = nil
	}
	switch {
	case g != nil:
		g.wake.poke()
	case wanted:
		m.guards[request.NamespacedName] = startGuard(m.lifetime, m, store)
	}
	return ctrl.Result{}, nil
}

// signal wakes a loop, however often it is poked meanwhile.
type signal chan struct{}

func newSignal() signal { return make(signal, 1) }

func (s signal) poke() {
	select {
	case s <- struct{}{}:
	default:
	}
}
