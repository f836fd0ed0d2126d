//go:build linux

package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"

	"golang.org/x/sys/unix"
)

// check reports the first thing that this machine lacks, in one line that says how to get it.
func check(c checkout) error {
	type program struct{ name, pkg string }
	programs := []program{{"mount", "mount"}, {"ldd", "libc-bin"}}
	if !isRoot() {
		programs = append(programs, program{"nsenter", "util-linux"}, program{"newuidmap", "uidmap"}, program{"newgidmap", "uidmap"})
	}
	for _, p := range programs {
		if _, err := exec.LookPath(p.name); err != nil {
			return fmt.Errorf("%s is needed: sudo apt-get install %s", p.name, p.pkg)
		}
	}
	if kernelSetting("user.max_user_namespaces") == "0" {
		return errors.New("user namespaces are off: sudo sysctl user.max_user_namespaces=1024")
	}
	if kernelSetting("net.bridge.bridge-nf-call-iptables") == "" {
		return errors.New("the kernel must filter bridged traffic: sudo modprobe br_netfilter")
	}
	var disk unix.Statfs_t
	if err := unix.Statfs(string(c), &disk); err == nil && disk.Type == unix.OVERLAYFS_SUPER_MAGIC {
		return errors.New("containers cannot be stored on overlayfs: put the checkout on a volume")
	}
	if isRoot() {
		return nil
	}
	if kernelSetting("kernel.unprivileged_userns_clone") == "0" {
		return errors.New("user namespaces are for root only: sudo sysctl kernel.unprivileged_userns_clone=1")
	}
	if kernelSetting("kernel.apparmor_restrict_unprivileged_userns") == "1" {
		return errors.New("AppArmor restricts user namespaces: run as root, or sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0")
	}
	if _, err := subordinateIDs("/etc/subuid"); err != nil {
		return err
	}
	_, err := subordinateIDs("/etc/subgid")
	return err
}

// kernelSetting is empty when this kernel has no such setting.
func kernelSetting(name string) string {
	value, _ := os.ReadFile(kernelSettingPath(name))
	return strings.TrimSpace(string(value))
}

func kernelSettingPath(name string) string { return "/proc/sys/" + strings.ReplaceAll(name, ".", "/") }
