package plan_test

import (
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"pgregory.net/rapid"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/shardwright/shardwright/internal/kube"
	"github.com/shardwright/shardwright/internal/pki"
	"github.com/shardwright/shardwright/internal/plan"
	api "github.com/shardwright/shardwright/k8s/api/v1alpha1"
	"github.com/shardwright/shardwright/k8s/objects"
)

func stored(want client.Object) client.Object {
	live := kube.Blank(want)
	objects.Overwrite(live, want, 1)
	objects.Seal(live)
	return live
}

// settled is a cluster whose spec is in effect.
func settled(nodes, members int32, shared bool) plan.Observed {
	cluster := &api.SQLCluster{
		ObjectMeta: metav1.ObjectMeta{Namespace: "test", Name: "shop", UID: "uid", Generation: 1},
		Spec:       api.SQLClusterSpec{Image: "mysql:8.4", Storage: api.StorageSpec{Nodes: nodes, Members: members}, MetadataStore: api.MetadataStoreSpec{Shared: shared}},
		Status:     api.SQLClusterStatus{Created: true, Nodes: nodes},
	}
	cluster.Status.Accepted = plan.Accept(cluster, "node:1")
	cluster.Status.Published = plan.Published(cluster, []string{""})
	o := plan.Observed{Cluster: cluster, Now: time.Now(), Secrets: []metav1.ObjectMeta{
		{Name: "shop-admin"}, {Name: "shop-ca"}, objects.TLSSecret(cluster, pki.Files{}, time.Now().Add(time.Hour)).ObjectMeta,
	}}
	children := objects.Endpoint(cluster)
	for _, name := range cluster.Stores(nodes) {
		s := stored(objects.Store(cluster, name, objects.StoreSpec(cluster, name))).(*api.SQLStore)
		s.Status.Term = &api.Term{Epoch: 1, Voters: s.Spec.Members, Acks: s.Spec.Members / 2}
		s.Status.Members = []api.MemberStatus{{Name: s.Member(0), State: api.MemberServing, Version: "8.4.2"}}
		kube.SetCondition(&s.Status.Conditions, 0, api.ConditionAvailable, true, "Serving", "")
		o.Stores, children = append(o.Stores, *s), append(children, objects.StoreChildren(s)...)
		o.Claims = append(o.Claims, corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Name: api.ClaimName(s.Member(0)), Labels: s.Labels}})
	}
	for _, child := range children {
		o.Children = append(o.Children, stored(child))
	}
	o.Pods = []corev1.Pod{{
		ObjectMeta: metav1.ObjectMeta{Labels: objects.GatewayLabels("shop")},
		Status:     corev1.PodStatus{Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}},
	}}
	return o
}

var (
	nodeCounts   = rapid.Int32Range(1, 12)
	memberCounts = rapid.SampledFrom([]int32{1, 3, 5})
)

func anySettled(t *rapid.T) plan.Observed {
	return settled(nodeCounts.Draw(t, "nodes"), memberCounts.Draw(t, "members"), rapid.Bool().Draw(t, "shared"))
}

func edit(o plan.Observed, change func(*api.SQLClusterSpec)) {
	change(&o.Cluster.Spec)
	o.Cluster.Generation++
	o.Cluster.Status.Accepted = plan.Accept(o.Cluster, "node:2")
}

func ready(o plan.Observed) *metav1.Condition {
	plan.Describe(o, plan.Situation{Next: plan.Next(o), Hold: plan.HoldOf(o), Invalid: plan.Validate(o)})
	return meta.FindStatusCondition(o.Cluster.Status.Conditions, api.ConditionReady)
}

func TestAClusterIsReadyExactlyWhenNothingDiffersFromItsSpec(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		o := anySettled(t)
		before := o.Cluster.Spec.Storage
		edit(o, func(spec *api.SQLClusterSpec) {
			spec.Storage.Nodes = rapid.SampledFrom([]int32{before.Nodes, nodeCounts.Draw(t, "nodes")}).Draw(t, "new nodes")
			spec.Storage.Members = memberCounts.Draw(t, "new members")
		})
		same := o.Cluster.Spec.Storage.Nodes == before.Nodes && o.Cluster.Spec.Storage.Members == before.Members

		require.Equal(t, same, plan.Next(o).Type == "", "%+v", plan.Next(o))
		require.Equal(t, same, ready(o).Status == metav1.ConditionTrue)
	})
}

