package workflows_test

import (
	"log/slog"
	"path/filepath"
	"reflect"
	"runtime"
	"testing"

	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/log"
	sdkworker "go.temporal.io/sdk/worker"

	"github.com/shardwright/shardwright/worker"
)

type workflowTypes []string

func (w *workflowTypes) RegisterWorkflow(workflow any) {
	*w = append(*w, filepath.Ext(runtime.FuncForPC(reflect.ValueOf(workflow).Pointer()).Name())[1:])
}

// Histories are recorded from real runs, as CONTRIBUTING.md describes. Once released, one is never replaced.
func TestEveryWorkflowReplaysItsRecordedHistories(t *testing.T) {
	replayer := sdkworker.NewWorkflowReplayer()
	worker.RegisterWorkflows(replayer)
	var types workflowTypes
	worker.RegisterWorkflows(&types)

	for _, name := range types {
		histories, err := filepath.Glob(filepath.Join("testdata", name+"*.json"))
		require.NoError(t, err)
		require.NotEmpty(t, histories, "%s has no recorded history", name)
		for _, history := range histories {
			require.NoError(t, replayer.ReplayWorkflowHistoryFromJSONFile(log.NewStructuredLogger(slog.New(slog.DiscardHandler)), history), history)
		}
	}
}
