package harness

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/shardwright/shardwright/internal/agentapi"
	"github.com/shardwright/shardwright/internal/mysql"
	"github.com/shardwright/shardwright/k8s/api/v1alpha1"
	"github.com/shardwright/shardwright/test/harness/ledger"
)

// The Deployments of the control plane, and their namespace.
const (
	Worker          = "shardwright-worker"
	Watcher         = "shardwright-watcher"
	systemNamespace = "shardwright-system"
)

// Isolate cuts pods off from all other pods, but not from each other, the kubelet or the test.
// Like every fault, it is lifted by the returned function, or when the test ends.
func (c *Cluster) Isolate(pods ...string) (heal func()) {
	c.t.Helper()
	set := c.addresses(pods)
	return c.filter(fmt.Sprint("isolating ", pods),
		fmt.Sprintf("ip saddr %s ip daddr != %s drop", set, set),
		fmt.Sprintf("ip daddr %s ip saddr != %s drop", set, set))
}

// BlockReplication stops a member's binlog from reaching its replicas, while its agent is still heard.
func (c *Cluster) BlockReplication(member string) (heal func()) {
	c.t.Helper()
	return c.filter("blocking replication from "+member, fmt.Sprintf("ip saddr %s tcp sport %d drop", c.addresses([]string{member}), mysql.AdminPort))
}

// BlockReplicationAfter is BlockReplication once some MiB have passed, which cuts a larger transaction in two.
func (c *Cluster) BlockReplicationAfter(member string, mebibytes int) (heal func()) {
	c.t.Helper()
	return c.filter("rationing replication from "+member,
		fmt.Sprintf("ip saddr %s tcp sport %d quota over %d mbytes drop", c.addresses([]string{member}), mysql.AdminPort, mebibytes))
}

// BlockAgents keeps a pod of the control plane from reaching any agent.
func (c *Cluster) BlockAgents(pod corev1.Pod) (heal func()) {
	c.t.Helper()
	return c.filter("keeping "+pod.Name+" from the agents", fmt.Sprintf("ip saddr %s tcp dport %d drop", pod.Status.PodIP, agentapi.Port))
}

func (c *Cluster) addresses(pods []string) string {
	c.t.Helper()
	var ips []string
	for _, name := range pods {
		ip := c.Pod(name).Status.PodIP
		require.NotEmpty(c.t, ip, "%s has no address", name)
		ips = append(ips, ip)
	}
	return "{ " + strings.Join(ips, ", ") + " }"
}

// filter relies on br_netfilter, by which packets between pods pass the forward hook.
func (c *Cluster) filter(what string, rules ...string) (heal func()) {
	c.t.Helper()
	table := Unique("fault")
	script := fmt.Sprintf("table ip %s {\nchain faults {\ntype filter hook forward priority -10;\n%s\n}\n}\n", table, strings.Join(rules, "\n"))
	Command{Args: []string{"nft", "-f", "-"}, Stdin: script}.Must(c.t)
	c.logf("%s", what)
	return c.undo(func() {
		Cmd("nft", "delete", "table", "ip", table).Must(c.t)
		c.logf("no longer %s", what)
	})
}

// Crash kills a member's mysqld and isolates it, so that a restarted primary cannot simply reopen.
func (c *Cluster) Crash(member string) (heal func()) {
	c.t.Helper()
	mysqld := c.Mysqld(member)
	heal = c.Isolate(member)
	c.Kill(mysqld)
	return heal
}

// FailOver crashes the primary until another serves, and lets it return.
func (s Store) FailOver() {
	s.c.t.Helper()
	old := s.Primary()
	heal := s.c.Crash(old)
	s.AwaitPrimaryOtherThan(old)
	heal()
}

// LoseVolumes destroys members together with their claims, and waits until they have new ones.
func (c *Cluster) LoseVolumes(members ...string) {
	c.t.Helper()
	before := c.Claims()
	var pods []corev1.Pod
	for _, member := range members {
		pods = append(pods, c.Pod(member))
		require.NoError(c.t, c.Kube.Delete(context.Background(), &corev1.PersistentVolumeClaim{ObjectMeta: c.Meta(v1alpha1.ClaimName(member))}))
	}
	c.Destroy(pods...)
	for _, member := range members {
		c.AwaitNewClaim(member, before)
	}
}

