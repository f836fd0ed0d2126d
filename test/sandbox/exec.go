//go:build linux

package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// A command joins the sandbox's network and processes, but keeps the caller's view of the files and the
// caller's rights to them. So it can read the checkout and a test binary in a private folder, wherever they are.

// insideVariable is set for commands that run inside.
const insideVariable = "SHARDWRIGHT_SANDBOX"

func execInside(c checkout, command []string) error {
	if os.Getenv(insideVariable) != "" {
		return become(command)
	}
	s, err := currentStatus(c)
	if err != nil {
		return err
	}
	pid := strconv.Itoa(s.InitPID)
	if isRoot() {
		return join(pid, command)
	}
	// An ordinary user has the right to join only from inside the user namespace, which a program with threads cannot enter.
	return relayTo(exec.Command("nsenter", append([]string{"--target", pid, "--user", "--preserve-credentials", "--", c.self(), "_join", pid}, command...)...))
}

// join runs a command as a child in the namespaces of a process.
func join(pid string, command []string) error {
	// The thread stays locked, so that nothing else ever runs in the namespaces that it joins.
	runtime.LockOSThread()
	for _, kind := range []string{"net", "uts", "pid"} {
		namespace, err := os.Open("/proc/" + pid + "/ns/" + kind)
		if err != nil {
			return err
		}
		if err := errors.Join(unix.Setns(int(namespace.Fd()), 0), namespace.Close()); err != nil {
			return fmt.Errorf("join the %s namespace: %w", kind, err)
		}
	}
	self, err := os.Executable()
	if err != nil {
		return err
	}
	cmd := exec.Command(self, append([]string{"_enter"}, command...)...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Unshareflags: unix.CLONE_NEWNS}
	return relayTo(cmd)
}

// relayTo runs a child that gets this process's input, output and signals, and returns its exit code.
func relayTo(cmd *exec.Cmd) error {
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	if cmd.SysProcAttr == nil {
		runtime.LockOSThread()
		cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	}
	signals := make(chan os.Signal, 8)
	signal.Notify(signals, unix.SIGHUP, unix.SIGINT, unix.SIGQUIT, unix.SIGTERM, unix.SIGUSR1, unix.SIGUSR2)
	defer signal.Stop(signals)
	if err := cmd.Start(); err != nil {
		return err
	}
	go func() {
		for received := range signals {
			// A terminal sends Ctrl-C to the child itself, and many programs take a second one as "quit now".
			if received != unix.SIGINT || !inForeground() {
				_ = cmd.Process.Signal(received)
			}
		}
	}()
	err := cmd.Wait()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		return exitCodeOf(exit.Sys().(syscall.WaitStatus))
	}
	return err
}

func inForeground() bool {
	group, err := unix.IoctlGetInt(int(os.Stdin.Fd()), unix.TIOCGPGRP)
	return err == nil && group == unix.Getpgrp()
}

// enter prepares a private mount namespace and the environment, and becomes the command.
func enter(c checkout, command []string) error {
	// SIGKILL cannot be forwarded. Go's own Pdeathsig does not work across PID namespaces.
	runtime.LockOSThread()
	if err := unix.Prctl(unix.PR_SET_PDEATHSIG, uintptr(unix.SIGKILL), 0, 0, 0); err != nil {
		return err
	}
	if err := mountProc(); err != nil {
		return err
	}
	if err := c.mountFolders(0); err != nil {
		return err
	}
	if err := useClusterDNS(); err != nil {
		return err
	}
	var err error
	for _, variable := range os.Environ() {
		// Settings meant for the outside would send clients to servers that cannot be reached from here.
		name, _, _ := strings.Cut(variable, "=")
		if strings.HasSuffix(strings.ToLower(name), "_proxy") || strings.HasPrefix(name, "TEMPORAL_") || strings.HasPrefix(name, "HELM_KUBE") {
			err = errors.Join(err, os.Unsetenv(name))
		}
	}
	for name, value := range map[string]string{
		insideVariable:         "1",
		"PATH":                 c.path("bin") + ":" + c.path(".tools/bin") + ":" + os.Getenv("PATH"),
		"KUBECONFIG":           kubeconfigPath,
		"KUBECACHEDIR":         dataDir + "/kubectl-cache",
		"TEMPORAL_ADDRESS":     temporalAddress,
		"TEMPORAL_NAMESPACE":   "default",
		"CONTAINERD_ADDRESS":   containerdSocket,
		"CONTAINERD_NAMESPACE": "k8s.io",
	} {
		err = errors.Join(err, os.Setenv(name, value))
	}
	if err != nil {
		return err
	}
	return become(command)
}

func become(command []string) error {
	path, err := exec.LookPath(command[0])
	if err != nil {
		fmt.Fprintln(os.Stderr, "sandbox:", err)
		return exitCode(127)
	}
	return fmt.Errorf("run %s: %w", path, syscall.Exec(path, command, os.Environ()))
}

func mountProc() error {
	if err := unix.Mount("proc", "/proc", "proc", unix.MS_NOSUID|unix.MS_NODEV|unix.MS_NOEXEC, ""); err != nil {
		return fmt.Errorf("mount /proc: %w", err)
	}
	return nil
}
