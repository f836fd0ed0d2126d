package harness

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strconv"
	"sync"
	"syscall"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Process is a process in a pod's main container.
type Process struct {
	PID  int
	Name string
	// Init is true for the container's process 1.
	Init bool
}

// Path is where a file of the process's container can be reached.
func (p Process) Path(path string) string { return fmt.Sprintf("/proc/%d/root%s", p.PID, path) }

var (
	statusName = regexp.MustCompile(`(?m)^Name:\s+(.*)$`)
	statusInit = regexp.MustCompile(`(?m)^NSpid:.*\s1$`)
)

// Processes finds those of a pod's main container, by the termination log that the kubelet mounts only there.
func Processes(pod corev1.Pod) []Process {
	mount := fmt.Appendf(nil, "/%s/containers/%s/", pod.UID, pod.Spec.Containers[0].Name)
	entries, _ := os.ReadDir("/proc")
	var found []Process
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil {
			continue
		}
		// A process that ends meanwhile has nothing to read, and is left out.
		if mounts, _ := os.ReadFile("/proc/" + entry.Name() + "/mountinfo"); !bytes.Contains(mounts, mount) {
			continue
		}
		status, _ := os.ReadFile("/proc/" + entry.Name() + "/status")
		if name := statusName.FindSubmatch(status); name != nil {
			found = append(found, Process{PID: pid, Name: string(name[1]), Init: statusInit.Match(status)})
		}
	}
	return found
}

func (c *Cluster) find(pod corev1.Pod, what string, match func(Process) bool) (found Process) {
	c.t.Helper()
	Eventually(c.t, Reaction, what+" of "+pod.Name, func() error {
		all := Processes(pod)
		i := slices.IndexFunc(all, match)
		if i >= 0 {
			found = all[i]
		}
		return Expect(i >= 0, "it has only %+v", all)
	})
	return found
}

// Mysqld returns a member's server process.
func (c *Cluster) Mysqld(member string) Process {
	c.t.Helper()
	return c.find(c.Pod(member), "mysqld", func(p Process) bool { return p.Name == "mysqld" })
}

// Init returns a pod's process 1, whose death ends the container.
func (c *Cluster) Init(pod corev1.Pod) Process {
	c.t.Helper()
	return c.find(pod, "process 1", func(p Process) bool { return p.Init })
}

func (c *Cluster) signal(signal syscall.Signal, processes []Process) {
	c.t.Helper()
	for _, p := range processes {
		if err := syscall.Kill(p.PID, signal); !errors.Is(err, syscall.ESRCH) {
			require.NoError(c.t, err, "signal %+v", p)
		}
	}
	c.logf("%s: %+v", signal, processes)
}

// Kill sends SIGKILL.
func (c *Cluster) Kill(processes ...Process) {
	c.t.Helper()
	c.signal(syscall.SIGKILL, processes)
}

// Freeze sends SIGSTOP. The processes are thawed by the returned function, or when the test ends.
func (c *Cluster) Freeze(processes ...Process) (thaw func()) {
	c.t.Helper()
	c.signal(syscall.SIGSTOP, processes)
	return c.undo(func() { c.signal(syscall.SIGCONT, processes) })
}

func (c *Cluster) undo(lift func()) func() {
	once := sync.OnceFunc(lift)
	c.t.Cleanup(once)
	return once
}

// Destroy ends pods at one moment, with no chance to shut down, and deletes
// them, so that their successors start without the kubelet's back-off.
func (c *Cluster) Destroy(pods ...corev1.Pod) {
	c.t.Helper()
	var processes []Process
	for _, pod := range pods {
		c.logf("destroying %s", pod.Name)
		processes = append(processes, c.Init(pod))
		processes = append(processes, slices.DeleteFunc(Processes(pod), func(p Process) bool { return p.Init })...)
	}
	c.signal(syscall.SIGSTOP, processes)
	defer c.Kill(processes...)
	for _, pod := range pods {
		require.NoError(c.t, client.IgnoreNotFound(c.Kube.Delete(context.Background(), &pod, client.GracePeriodSeconds(1))))
	}
}
