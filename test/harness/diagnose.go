package harness

import (
	"slices"
	"strings"
	"time"

	"sigs.k8s.io/yaml"

	"github.com/shardwright/shardwright/k8s/api/v1alpha1"
)

// diagnose logs what is needed to understand a failure.
func (c *Cluster) diagnose() {
	status := func(name string, value any) {
		text, _ := yaml.Marshal(value)
		c.t.Logf("=== status of %s\n%s", name, text)
	}
	tail := func(lines int, command Command) {
		command.Deadline = 10 * time.Second
		out, err := command.Run()
		if err != nil {
			out = err.Error()
		}
		all := strings.Split(strings.TrimSpace(out), "\n")
		c.t.Logf("=== %s\n%s", strings.Join(command.Args, " "), strings.Join(all[max(0, len(all)-lines):], "\n"))
	}

	var cluster v1alpha1.SQLCluster
	if err := c.Read(c.Name, &cluster); err == nil {
		cluster.Status.Accepted = nil
		status(c.Name, cluster.Status)
		for _, name := range cluster.Stores(max(cluster.Spec.Storage.Nodes, cluster.Status.Nodes)) {
			var store v1alpha1.SQLStore
			if err := c.Read(name, &store); err == nil {
				status(name, store.Status)
			}
		}
	}
	tail(60, c.Kubectl("get", "pods,pvc", "-o", "wide", "-L", v1alpha1.LabelRole))
	tail(40, c.Kubectl("get", "events", "--sort-by", ".metadata.creationTimestamp"))
	runs, err := c.runs()
	c.t.Logf("=== newest workflows (error: %v)", err)
	for _, run := range runs[:min(len(runs), 10)] {
		c.t.Logf("%s %s %+v %s", run.StartTime.Format(time.TimeOnly), run.Type.Name, run.Execution, run.Status)
		if run.Status == RunRunning {
			tail(50, run.Temporal("describe"))
		}
	}
	for _, pod := range slices.Concat(c.Pods(nil), c.podsOf(Worker), c.podsOf(Watcher)) {
		tail(30, Cmd("kubectl", "-n", pod.Namespace, "logs", pod.Name, "--all-containers", "--timestamps", "--tail", "30"))
		if statuses := pod.Status.ContainerStatuses; len(statuses) > 0 && statuses[0].RestartCount > 0 {
			tail(15, Cmd("kubectl", "-n", pod.Namespace, "logs", pod.Name, "--previous", "--timestamps", "--tail", "15"))
		}
	}
}
