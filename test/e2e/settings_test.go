//go:build e2e

package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/shardwright/shardwright/k8s/api/v1alpha1"
	"github.com/shardwright/shardwright/test/harness"
)

// revisions maps each child to a text that changes when its content is written, but not its status.
func revisions(c *harness.Cluster) map[string]string {
	all := map[string]string{}
	for _, kind := range []schema.GroupVersionKind{
		corev1.SchemeGroupVersion.WithKind("ServiceList"),
		corev1.SchemeGroupVersion.WithKind("ConfigMapList"),
		corev1.SchemeGroupVersion.WithKind("SecretList"),
		appsv1.SchemeGroupVersion.WithKind("DeploymentList"),
		appsv1.SchemeGroupVersion.WithKind("StatefulSetList"),
		policyv1.SchemeGroupVersion.WithKind("PodDisruptionBudgetList"),
		v1alpha1.GroupVersion.WithKind("SQLStoreList"),
	} {
		var list metav1.PartialObjectMetadataList
		list.SetGroupVersionKind(kind)
		c.List(&list)
		for _, child := range list.Items {
			revision := child.ResourceVersion
			if child.Generation > 0 {
				revision = fmt.Sprint(child.UID, " generation ", child.Generation)
			}
			all[strings.TrimSuffix(kind.Kind, "List")+"/"+child.Name] = revision
		}
	}
	return all
}

func onlyDriftedChildrenAreWritten(t *testing.T, c *harness.Cluster) {
	gateway, before := v1alpha1.GatewayName(c.Name), revisions(c)
	c.Kubectl("scale", "deployment", gateway, "--replicas", "1").Must(t)
	c.Kubectl("delete", "poddisruptionbudget", gateway, "--wait=false").Must(t)

	harness.Eventually(t, harness.Reaction, "both children to be repaired", func() error {
		var deployment appsv1.Deployment
		require.NoError(t, c.Read(gateway, &deployment))
		if *deployment.Spec.Replicas != 2 || deployment.Status.ReadyReplicas != 2 {
			return fmt.Errorf("%d of %d gateways are ready", deployment.Status.ReadyReplicas, *deployment.Spec.Replicas)
		}
		return c.Read(gateway, &policyv1.PodDisruptionBudget{})
	})
	c.AwaitReady()

	after := revisions(c)
	for _, repaired := range []string{"Deployment/" + gateway, "PodDisruptionBudget/" + gateway} {
		require.NotEqual(t, before[repaired], after[repaired], repaired)
		before[repaired] = after[repaired]
	}
	require.Equal(t, before, after, "other children were written")
}

func lockRefusesClients(t *testing.T, c *harness.Cluster) {
	login := c.Admin()
	login.Database = c.Node(0).Database()
	gateways := harness.Incarnations(c.Gateways()...)
	open := harness.Session(t, login.Open(t))

	c.Edit(func(spec *v1alpha1.SQLClusterSpec) { spec.Locked = true })
	c.Await("phase Locked", func(cluster *v1alpha1.SQLCluster) bool {
		return cluster.Status.Phase == v1alpha1.Locked && cluster.Status.Operation == nil
	})
	require.Error(t, harness.Exec(open, "SHOW TABLES"))
	require.Regexp(t, "(?i)locked", login.MySQL("SHOW TABLES").Refused(t))

	c.Edit(func(spec *v1alpha1.SQLClusterSpec) { spec.Locked = false })
	c.AwaitReady()
	require.Equal(t, v1alpha1.Running, c.Get().Status.Phase)
	login.MySQL("SHOW TABLES").Must(t)
	require.Equal(t, gateways, harness.Incarnations(c.Gateways()...))
	c.AwaitRun("Reconfigure")
}

func auditLogRestartsNothing(t *testing.T, c *harness.Cluster) {
	gateways := harness.Incarnations(c.Gateways()...)
	audited := func(on bool) (logged func() error) {
		c.Edit(func(spec *v1alpha1.SQLClusterSpec) { spec.Gateway.AuditLog = on })
		c.AwaitReady()
		for _, pod := range c.Gateways() {
			require.Equal(t, on, pod.Labels[v1alpha1.LabelAuditLog] == "true", "labels of %s: %v", pod.Name, pod.Labels)
		}
		marker := harness.Unique("marker")
		require.NoError(t, harness.Exec(c.Admin().Open(t), "SELECT 1 AS "+marker))
		return func() error {
			logs := c.Kubectl("logs", "--tail=-1", "-l", v1alpha1.LabelComponent+"="+v1alpha1.ComponentGateway).Must(t)
			return harness.Expect(strings.Contains(logs, marker), "no gateway logged %s", marker)
		}
	}
	harness.Eventually(t, harness.Reaction, "the statement to be logged", audited(true))
	require.Error(t, audited(false)())
	require.Equal(t, gateways, harness.Incarnations(c.Gateways()...))
}

func declaredAccountFollowsTheSpec(t *testing.T, c *harness.Cluster) {
	granted, other := c.Node(1).Database(), c.Node(0).Database()
	login := harness.Login{Host: c.Admin().Host, User: "app", Password: harness.Unique("pass'word"), Database: granted}
	c.Edit(func(spec *v1alpha1.SQLClusterSpec) {
		spec.Accounts = append(spec.Accounts, v1alpha1.Account{
			Name:           login.User,
			PasswordSecret: v1alpha1.SecretKey{Name: "app-password"},
			Grants:         []v1alpha1.Grant{{Database: granted, Privileges: []string{"ALL"}}},
		})
	})
	require.Contains(t, c.AwaitSpecValid(metav1.ConditionFalse), "app-password")
	c.Admin().MySQL("SHOW DATABASES").Must(t)

	require.NoError(t, c.Kube.Create(t.Context(), &corev1.Secret{ObjectMeta: c.Meta("app-password"), StringData: map[string]string{"password": login.Password}}))
	c.AwaitSpecValid(metav1.ConditionTrue)
	c.AwaitReady()
	login.MySQL("CREATE TABLE mine (id INT PRIMARY KEY)").Must(t)
	require.Contains(t, login.MySQL("USE "+other).Refused(t), "1044")
	c.AssertNoLeak(login.Password)

	c.Edit(func(spec *v1alpha1.SQLClusterSpec) {
		spec.Accounts = slices.DeleteFunc(spec.Accounts, func(a v1alpha1.Account) bool { return a.Name == login.User })
	})
	c.AwaitReady()
	require.Contains(t, login.MySQL("SELECT 1").Refused(t), "1045")
}