// AwaitNewClaim waits until a member has another claim than it had in before.
func (c *Cluster) AwaitNewClaim(member string, before map[string]string) {
	c.t.Helper()
	claim := v1alpha1.ClaimName(member)
	Eventually(c.t, Operation, "a new claim for "+member, func() error {
		uid := c.Claims()[claim]
		return Expect(uid != "" && uid != before[claim], "its UID was %q and is %q", before[claim], uid)
	})
}

// StallApplier makes a replica receive a ledger's writes without applying them.
// It holds a lock, because the agent would restart a stopped applier.
func (c *Cluster) StallApplier(member string, l *ledger.Ledger) (release func()) {
	c.t.Helper()
	conn := Session(c.t, c.Server(member))
	Eventually(c.t, Reaction, "a lock on "+member, func() error { return Exec(conn, "LOCK TABLES "+l.Table()+" READ") })
	c.logf("stalled the applier of %s", member)
	return c.undo(func() { _ = conn.Close() })
}

func (c *Cluster) deployment(name string) appsv1.Deployment {
	c.t.Helper()
	var deployment appsv1.Deployment
	require.NoError(c.t, c.Kube.Get(context.Background(), client.ObjectKey{Namespace: systemNamespace, Name: name}, &deployment))
	return deployment
}

func (c *Cluster) podsOf(deployment string) []corev1.Pod {
	c.t.Helper()
	var pods corev1.PodList
	selector := client.MatchingLabels(c.deployment(deployment).Spec.Selector.MatchLabels)
	require.NoError(c.t, c.Kube.List(context.Background(), &pods, client.InNamespace(systemNamespace), selector))
	return pods.Items
}

// ControlPlane waits until Worker or Watcher has all its pods ready and no others, and returns them.
func (c *Cluster) ControlPlane(deployment string) (pods []corev1.Pod) {
	c.t.Helper()
	Eventually(c.t, Operation, "the pods of "+deployment, func() error {
		pods = c.podsOf(deployment)
		for _, pod := range pods {
			if !PodReady(pod) || pod.DeletionTimestamp != nil {
				return fmt.Errorf("%s is starting or stopping", pod.Name)
			}
		}
		return Expect(len(pods) == int(*c.deployment(deployment).Spec.Replicas), "there are %d", len(pods))
	})
	return pods
}

// Resize sets the number of pods of Worker or Watcher. It waits only if that is zero.
func (c *Cluster) Resize(deployment string, replicas int) (restore func()) {
	c.t.Helper()
	scale := func(n int) {
		c.logf("scaling %s to %d", deployment, n)
		Cmd("kubectl", "-n", systemNamespace, "scale", "deployment", deployment, "--replicas", strconv.Itoa(n)).Must(c.t)
	}
	before := int(*c.deployment(deployment).Spec.Replicas)
	scale(replicas)
	restore = c.undo(func() {
		scale(before)
		c.ControlPlane(deployment)
	})
	if replicas == 0 {
		c.ControlPlane(deployment)
	}
	return restore
}

// KillWorkerDuring sends SIGKILL to the workers once an operation has begun its steps.
func (c *Cluster) KillWorkerDuring(operation v1alpha1.OperationType) {
	c.t.Helper()
	workers := c.ControlPlane(Worker)
	c.Await(string(operation)+" to be waiting for something", func(cluster *v1alpha1.SQLCluster) bool {
		running := cluster.Status.Operation
		return running != nil && running.Type == operation && running.WaitingFor != ""
	})
	c.Destroy(workers...)
}

// StopTemporal stops the Temporal server.
func (c *Cluster) StopTemporal() (start func()) {
	c.t.Helper()
	Cmd("sandbox", "temporal", "stop").Must(c.t)
	c.logf("stopped Temporal")
	return c.undo(func() { Cmd("sandbox", "temporal", "start").Must(c.t) })
}

// BlockScheduling keeps new pods pending. Unlike a cordon, it asks no primary to move.
func (c *Cluster) BlockScheduling() (allow func()) {
	c.t.Helper()
	const taint = "test.shardwright.dev/full:NoSchedule"
	Cmd("kubectl", "taint", "nodes", "--all", "--overwrite", taint).Must(c.t)
	return c.undo(func() { Cmd("kubectl", "taint", "nodes", "--all", taint+"-").Must(c.t) })
}
