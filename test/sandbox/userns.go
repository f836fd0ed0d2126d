//go:build linux

package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/user"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

const (
	// firstHostID is root inside when root starts the sandbox. It must be unprivileged:
	// a kubelet that is root outside rewrites the machine's kernel settings and leaves cgroups behind.
	firstHostID = 2_000_000_000
	// idCount covers every id that pods commonly use, up to nobody.
	idCount = 65536
)

func isRoot() bool { return os.Geteuid() == 0 }

// initProcess is process 1 of a set of new namespaces.
type initProcess struct {
	*exec.Cmd
	// lifeline is its standard input. It closes when this process ends, however that happens, and init then exits.
	lifeline io.WriteCloser
}

// startInit runs this program with args as root of new namespaces.
func startInit(program string, args ...string) (*initProcess, error) {
	cmd := exec.Command(program, append([]string{"_init"}, args...)...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = "/", os.Stdout, os.Stderr
	cmd.Env = []string{"PATH=" + overridesDir + ":" + toolsDir + "/bin:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", "HOME=" + dataDir}
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags: unix.CLONE_NEWUSER | unix.CLONE_NEWNS | unix.CLONE_NEWPID | unix.CLONE_NEWNET | unix.CLONE_NEWUTS | unix.CLONE_NEWIPC,
	}
	if isRoot() {
		ids := []syscall.SysProcIDMap{{ContainerID: 0, HostID: firstHostID, Size: idCount}}
		cmd.SysProcAttr.UidMappings, cmd.SysProcAttr.GidMappings = ids, ids
		cmd.SysProcAttr.GidMappingsEnableSetgroups = true
		cmd.SysProcAttr.Credential = &syscall.Credential{}
	}
	lifeline, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, fmt.Errorf("create a user namespace: %w", err)
	}
	if !isRoot() {
		pid := cmd.Process.Pid
		err = errors.Join(mapIDs("newuidmap", "/etc/subuid", pid, os.Getuid()), mapIDs("newgidmap", "/etc/subgid", pid, os.Getgid()))
	}
	if err == nil {
		_, err = lifeline.Write([]byte{0})
	}
	if err != nil {
		return nil, errors.Join(err, lifeline.Close())
	}
	return &initProcess{Cmd: cmd, lifeline: lifeline}, nil
}

// mapIDs makes the caller root inside, and gives its subordinate ids to the pods.
func mapIDs(helper, ranges string, pid, own int) error {
	first, err := subordinateIDs(ranges)
	if err != nil {
		return err
	}
	_, err = run(helper, strconv.Itoa(pid), "0", strconv.Itoa(own), "1", "1", first, strconv.Itoa(idCount-1))
	return err
}

// subordinateIDs returns the first id of a range of the caller's that is large enough.
func subordinateIDs(path string) (string, error) {
	me, err := user.Current()
	if err != nil {
		return "", err
	}
	ranges, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, os.ErrNotExist) {
		return "", err
	}
	for line := range strings.Lines(string(ranges)) {
		fields := strings.Split(strings.TrimSpace(line), ":")
		if len(fields) != 3 || (fields[0] != me.Username && fields[0] != me.Uid) {
			continue
		}
		if count, err := strconv.Atoi(fields[2]); err == nil && count >= idCount-1 {
			return fields[1], nil
		}
	}
	return "", fmt.Errorf("%s gives %s no range of %d ids: sudo usermod --add-subuids 1000000-1065535 --add-subgids 1000000-1065535 %[2]s",
		path, me.Username, idCount)
}

// runInit is process 1. It waits for its id mapping, because only a program started after that has
// root's capabilities. Then it starts one child, and reaps orphans until that child or the lifeline ends.
func runInit(args []string) error {
	if _, err := io.ReadFull(os.Stdin, make([]byte, 1)); err != nil {
		return fmt.Errorf("wait for the id mapping: %w", err)
	}
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin)
		os.Exit(1)
	}()
	child := exec.Command(os.Args[0], args...)
	child.Stdout, child.Stderr = os.Stdout, os.Stderr
	if err := child.Start(); err != nil {
		return err
	}
	for {
		var state syscall.WaitStatus
		pid, err := syscall.Wait4(-1, &state, 0, nil)
		if err != nil && !errors.Is(err, syscall.EINTR) {
			return err
		}
		if pid == child.Process.Pid {
			return exitCodeOf(state)
		}
	}
}

// exitCodeOf follows the shell's convention for a process that a signal ended.
func exitCodeOf(state syscall.WaitStatus) exitCode {
	if state.Signaled() {
		return exitCode(128 + int(state.Signal()))
	}
	return exitCode(state.ExitStatus())
}
