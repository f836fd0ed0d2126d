package harness

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/stretchr/testify/require"
)

// Statuses of a workflow run.
const (
	RunCompleted = "WORKFLOW_EXECUTION_STATUS_COMPLETED"
	RunRunning   = "WORKFLOW_EXECUTION_STATUS_RUNNING"
)

// Run is one run of a workflow, as the temporal command lists it.
type Run struct {
	Execution struct{ WorkflowID, RunID string }
	Type      struct{ Name string }
	Status    string
	StartTime time.Time
}

// Temporal is a `temporal workflow` command on this run.
func (r Run) Temporal(verb string, args ...string) Command {
	return Cmd(append([]string{"temporal", "workflow", verb, "--workflow-id", r.Execution.WorkflowID, "--run-id", r.Execution.RunID}, args...)...)
}

// Runs returns the workflow runs of the cluster's namespace, newest first.
func (c *Cluster) Runs() []Run {
	c.t.Helper()
	runs, err := c.runs()
	require.NoError(c.t, err)
	return runs
}

func (c *Cluster) runs() ([]Run, error) {
	out, err := Command{Args: []string{"temporal", "workflow", "list", "--limit", "500", "-o", "jsonl"}, Deadline: 15 * time.Second}.Run()
	if err != nil {
		return nil, err
	}
	var runs []Run
	for decoder := json.NewDecoder(strings.NewReader(out)); decoder.More(); {
		var run Run
		if err := decoder.Decode(&run); err != nil {
			return nil, fmt.Errorf("read the list of workflows: %w", err)
		}
		if strings.Contains(run.Execution.WorkflowID, "/"+c.Namespace+"/") {
			runs = append(runs, run)
		}
	}
	slices.SortFunc(runs, func(a, b Run) int { return b.StartTime.Compare(a.StartTime) })
	return runs, nil
}

// AwaitRun waits until a run of a workflow type has completed, and returns the newest.
// If SHARDWRIGHT_HISTORIES names a folder, its history is saved there as <Type>.json.
func (c *Cluster) AwaitRun(workflow string) (found Run) {
	c.t.Helper()
	Eventually(c.t, Reaction, "the newest "+workflow+" workflow to complete", func() error {
		runs := c.Runs()
		i := slices.IndexFunc(runs, func(r Run) bool { return r.Type.Name == workflow })
		if i < 0 {
			return fmt.Errorf("there is none among %+v", runs)
		}
		found = runs[i]
		return Expect(found.Status == RunCompleted, "it is %+v", found)
	})
	if folder := os.Getenv("SHARDWRIGHT_HISTORIES"); folder != "" {
		history := found.Temporal("show", "-o", "json").Must(c.t)
		require.NoError(c.t, os.MkdirAll(folder, 0o755))
		require.NoError(c.t, os.WriteFile(filepath.Join(folder, workflow+".json"), []byte(history), 0o644))
	}
	return found
}

var payloadData = regexp.MustCompile(`"data":\s*"([A-Za-z0-9+/=]+)"`)

// AssertNoLeak searches histories, events, resources and the logs of pods for a password.
func (c *Cluster) AssertNoLeak(password string) {
	c.t.Helper()
	require.NotEmpty(c.t, password)
	places := map[string]string{"events or resources": c.Kubectl("get", "events,sqlclusters,sqlstores,pods,configmaps", "-o", "json").Must(c.t)}
	runs := c.Runs()
	require.NotEmpty(c.t, runs, "there are no histories to search")
	for _, run := range runs {
		history := run.Temporal("show", "-o", "json").Must(c.t)
		for _, match := range payloadData.FindAllStringSubmatch(history, -1) {
			payload, err := base64.StdEncoding.DecodeString(match[1])
			require.NoError(c.t, err)
			history += string(payload)
		}
		places[fmt.Sprintf("the history of %+v", run)] = history
	}
	for _, pod := range live(slices.Concat(c.Pods(nil), c.podsOf(Worker), c.podsOf(Watcher))) {
		places["the log of "+pod.Name] = Cmd("kubectl", "-n", pod.Namespace, "logs", pod.Name, "--all-containers").Must(c.t)
	}
	for place, text := range places {
		if strings.Contains(text, password) || strings.Contains(text, base64.StdEncoding.EncodeToString([]byte(password))) {
			c.t.Errorf("the password is in %s", place)
		}
	}
}
