//go:build linux

package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"sync"
)

const temporalDir = dataDir + "/temporal"

// By default the dev server takes 100 ms for each activity and rounds timers up to a second.
var temporalCommand = []string{
	"temporal", "server", "start-dev", "--ip=0.0.0.0", "--db-filename=" + temporalDir + "/temporal.db",
	"--sqlite-pragma=journal_mode=WAL", "--sqlite-pragma=synchronous=NORMAL",
	"--dynamic-config-value=history.transferProcessorMaxPollRPS=1000",
	"--dynamic-config-value=history.timerProcessorMaxPollRPS=1000",
	"--dynamic-config-value=system.enableActivityEagerExecution=true",
	`--dynamic-config-value=history.timerProcessorMaxTimeShift="100ms"`,
}

func controlTemporal(c checkout, verb string) error {
	_, err := ask(c.nodeSocket(), request{Verb: "temporal", Arg: verb})
	return err
}

// temporalServer is Temporal's dev server, which tests may stop without ending the sandbox.
type temporalServer struct {
	mu     sync.Mutex
	cmd    *exec.Cmd
	exited chan struct{}
}

// control returns once the server is gone or is serving. Each verb is safe to repeat.
func (t *temporalServer) control(verb string) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	switch verb {
	case "start":
		return t.start()
	case "stop":
		t.stop()
		return nil
	case "wipe":
		t.stop()
		if err := errors.Join(os.RemoveAll(temporalDir), os.Mkdir(temporalDir, 0o755)); err != nil {
			return err
		}
		return t.start()
	}
	return fmt.Errorf("temporal takes stop, start or wipe, not %q", verb)
}

func (t *temporalServer) running() bool {
	select {
	case <-t.exited:
		return false
	default:
		return t.cmd != nil
	}
}

func (t *temporalServer) start() error {
	if t.running() {
		return nil
	}
	cmd, err := launch(temporalCommand)
	if err != nil {
		return err
	}
	exited := make(chan struct{})
	t.cmd, t.exited = cmd, exited
	go func() {
		_ = cmd.Wait()
		close(exited)
	}()
	// The update also proves that the server answers. The default retention is one day.
	return waitFor("Temporal", startTimeout, func() error {
		if err := reachable("tcp", temporalAddress); err != nil {
			return err
		}
		_, err := run("temporal", "operator", "namespace", "update", "--address="+temporalAddress, "--namespace=default",
			"--retention=720h", "--command-timeout=20s")
		return err
	})
}

// stop kills the server, as a crash would.
func (t *temporalServer) stop() {
	if t.running() {
		_ = t.cmd.Process.Kill() // fails only if it has just exited
		<-t.exited
	}
}
