// Package harness drives the product from outside, as a user would, and breaks
// it. It runs only inside the sandbox: go test -exec "bin/sandbox exec".
package harness

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/runtime"
	clientscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/shardwright/shardwright/k8s/api/v1alpha1"
)

// Deadlines only end a test that has gone wrong. They say nothing about speed.
const (
	// Reaction is for what needs no pod to start.
	Reaction = 45 * time.Second
	// Operation is for what starts, clones or restarts servers.
	Operation = 150 * time.Second
)

// pollEvery is above the 100 ms for which innodb_trx must be left unread before it is refreshed.
const pollEvery = 125 * time.Millisecond

var connect = sync.OnceValues(func() (client.Client, error) {
	// Faults must never reach a real cluster, or the host's firewall.
	if os.Getenv("SHARDWRIGHT_SANDBOX") == "" || os.Getenv("KUBECONFIG") == "" || hasDefaultRoute() {
		return nil, errors.New(`these tests run only inside the sandbox: use make, or go test -exec "bin/sandbox exec"`)
	}
	config, err := clientcmd.BuildConfigFromFlags("", os.Getenv("KUBECONFIG"))
	if err != nil {
		return nil, err
	}
	config.QPS, config.Timeout = -1, 20*time.Second
	scheme := runtime.NewScheme()
	if err := errors.Join(clientscheme.AddToScheme(scheme), v1alpha1.AddToScheme(scheme)); err != nil {
		return nil, err
	}
	return client.New(config, client.Options{Scheme: scheme})
})

func hasDefaultRoute() bool {
	routes, err := os.ReadFile("/proc/self/net/route")
	for line := range strings.Lines(string(routes)) {
		if f := strings.Fields(line); len(f) > 7 && f[1] == "00000000" && f[7] == "00000000" {
			return true
		}
	}
	return err != nil
}

// Kube returns an uncached client of the sandbox's API server.
func Kube(t *testing.T) client.Client {
	t.Helper()
	kube, err := connect()
	require.NoError(t, err)
	return kube
}

// Eventually polls until check passes, and otherwise fails with its last error.
func Eventually(t *testing.T, deadline time.Duration, what string, check func() error) {
	t.Helper()
	start := time.Now()
	for err := check(); err != nil; err = check() {
		if time.Since(start) > deadline {
			t.Fatalf("%s waited %s for %s: %v", clock(), deadline, what, err)
		}
		time.Sleep(pollEvery)
	}
	if took := time.Since(start); took > time.Second {
		t.Logf("%s waited %.1fs for %s", clock(), took.Seconds(), what)
	}
}

// Consistently fails as soon as check does, and otherwise returns after period.
func Consistently(t *testing.T, period time.Duration, what string, check func() error) {
	t.Helper()
	for start := time.Now(); time.Since(start) < period; time.Sleep(pollEvery) {
		if err := check(); err != nil {
			t.Fatalf("%s expected for %s that %s: %v", clock(), period, what, err)
		}
	}
}

// Expect is nil if ok, and otherwise the error that a check should return.
func Expect(ok bool, format string, args ...any) error {
	if ok {
		return nil
	}
	return fmt.Errorf(format, args...)
}

// clock lets a test's log be laid beside those of pods.
func clock() string { return time.Now().UTC().Format("15:04:05.000") }

// Command is a program to run inside the sandbox.
type Command struct {
	Args  []string
	Stdin string
	Env   []string
	// Deadline is Operation if not given.
	Deadline time.Duration
}

// Run returns standard output. An error holds both outputs.
func (c Command) Run() (string, error) {
	if c.Deadline == 0 {
		c.Deadline = Operation
	}
	ctx, cancel := context.WithTimeout(context.Background(), c.Deadline)
	defer cancel()
	var stdout, stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, c.Args[0], c.Args[1:]...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(c.Stdin), &stdout, &stderr
	cmd.Env, cmd.WaitDelay = append(os.Environ(), c.Env...), time.Second
	if err := cmd.Run(); err != nil {
		return stdout.String(), fmt.Errorf("%s: %w\n%s%s", strings.Join(c.Args, " "), errors.Join(err, ctx.Err()), &stdout, &stderr)
	}
	return stdout.String(), nil
}

// Must runs the command, and fails the test if it fails.
func (c Command) Must(t *testing.T) string {
	t.Helper()
	out, err := c.Run()
	require.NoError(t, err)
	return out
}

// Refused runs a command that must exit with status 1, and returns all that it said.
func (c Command) Refused(t *testing.T) string {
	t.Helper()
	out, err := c.Run()
	var exit *exec.ExitError
	require.ErrorAs(t, err, &exit, "%v should have been refused, and said: %s", c.Args, out)
	require.Equal(t, 1, exit.ExitCode(), "%v", err)
	_, said, _ := strings.Cut(err.Error(), "\n")
	return said
}

// Cmd is a command with nothing but arguments.
func Cmd(args ...string) Command { return Command{Args: args} }
