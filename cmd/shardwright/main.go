// Command shardwright runs the worker and the watcher, and the user's commands.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"syscall"

	// Kubeconfigs that log in through OIDC.
	_ "k8s.io/client-go/plugin/pkg/client/auth/oidc"

	"github.com/shardwright/shardwright/internal/cli"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := cli.New().ExecuteContext(ctx)
	stop()
	// The mysql client has printed its own error.
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		os.Exit(exit.ExitCode())
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "shardwright:", err)
		os.Exit(1)
	}
}
