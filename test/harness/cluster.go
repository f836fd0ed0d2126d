package harness

import (
	"context"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/shardwright/shardwright/k8s/api/v1alpha1"
)

// Cluster is an SQLCluster under test. Methods that return no error fail the test instead.
type Cluster struct {
	Namespace, Name string
	Kube            client.Client
	t               *testing.T
}

func (c *Cluster) logf(format string, args ...any) {
	c.t.Helper()
	c.t.Log(clock(), fmt.Sprintf(format, args...))
}

// Meta names an object in the cluster's namespace.
func (c *Cluster) Meta(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: c.Namespace, Name: name}
}

func (c *Cluster) stub() *v1alpha1.SQLCluster {
	return &v1alpha1.SQLCluster{ObjectMeta: c.Meta(c.Name)}
}

// Read reads an object of the cluster's namespace.
func (c *Cluster) Read(name string, into client.Object) error {
	return c.Kube.Get(context.Background(), client.ObjectKey{Namespace: c.Namespace, Name: name}, into)
}

// Absent is nil if the object does not exist.
func (c *Cluster) Absent(name string, kind client.Object) error {
	err := c.Read(name, kind)
	return Expect(apierrors.IsNotFound(err), "%T %s is not known to be gone (error: %v)", kind, name, err)
}

// List reads the cluster's children of one kind.
func (c *Cluster) List(into client.ObjectList, options ...client.ListOption) {
	c.t.Helper()
	options = append(options, client.InNamespace(c.Namespace), client.MatchingLabels{v1alpha1.LabelCluster: c.Name})
	require.NoError(c.t, c.Kube.List(context.Background(), into, options...))
}

// Create applies the resource, and does not wait.
func (c *Cluster) Create(spec v1alpha1.SQLClusterSpec) {
	c.t.Helper()
	require.NoError(c.t, c.Kube.Create(context.Background(), &v1alpha1.SQLCluster{ObjectMeta: c.Meta(c.Name), Spec: spec}))
}

// Delete deletes the resource, and waits until it and its pods are gone.
func (c *Cluster) Delete() {
	c.t.Helper()
	require.NoError(c.t, client.IgnoreNotFound(c.Kube.Delete(context.Background(), c.stub())))
	Eventually(c.t, Operation, "the cluster to be deleted", func() error {
		if pods := c.Pods(nil); len(pods) > 0 {
			return fmt.Errorf("pod %s is left", pods[0].Name)
		}
		return c.Absent(c.Name, &v1alpha1.SQLCluster{})
	})
}

// Get reads the resource.
func (c *Cluster) Get() *v1alpha1.SQLCluster {
	c.t.Helper()
	var cluster v1alpha1.SQLCluster
	require.NoError(c.t, c.Read(c.Name, &cluster))
	return &cluster
}

// Edit changes the spec, and does not wait.
func (c *Cluster) Edit(change func(spec *v1alpha1.SQLClusterSpec)) {
	c.t.Helper()
	cluster := c.Get()
	patch := client.MergeFrom(cluster.DeepCopy())
	change(&cluster.Spec)
	data, err := patch.Data(cluster)
	require.NoError(c.t, err)
	c.logf("patching %s", data)
	require.NoError(c.t, c.Kube.Patch(context.Background(), cluster, patch))
}

// Scale sets the number of nodes through the scale subresource, and does not wait.
func (c *Cluster) Scale(nodes int) {
	c.t.Helper()
	c.logf("scaling to %d nodes", nodes)
	c.Kubectl("scale", "sqlcluster", c.Name, "--replicas", strconv.Itoa(nodes)).Must(c.t)
}

// Await waits until the resource satisfies ok.
func (c *Cluster) Await(what string, ok func(cluster *v1alpha1.SQLCluster) bool) {
	c.t.Helper()
	Eventually(c.t, Operation, what, func() error {
		cluster := c.Get()
		return Expect(ok(cluster), "generation %d has phase %s, operation %+v, conditions %+v",
			cluster.Generation, cluster.Status.Phase, cluster.Status.Operation, cluster.Status.Conditions)
	})
}

// AwaitReady waits until the current generation is in effect.
func (c *Cluster) AwaitReady() {
	c.t.Helper()
	c.Await("Ready", IsReady)
}

