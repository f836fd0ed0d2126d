//go:build linux

package main

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// up starts the sandbox unless it runs, then brings its images and the chart up to date.
func up(c checkout, mysqlVersions []string) error {
	if err := os.MkdirAll(c.path(".sandbox"), 0o700); err != nil {
		return err
	}
	turn, err := lock(c.path(".sandbox/up.lock"), 10*time.Minute)
	if err != nil {
		return err
	}
	defer turn.Close()
	if _, err := currentStatus(c); errors.Is(err, errNotRunning) {
		if err := start(c); err != nil {
			return err
		}
	}
	if err := execInside(c, append([]string{c.self(), "_install"}, mysqlVersions...)); err != nil {
		return err
	}
	return printStatus(c)
}

func start(c checkout) error {
	if err := check(c); err != nil {
		return err
	}
	// A reboot or a kill leaves data behind.
	if err := down(c); err != nil {
		return err
	}
	fmt.Println("Starting Kubernetes and Temporal")
	log, err := os.Create(c.holderLog())
	if err != nil {
		return err
	}
	defer log.Close()
	holder := exec.Command(c.self(), "_hold")
	holder.Dir, holder.Stdout, holder.Stderr = "/", log, log
	holder.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if isRoot() {
		holder.SysProcAttr.Unshareflags = unix.CLONE_NEWNS
	}
	if err := holder.Start(); err != nil {
		return fmt.Errorf("create a mount namespace (in a container, that needs --privileged): %w", err)
	}
	exited := make(chan error, 1)
	go func() { exited <- holder.Wait() }()
	// Every step of the holder's start has a deadline, after which it exits.
	for {
		select {
		case <-exited:
			cause, _ := os.ReadFile(c.holderLog())
			return fmt.Errorf("could not start; the logs are in %s/log\n%s", c.state(), cause)
		case <-time.After(50 * time.Millisecond):
			if _, err := currentStatus(c); err == nil {
				return nil
			}
		}
	}
}

// down ends every process of the sandbox and deletes its data. The components' logs stay.
func down(c checkout) error {
	if _, err := os.Stat(c.state()); errors.Is(err, os.ErrNotExist) {
		return nil
	}
	if os.Getenv(insideVariable) != "" {
		return errors.New("run `down` from outside the sandbox")
	}
	// The holder may exit before it replies, or still be starting; its lock tells when it is gone.
	var stopped *os.File
	err := waitFor("the sandbox to stop", 5*time.Minute, func() (err error) {
		_, _ = ask(c.holderSocket(), request{Verb: "down"})
		if stopped, err = lock(c.path(".sandbox/holder.lock"), time.Second); errors.Is(err, os.ErrPermission) {
			return nil
		}
		return err
	})
	if err != nil {
		return err
	}
	if stopped == nil {
		return errors.New("it belongs to another user")
	}
	defer stopped.Close()
	if err := errors.Join(os.RemoveAll(c.holderSocket()), os.RemoveAll(c.path(hostKubeconfig))); err != nil {
		return err
	}
	if err := os.RemoveAll(c.data()); err == nil || isRoot() {
		return err
	}
	// Pods' files belong to subordinate ids, which an ordinary user commands only inside a user namespace.
	cleaner, err := startInit(c.self(), "_clean")
	if err != nil {
		return err
	}
	return cleaner.Wait()
}

func currentStatus(c checkout) (status, error) {
	rep, err := ask(c.holderSocket(), request{Verb: "status"})
	return rep.Status, err
}

func printStatus(c checkout) error {
	s, err := currentStatus(c)
	if err != nil {
		return err
	}
	fmt.Printf("Kubernetes API  https://%s\n", s.API)
	fmt.Printf("Kubeconfig      %s\n", c.path(hostKubeconfig))
	fmt.Printf("Temporal UI     http://%s\n", s.TemporalUI)
	fmt.Printf("Temporal gRPC   %s\n", s.Temporal)
	for _, target := range slices.Sorted(maps.Keys(s.Forwards)) {
		fmt.Printf("Forward         %s to %s\n", s.Forwards[target], target)
	}
	return nil
}

// lock takes an exclusive lock, which lasts until the file is closed or the process ends.
func lock(path string, timeout time.Duration) (*os.File, error) {
	file, err := os.OpenFile(path, os.O_CREATE|os.O_RDWR, 0o600)
	if err != nil {
		return nil, err
	}
	err = waitFor("the lock "+path, timeout, func() error { return unix.Flock(int(file.Fd()), unix.LOCK_EX|unix.LOCK_NB) })
	if err != nil {
		file.Close()
		return nil, err
	}
	return file, nil
}

// waitFor polls until try succeeds. At the deadline, it reports the last failure as the cause.
func waitFor(what string, timeout time.Duration, try func() error) error {
	deadline := time.Now().Add(timeout)
	for pause := 20 * time.Millisecond; ; pause = min(2*pause, 250*time.Millisecond) {
		err := try()
		if err == nil {
			return nil
		}
		if time.Now().After(deadline) {
			return fmt.Errorf("waited %s for %s: %w", timeout, what, err)
		}
		time.Sleep(pause)
	}
}
