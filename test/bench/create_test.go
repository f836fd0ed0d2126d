//go:build bench

package bench

import (
	_ "embed"
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/shardwright/shardwright/k8s/api/v1alpha1"
	"github.com/shardwright/shardwright/test/harness"
)

//go:embed bare.yaml
var bareManifest string

func TestCreate(t *testing.T) {
	text, err := os.ReadFile("../../examples/quickstart.yaml")
	require.NoError(t, err)
	var quickstart v1alpha1.SQLCluster
	require.NoError(t, yaml.UnmarshalStrict(text, &quickstart))

	var figures []figure
	for _, shape := range []struct {
		name string
		spec v1alpha1.SQLClusterSpec
	}{{"one-node", harness.Spec(1, 3)}, {"quickstart", quickstart.Spec}} {
		t.Run(shape.name, func(t *testing.T) {
			var product, bare timings
			var servers int
			for range rounds {
				require.True(t, t.Run("product", func(t *testing.T) { servers = createCluster(t, shape.spec, &product) }))
				require.True(t, t.Run("bare", func(t *testing.T) { createBare(t, servers, &bare) }))
			}
			note := fmt.Sprint(servers, " servers")
			figures = append(figures,
				figure{shape.name + ", to first write", median(product.written), median(bare.written), "ratio 1", note},
				figure{shape.name + ", to all ready", median(product.ready), median(bare.ready), "ratio 1", note})
		})
	}
	printFigures(t, "a StatefulSet of as many plain MySQL pods", figures)
}

type timings struct{ written, ready []time.Duration }

// race records when each of two checks first passes.
func (m *timings) race(t *testing.T, write, ready func() error) {
	start := time.Now()
	var written, readied time.Duration
	once := func(at *time.Duration, check func() error) error {
		if *at != 0 {
			return nil
		}
		err := check()
		if err == nil {
			*at = time.Since(start)
		}
		return err
	}
	harness.Eventually(t, harness.Operation, "the first write and readiness", func() error {
		return errors.Join(once(&written, write), once(&readied, ready))
	})
	m.written, m.ready = append(m.written, written), append(m.ready, readied)
}

func firstWrite(t *testing.T, login harness.Login) error {
	return harness.Exec(login.Open(t), "CREATE DATABASE IF NOT EXISTS first", "CREATE TABLE IF NOT EXISTS first.t (id INT PRIMARY KEY)", "REPLACE INTO first.t VALUES (1)")
}

func createCluster(t *testing.T, spec v1alpha1.SQLClusterSpec, into *timings) (servers int) {
	harness.NewFixture(t, spec).UseNew(t, func(t *testing.T, c *harness.Cluster) {
		into.race(t, func() error {
			if err := errors.Join(c.Read(c.Name, &corev1.Service{}), c.Read(v1alpha1.AdminSecret(c.Name), &corev1.Secret{})); err != nil {
				return err
			}
			return firstWrite(t, c.Admin())
		}, func() error {
			return harness.Expect(harness.IsReady(c.Get()), "the cluster is not ready")
		})
		c.AwaitHealthy()
		servers = len(c.Claims())
	})
	return servers
}

func createBare(t *testing.T, servers int, into *timings) {
	namespace := harness.NewNamespace(t)
	pods := func() []corev1.Pod {
		var list corev1.PodList
		require.NoError(t, harness.Kube(t).List(t.Context(), &list, client.InNamespace(namespace)))
		return list.Items
	}
	defer func() {
		if t.Failed() {
			logs, err := harness.Cmd("kubectl", "-n", namespace, "logs", "bare-0", "--all-containers", "--ignore-errors").Run()
			t.Log(logs, err)
		}
		harness.DeleteNamespace(t, namespace)
		harness.Eventually(t, harness.Operation, "the pods to go", func() error { return harness.Expect(len(pods()) == 0, "some are left") })
	}()

	manifest := strings.Replace(bareManifest, "REPLICAS", fmt.Sprint(servers), 1)
	harness.Command{Args: []string{"kubectl", "-n", namespace, "create", "-f", "-"}, Stdin: manifest}.Must(t)
	into.race(t, func() error {
		err := errors.New("no pod has an address")
		for _, pod := range pods() {
			if pod.Status.PodIP != "" && err != nil {
				err = firstWrite(t, harness.Login{Host: pod.Status.PodIP, User: "bench"})
			}
		}
		return err
	}, func() error {
		ready := 0
		for _, pod := range pods() {
			if harness.PodReady(pod) {
				ready++
			}
		}
		return harness.Expect(ready == servers, "%d of %d pods are ready", ready, servers)
	})
}