// IsReady reports whether the current generation is in effect, with nothing left running.
func IsReady(cluster *v1alpha1.SQLCluster) bool {
	ready := Condition(cluster.Status.Conditions, v1alpha1.ConditionReady)
	return ready.Status == metav1.ConditionTrue && ready.ObservedGeneration == cluster.Generation && cluster.Status.Operation == nil
}

// AwaitCause waits until the operation and the Ready condition both give a cause that matches pattern.
func (c *Cluster) AwaitCause(pattern string) {
	c.t.Helper()
	cause := regexp.MustCompile(pattern)
	c.Await("the cause "+pattern, func(cluster *v1alpha1.SQLCluster) bool {
		operation := cluster.Status.Operation
		return operation != nil && cause.MatchString(operation.WaitingFor) &&
			cause.MatchString(Condition(cluster.Status.Conditions, v1alpha1.ConditionReady).Message)
	})
}

// AwaitSpecValid waits for the SpecValid condition to have a status, and returns its message.
func (c *Cluster) AwaitSpecValid(status metav1.ConditionStatus) (message string) {
	c.t.Helper()
	c.Await("SpecValid="+string(status), func(cluster *v1alpha1.SQLCluster) bool {
		valid := Condition(cluster.Status.Conditions, v1alpha1.ConditionSpecValid)
		message = valid.Message
		return valid.Status == status
	})
	return message
}

// Condition returns the zero value for a condition that is absent.
func Condition(conditions []metav1.Condition, kind string) metav1.Condition {
	if found := meta.FindStatusCondition(conditions, kind); found != nil {
		return *found
	}
	return metav1.Condition{}
}

// Pods returns the cluster's pods that have the given labels.
func (c *Cluster) Pods(labels map[string]string) []corev1.Pod {
	c.t.Helper()
	var pods corev1.PodList
	c.List(&pods)
	return slices.DeleteFunc(pods.Items, func(pod corev1.Pod) bool {
		for name, value := range labels {
			if pod.Labels[name] != value {
				return true
			}
		}
		return false
	})
}

// Pod reads a pod.
func (c *Cluster) Pod(name string) corev1.Pod {
	c.t.Helper()
	var pod corev1.Pod
	require.NoError(c.t, c.Read(name, &pod))
	return pod
}

// Gateways returns the gateway pods that are not being deleted.
func (c *Cluster) Gateways() []corev1.Pod {
	c.t.Helper()
	return live(c.Pods(map[string]string{v1alpha1.LabelComponent: v1alpha1.ComponentGateway}))
}

func live(pods []corev1.Pod) []corev1.Pod {
	return slices.DeleteFunc(pods, func(pod corev1.Pod) bool { return pod.DeletionTimestamp != nil })
}

// PodReady reports whether a pod passes its readiness probe.
func PodReady(pod corev1.Pod) bool {
	return slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
}

// Incarnations maps each pod to a text that changes when it is replaced or a container restarts.
func Incarnations(pods ...corev1.Pod) map[string]string {
	incarnations := map[string]string{}
	for _, pod := range pods {
		incarnations[pod.Name] = string(pod.UID)
		for _, container := range pod.Status.ContainerStatuses {
			incarnations[pod.Name] += fmt.Sprintf(" restarts=%d", container.RestartCount)
		}
	}
	return incarnations
}

// Claims maps the name of each claim to its UID.
func (c *Cluster) Claims() map[string]string {
	c.t.Helper()
	var claims corev1.PersistentVolumeClaimList
	c.List(&claims)
	uids := map[string]string{}
	for _, claim := range claims.Items {
		uids[claim.Name] = string(claim.UID)
	}
	return uids
}

// Kubectl is a kubectl command in the cluster's namespace.
func (c *Cluster) Kubectl(args ...string) Command {
	return Cmd(append([]string{"kubectl", "-n", c.Namespace}, args...)...)
}

// CLI is a shardwright command on the cluster.
func (c *Cluster) CLI(verb string, args ...string) Command {
	return Cmd(append([]string{"shardwright", verb, c.Name, "-n", c.Namespace}, args...)...)
}

// Placement maps each database to the name of its store.
func (c *Cluster) Placement() map[string]string {
	c.t.Helper()
	var databases []struct{ Name, Store string }
	out := c.CLI("databases", "-o", "json").Must(c.t)
	require.NoError(c.t, json.Unmarshal([]byte(out), &databases), out)
	placement := map[string]string{}
	for _, database := range databases {
		placement[database.Name] = database.Store
	}
	return placement
}
