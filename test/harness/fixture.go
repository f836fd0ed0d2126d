package harness

import (
	"context"
	"os"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/shardwright/shardwright/k8s/api/v1alpha1"
)

// Image is the MySQL image that the sandbox always has.
const Image = "mysql:8.4.2"

// Spec is a cluster with one gateway, whose metadata database is on node 0.
func Spec(nodes, members int32) v1alpha1.SQLClusterSpec {
	return v1alpha1.SQLClusterSpec{
		Image:          Image,
		MetadataStore:  v1alpha1.MetadataStoreSpec{Shared: true},
		Storage:        v1alpha1.StorageSpec{Nodes: nodes, Members: members, Volume: v1alpha1.Volume{Size: resource.MustParse("2Gi")}},
		Gateway:        v1alpha1.GatewaySpec{Replicas: 1},
		DeletionPolicy: v1alpha1.Delete,
	}
}

// Scenario is a test of one cluster.
type Scenario func(t *testing.T, c *Cluster)

// Fixture shares a cluster between subtests. It is created for the first that
// runs, and again after one that fails, so each can be selected with -run.
// With SHARDWRIGHT_KEEP set, the cluster of a failed subtest is left in place.
type Fixture struct {
	spec      v1alpha1.SQLClusterSpec
	namespace string
}

// NewFixture returns a fixture whose cluster is deleted when t ends.
func NewFixture(t *testing.T, spec v1alpha1.SQLClusterSpec) *Fixture {
	f := &Fixture{spec: spec}
	t.Cleanup(func() { f.discard(t) })
	return f
}

// Run runs a subtest on a healthy cluster.
func (f *Fixture) Run(t *testing.T, name string, scenario Scenario) {
	t.Run(name, func(t *testing.T) { f.Use(t, scenario) })
}

// Use is Run without a subtest.
func (f *Fixture) Use(t *testing.T, scenario Scenario) {
	f.use(t, func(t *testing.T, c *Cluster) {
		c.AwaitHealthy()
		scenario(t, c)
	})
}

// UseNew starts the scenario as soon as a new cluster has been applied.
func (f *Fixture) UseNew(t *testing.T, scenario Scenario) {
	f.discard(t)
	f.use(t, scenario)
}

func (f *Fixture) use(t *testing.T, scenario Scenario) {
	if f.namespace == "" {
		f.namespace = NewNamespace(t)
		f.cluster(t).Create(f.spec)
	}
	c := f.cluster(t)
	t.Cleanup(func() {
		if t.Failed() && os.Getenv("SHARDWRIGHT_KEEP") != "" {
			t.Logf("keeping namespace %s", f.namespace)
			f.namespace = ""
		} else if t.Failed() {
			f.discard(t)
		}
	})
	// Deferred, so that it sees the cluster before clean-ups lift the faults.
	defer func() {
		if t.Failed() {
			c.diagnose()
		}
	}()
	scenario(t, c)
}

func (f *Fixture) cluster(t *testing.T) *Cluster {
	return &Cluster{Namespace: f.namespace, Name: "shop", Kube: Kube(t), t: t}
}

func (f *Fixture) discard(t *testing.T) {
	if f.namespace == "" {
		return
	}
	c := f.cluster(t)
	f.namespace = ""
	defer DeleteNamespace(t, c.Namespace)
	patch := client.RawPatch("application/merge-patch+json", []byte(`{"spec":{"deletionPolicy":"Delete","paused":false}}`))
	require.NoError(t, client.IgnoreNotFound(c.Kube.Patch(context.Background(), c.stub(), patch)))
	c.Delete()
	Eventually(t, Operation, "the claims to be deleted", func() error {
		return Expect(len(c.Claims()) == 0, "%d are left", len(c.Claims()))
	})
}

// NewNamespace returns a namespace in which pods can be created at once.
func NewNamespace(t *testing.T) string {
	t.Helper()
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{GenerateName: "test-"}}
	require.NoError(t, Kube(t).Create(context.Background(), namespace))
	Eventually(t, Reaction, "the default service account", func() error {
		return Kube(t).Get(context.Background(), client.ObjectKey{Namespace: namespace.Name, Name: "default"}, &corev1.ServiceAccount{})
	})
	t.Logf("%s using namespace %s", clock(), namespace.Name)
	return namespace.Name
}

// DeleteNamespace does not wait for the namespace to go.
func DeleteNamespace(t *testing.T, name string) {
	t.Helper()
	require.NoError(t, Kube(t).Delete(context.Background(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}}))
}
