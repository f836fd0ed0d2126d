package workflows_test

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/shardwright/shardwright/internal/agentapi"
	"github.com/shardwright/shardwright/internal/kube"
	"github.com/shardwright/shardwright/internal/metadb"
	"github.com/shardwright/shardwright/internal/store"
	"github.com/shardwright/shardwright/internal/store/storetest"
	api "github.com/shardwright/shardwright/k8s/api/v1alpha1"
)

// settle does at once what Kubernetes' controllers and the store monitor would do.
func (w *world) settle() {
	var sets appsv1.StatefulSetList
	var deployments appsv1.DeploymentList
	var stores api.SQLStoreList
	for _, list := range []client.ObjectList{&sets, &deployments, &stores} {
		require.NoError(w.t, w.kube.List(ctx, list))
	}
	wanted := map[string]corev1.PodTemplateSpec{}
	for _, set := range sets.Items {
		for i := range int(*set.Spec.Replicas) {
			wanted[fmt.Sprintf("%s-%d", set.Name, i)] = set.Spec.Template
		}
	}
	for _, deployment := range deployments.Items {
		wanted[deployment.Name+"-a"] = deployment.Spec.Template
		deployment.Status.Replicas, deployment.Status.UpdatedReplicas = 1, 1
		require.NoError(w.t, w.kube.Status().Update(ctx, &deployment))
	}
	pods, err := kube.Pods(ctx, w.kube, namespace, nil)
	require.NoError(w.t, err)
	for _, pod := range pods {
		if _, ok := wanted[pod.Name]; !ok {
			require.NoError(w.t, w.kube.Delete(ctx, &pod))
		}
		delete(wanted, pod.Name)
	}
	for name, template := range wanted {
		w.startPod(name, template)
	}
	for _, s := range stores.Items {
		w.monitor(&s)
	}
}

func (w *world) startPod(name string, template corev1.PodTemplateSpec) {
	pod := &corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec, Status: corev1.PodStatus{
		Phase: corev1.PodRunning, PodIP: "127.0.0.1", Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}},
	}}
	pod.Namespace, pod.Name = namespace, name
	broken := pod.Spec.Containers[0].Image == missingImage
	if broken {
		waiting := corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "ErrImagePull"}}
		pod.Status = corev1.PodStatus{Phase: corev1.PodPending, ContainerStatuses: []corev1.ContainerStatus{{Image: missingImage, State: waiting}}}
	}
	require.NoError(w.t, w.kube.Create(ctx, pod))
	if pod.Labels[api.LabelComponent] != api.ComponentMember {
		return
	}
	if get[corev1.PersistentVolumeClaim](w, api.ClaimName(name)) == nil {
		w.fleet.Wipe(name)
		claim := metav1.ObjectMeta{Namespace: namespace, Name: api.ClaimName(name), Labels: pod.Labels}
		require.NoError(w.t, w.kube.Create(ctx, &corev1.PersistentVolumeClaim{ObjectMeta: claim}))
	}
	w.fleet.With(name, func(m *storetest.Member) { m.Down = broken })
}

func (w *world) handle(s *api.SQLStore) store.Store {
	return store.Store{Ledger: kube.Ledger{Client: w.kube, Store: kube.RefOf(s)}, Agents: w.fleet}
}

// monitor founds or adopts a store, clones members that do not vote yet, and reports. Failovers and rebuilds are left to the tests.
func (w *world) monitor(s *api.SQLStore) {
	handle := w.handle(s)
	var view store.View
	for again := true; again; {
		var err error
		view.Record, view.Members, err = handle.Observe(ctx)
		require.NoError(w.t, err)
		view.ClaimedFor = 1 << 40
		switch remedy := store.Diagnose(view).Remedy; remedy {
		case store.Found:
			_, err = handle.Found(ctx, view.Epoch)
		case store.Adopt:
			err = handle.Adopt(ctx)
		case store.Reaffirm:
			_, err = handle.Reaffirm(ctx, view.Epoch, func(*agentapi.Term) {})
		default:
			again = false
		}
		require.NoError(w.t, err)
	}
	_, err := kube.UpdateStatus(ctx, w.kube, kube.RefOf(s), func(s *api.SQLStore) error {
		s.Status.Members = nil
		for i, m := range view.Members {
			if view.Term.Epoch > 0 {
				_ = w.fleet.Assign(ctx, m.Peer, agentapi.Assignment{Term: view.Term})
			}
			if i >= int(view.Term.Voters) && view.Term.Epoch > 0 {
				_, _, _ = handle.StartRebuild(ctx, m.Name, 0)
			}
			member := api.MemberStatus{Name: m.Name, State: api.MemberFollowing}
			if m.State == nil {
				member.State, member.Message = api.MemberDown, kube.PodTrouble(get[corev1.Pod](w, m.Name))
			}
			s.Status.Members = append(s.Status.Members, member)
		}
		d := store.Diagnose(view)
		kube.SetCondition(&s.Status.Conditions, 0, api.ConditionAvailable, d.Condition == store.Serving, string(d.Condition), d.Cause)
		return nil
	})
	require.NoError(w.t, err)
}

// vanish deletes a store and, if asked, its volumes.
func (w *world) vanish(name string, volumes bool) {
	require.NoError(w.t, w.kube.Delete(ctx, get[api.SQLStore](w, name)))
	require.NoError(w.t, w.kube.Delete(ctx, get[appsv1.StatefulSet](w, name)))
	if volumes {
		require.NoError(w.t, w.kube.DeleteAllOf(ctx, &corev1.PersistentVolumeClaim{}, client.InNamespace(namespace), kube.OfStore(name)))
	}
}

// metadata is a metadata database in memory.
type metadata struct {
	*world
	down      error
	epoch     int64
	nodes     []metadb.Node
	databases map[int][]string
	settings  metadb.Settings
	admin     metadb.Account
}

func (*metadata) Migrate(context.Context) error          { return nil }
func (*metadata) Close() error                           { return nil }
func (*metadata) Version(context.Context) (int64, error) { return 1, nil }

func (m *metadata) Claim(_ context.Context, epoch int64) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if epoch < m.epoch {
		return metadb.ErrStaleEpoch
	}
	m.epoch = epoch
	return nil
}

func (m *metadata) Nodes(context.Context) ([]metadb.Node, error) { return m.nodes, nil }

func (m *metadata) RegisterNode(_ context.Context, _ int64, node metadb.Node) error {
	if !slices.Contains(m.nodes, node) {
		m.nodes = append(m.nodes, node)
	}
	return nil
}

func (m *metadata) UnregisterNode(_ context.Context, _ int64, index int) error {
	if held := m.databases[index]; len(held) > 0 {
		return &metadb.NodeInUseError{Databases: held}
	}
	m.nodes = slices.DeleteFunc(m.nodes, func(node metadb.Node) bool { return node.Index == index })
	return nil
}

func (m *metadata) SetSettings(_ context.Context, _ int64, settings metadb.Settings) error {
	m.settings = settings
	return nil
}

func (m *metadata) SyncAccounts(_ context.Context, _ int64, admin metadb.Account, _ []metadb.Account) error {
	m.admin = admin
	return nil
}

func (*metadata) Gateways(context.Context) ([]metadb.Gateway, error) {
	return []metadb.Gateway{{Name: "shop-gateway-a", Version: 1}}, nil
}

func (m *metadata) registered() string {
	var stores []string
	for _, node := range m.nodes {
		stores = append(stores, node.Store)
	}
	return strings.Join(stores, " ")
}