func TestNoPlanRemovesAWantedStoreOrCreatesALostOne(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		o := anySettled(t)
		lost := rapid.SampledFrom(o.Cluster.Stores(o.Cluster.Status.Nodes)).Draw(t, "lost")
		o.Stores = slices.DeleteFunc(o.Stores, func(s api.SQLStore) bool { return s.Name == lost })
		o.Claims = slices.DeleteFunc(o.Claims, func(c corev1.PersistentVolumeClaim) bool { return c.Labels[api.LabelStore] == lost })
		edit(o, func(spec *api.SQLClusterSpec) { spec.Storage.Nodes = nodeCounts.Draw(t, "new nodes") })
		if rapid.Bool().Draw(t, "reconfigured") {
			o.Cluster.Status.Published = plan.Published(o.Cluster, []string{""})
			o.Children = append(o.Children, stored(objects.Endpoint(o.Cluster)[0]))
		}

		op := plan.Next(o)

		if op.Type != api.ScaleIn {
			require.NotContains(t, op.Stores, lost)
		}
		for i, name := range op.Stores {
			if op.Type == api.ScaleIn {
				require.NotContains(t, o.Cluster.Stores(o.Cluster.Spec.Storage.Nodes), name)
				require.Equal(t, "shop-dn-"+strconv.Itoa(int(o.Cluster.Status.Nodes)-1-i), name)
			}
		}
		require.Equal(t, plan.ReasonStoreLost, ready(o).Reason)
		require.Equal(t, api.Failed, o.Cluster.Status.Phase)
	})
}

func TestAnyDeletedChildIsRepaired(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		o := anySettled(t)
		i := rapid.IntRange(0, len(o.Children)-1).Draw(t, "child")
		name := o.Children[i].GetName()
		o.Children = slices.Delete(o.Children, i, i+1)

		require.Equal(t, api.Reconfigure, plan.Next(o).Type)
		require.Contains(t, plan.Next(o).Cause, name)
	})
}

func TestABadSpecNamesItsFieldAndTheClusterCarriesOn(t *testing.T) {
	memory := func(amount string) corev1.ResourceList {
		return corev1.ResourceList{corev1.ResourceMemory: resource.MustParse(amount)}
	}
	for want, change := range map[string]func(*api.SQLClusterSpec){
		"spec.storage.resources.requests.memory: 2Gi is above the limit": func(s *api.SQLClusterSpec) {
			s.Storage.Resources = api.Resources{Requests: memory("2Gi"), Limits: memory("1Gi")}
		},
		"spec.storage.resources.limits.memory: 512m is below": func(s *api.SQLClusterSpec) { s.Storage.Resources.Limits = memory("512m") },
		"spec.gateway.resources.limits.mem: must be one of": func(s *api.SQLClusterSpec) {
			s.Gateway.Resources.Limits = corev1.ResourceList{"mem": resource.MustParse("1Gi")}
		},
		"spec.gateway.service.annotations":                      func(s *api.SQLClusterSpec) { s.Gateway.Service.Annotations = map[string]string{"a b": ""} },
		"spec.accounts":                                         func(s *api.SQLClusterSpec) { s.Accounts = []api.Account{{Name: "shardwright"}} },
		"spec.image: mysql:8.0.33 is of another release series": func(s *api.SQLClusterSpec) { s.Image = "mysql:8.0.33" },
	} {
		t.Run(want, func(t *testing.T) {
			o := settled(2, 3, false)
			change(&o.Cluster.Spec)
			o.Cluster.Generation++

			require.Contains(t, ready(o).Message, want)
			require.Equal(t, api.Running, o.Cluster.Status.Phase)
			require.Empty(t, plan.Next(o).Type)
		})
	}
}

func TestAStoreWithoutAMajorityFailsTheClusterOnlyIfThatLasts(t *testing.T) {
	o := settled(1, 3, true)
	kube.SetCondition(&o.Stores[0].Status.Conditions, 0, api.ConditionAvailable, false, api.ReasonMajorityLost, "two are down")
	require.Equal(t, "shop-dn-0: two are down", ready(o).Message)
	require.Equal(t, api.Running, o.Cluster.Status.Phase)

	o.Now = o.Now.Add(time.Minute)
	ready(o)
	require.Equal(t, api.Failed, o.Cluster.Status.Phase)

	kube.SetCondition(&o.Stores[0].Status.Conditions, 0, api.ConditionAvailable, true, "Serving", "")
	require.Equal(t, metav1.ConditionTrue, ready(o).Status)
	require.Equal(t, api.Running, o.Cluster.Status.Phase)
}

func TestFailuresBackOffUntilTheSpecChanges(t *testing.T) {
	o := settled(1, 3, true)
	o.Cluster.Status.LastOperation = &api.EndedOperation{Generation: 1, Outcome: api.Errored, Failures: 3, EndedAt: metav1.NewTime(o.Now)}
	require.Equal(t, 20*time.Second, plan.HoldOf(o).Until.Sub(o.Now))

	edit(o, func(*api.SQLClusterSpec) {})
	require.Zero(t, plan.HoldOf(o))
}
