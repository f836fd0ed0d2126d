//go:build linux

package main

import (
	"context"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"os/exec"
	"strings"
	"time"

	"golang.org/x/sys/unix"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"
)

//go:embed config
var configFiles embed.FS

// startTimeout bounds each step of a start, generously: the machine may be starved.
const startTimeout = 2 * time.Minute

// runNode runs as root of the new namespaces. It returns, and so ends the sandbox, when a component does.
// The holder has already mounted the checkout's folders when root inside may not reach them.
func runNode(c checkout, mounted bool) error {
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""); err != nil {
		return fmt.Errorf("make mounts private: %w", err)
	}
	if err := mountProc(); err != nil {
		return err
	}
	if !mounted {
		if err := c.mountFolders(0); err != nil {
			return err
		}
	}
	if err := prepareRunc(c); err != nil {
		return err
	}
	for _, step := range []func() error{prepareFiles, prepareNetwork, writeCredentials} {
		if err := step(); err != nil {
			return err
		}
	}
	failed := make(chan error, 1)
	go func() {
		if err := startComponents(failed); err != nil {
			failed <- err
		}
	}()
	return <-failed
}

// prepareRunc makes a copy of runc that finds its libraries from here. conda-forge's build has the checkout's
// absolute path as its library path, and LD_LIBRARY_PATH would be lost when runc runs itself.
func prepareRunc(c checkout) error {
	const prefix = "/run/kubernetes" // shorter than any path that it replaces
	runc, err := os.ReadFile(toolsDir + "/bin/runc")
	if err != nil {
		return err
	}
	return errors.Join(
		os.Symlink(toolsDir+"/kubernetes", prefix),
		os.Mkdir(overridesDir, 0o755),
		os.WriteFile(overridesDir+"/runc", relocate(runc, c.path(".tools/kubernetes"), prefix), 0o755),
	)
}

func prepareFiles() error {
	for _, folder := range []string{logDir, dataDir + "/lib", dataDir + "/log", volumesDir, temporalDir} {
		if err := os.MkdirAll(folder, 0o755); err != nil {
			return err
		}
	}
	config, err := fs.Sub(configFiles, "config")
	if err != nil {
		return err
	}
	return errors.Join(
		os.CopyFS(etcDir, config),
		os.Chdir(etcDir),
		useClusterDNS(),
		bind(dataDir+"/lib", "/var/lib"),
		bind(dataDir+"/log", "/var/log"),
		// The kubelet insists on shared mounts. They were private first, so nothing reaches the host.
		unix.Mount("", "/", "", unix.MS_REC|unix.MS_SHARED, ""),
	)
}

// prepareNetwork makes the pods' bridge. There is no default route, so no packet can leave.
func prepareNetwork() error {
	for _, command := range []string{
		"link set lo up",
		// Without a fixed address a bridge borrows a pod's, and loses it with that pod.
		"link add cni0 address 02:00:0a:f4:00:01 type bridge",
		"address add " + nodeIP + "/16 dev cni0",
		"link set cni0 up",
		"route add " + serviceRange + " dev cni0",
	} {
		if _, err := run("ip", strings.Fields(command)...); err != nil {
			return err
		}
	}
	// Both settings belong to this network namespace. The second sends pod-to-pod traffic through nftables.
	return errors.Join(
		unix.Sethostname([]byte(nodeName)),
		os.WriteFile(kernelSettingPath("net.ipv4.ip_forward"), []byte("1"), 0),
		os.WriteFile(kernelSettingPath("net.bridge.bridge-nf-call-iptables"), []byte("1"), 0),
	)
}

func startComponents(failed chan<- error) error {
	ctx := context.Background()
	config, err := clientcmd.BuildConfigFromFlags("", kubeconfigPath)
	if err != nil {
		return err
	}
	config.QPS = -1
	client, err := kubernetes.NewForConfig(config)
	if err != nil {
		return err
	}
	temporal := &temporalServer{}
	temporalStarted := make(chan error, 1)
	go func() { temporalStarted <- temporal.control("start") }()

	if err := launchAll(foundations, failed); err != nil {
		return err
	}
	err = waitFor("the API server", startTimeout, func() error {
		return client.Discovery().RESTClient().Get().AbsPath("/readyz").Timeout(10 * time.Second).Do(ctx).Error()
	})
	if err != nil {
		return err
	}
	if err := waitFor("containerd", startTimeout, func() error { return reachable("unix", containerdSocket) }); err != nil {
		return err
	}
	if err := errors.Join(launchAll(apiClients, failed), provideVolumes(ctx, client), <-temporalStarted); err != nil {
		return err
	}
	return serve(dataDir+"/node.sock", func(req request) (reply, net.Conn, error) {
		switch req.Verb {
		case "ping":
			return reply{}, nil, nil
		case "resolve":
			_, err := net.ResolveTCPAddr("tcp", req.Arg)
			return reply{}, nil, err
		case "dial":
			conn, err := net.DialTimeout("tcp", req.Arg, 10*time.Second)
			return reply{}, conn, err
		case "temporal":
			return reply{}, nil, temporal.control(req.Arg)
		}
		return reply{}, nil, fmt.Errorf("unknown request %q", req.Verb)
	})
}

func launchAll(commands [][]string, failed chan<- error) error {
	for _, command := range commands {
		cmd, err := launch(command)
		if err != nil {
			return err
		}
		go func() {
			_ = cmd.Wait()
			failed <- fmt.Errorf("%s ended with %s: see %[1]s.log", command[0], cmd.ProcessState)
		}()
	}
	return nil
}

// launch starts a program that writes to its own log.
func launch(command []string) (*exec.Cmd, error) {
	log, err := os.OpenFile(logDir+"/"+command[0]+".log", os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o644)
	if err != nil {
		return nil, err
	}
	defer log.Close()
	cmd := exec.Command(command[0], command[1:]...)
	cmd.Stdout, cmd.Stderr = log, log
	return cmd, cmd.Start()
}

func reachable(network, address string) error {
	conn, err := net.DialTimeout(network, address, time.Second)
	if err != nil {
		return err
	}
	return conn.Close()
}
