//go:build linux

package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
)

// Paths and addresses inside the sandbox. The files in config/ use the same ones.
const (
	toolsDir = "/run/sandbox/tools"
	stateDir = "/run/sandbox/state"
	dataDir  = stateDir + "/data"
	logDir   = stateDir + "/log"
	etcDir   = dataDir + "/etc"

	overridesDir     = "/run/bin" // first on the node's PATH
	kubeconfigPath   = etcDir + "/kubeconfig"
	containerdSocket = dataDir + "/containerd.sock"

	nodeName        = "node-1"
	nodeIP          = "10.244.0.1"
	serviceRange    = "10.96.0.0/16"
	apiAddress      = nodeIP + ":6443"
	temporalAddress = nodeIP + ":7233"
	temporalUI      = nodeIP + ":8233"
)

// checkout is the root folder of the source tree. Each one has its own sandbox.
type checkout string

func findCheckout() (checkout, error) {
	self, err := os.Executable()
	if err != nil {
		return "", fmt.Errorf("find the checkout: %w", err)
	}
	return checkout(filepath.Dir(filepath.Dir(self))), nil
}

func (c checkout) path(name string) string { return filepath.Join(string(c), name) }
func (c checkout) self() string            { return c.path("bin/sandbox") }
func (c checkout) state() string           { return c.path(".sandbox/state") }
func (c checkout) data() string            { return c.path(".sandbox/state/data") }
func (c checkout) holderSocket() string    { return c.path(".sandbox/holder.sock") }
func (c checkout) nodeSocket() string      { return c.path(".sandbox/state/data/node.sock") }
func (c checkout) holderLog() string       { return c.path(".sandbox/sandbox.log") }

// mountFolders replaces /run, in the caller's private mount namespace, with one that holds the tools and the state.
// Those paths are short enough for Unix sockets, and do not pass through folders that only the checkout's owner can read.
func (c checkout) mountFolders(owner int) error {
	root, err := os.Open(string(c))
	if err != nil {
		return err
	}
	defer root.Close()
	if err := unix.Mount("tmpfs", "/run", "tmpfs", 0, fmt.Sprintf("mode=755,uid=%d,gid=%[1]d", owner)); err != nil {
		return fmt.Errorf("mount /run: %w", err)
	}
	folders := map[string]string{".tools": toolsDir, ".sandbox/state": stateDir}
	if strings.HasPrefix(string(c), "/run/") {
		folders["."] = string(c)
	}
	for source, target := range folders {
		if err := os.MkdirAll(target, 0o755); err != nil {
			return err
		}
		if err := bind(throughDescriptor(root, source), target); err != nil {
			return err
		}
	}
	return nil
}

// useClusterDNS makes CoreDNS the only resolver of the caller's mount namespace.
func useClusterDNS() error {
	const path = "/etc/resolv.conf"
	// systemd and NetworkManager make this a link into /run, which is now empty.
	if target, err := os.Readlink(path); err == nil {
		if !filepath.IsAbs(target) {
			target = filepath.Join("/etc", target)
		}
		if strings.HasPrefix(target, "/run/") {
			if err := os.MkdirAll(filepath.Dir(target), 0o755); err != nil {
				return err
			}
			return os.Symlink(etcDir+"/resolv.conf", target)
		}
	}
	return bind(etcDir+"/resolv.conf", path)
}

func bind(source, target string) error {
	if err := unix.Mount(source, target, "", unix.MS_BIND|unix.MS_REC, ""); err != nil {
		return fmt.Errorf("mount %s: %w", target, err)
	}
	return nil
}

// throughDescriptor names a file in an open folder, however long or hidden the folder's own path is.
func throughDescriptor(folder *os.File, name string) string {
	return fmt.Sprintf("/proc/self/fd/%d/%s", folder.Fd(), name)
}
