//go:build linux

package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
)

const (
	release          = "shardwright"
	releaseNamespace = "shardwright-system"
)

// The label makes the API server refuse the chart's pods if they ever stop meeting the restricted standard.
const namespaceManifest = `apiVersion: v1
kind: Namespace
metadata:
  name: ` + releaseNamespace + `
  labels: {pod-security.kubernetes.io/enforce: restricted}
`

// install runs inside the sandbox, and brings images, CRDs and the Helm release up to date.
func install(c checkout, mysqlVersions []string) error {
	images, err := openImageStore(c)
	if err != nil {
		return err
	}
	var mainTag, nodeTag string
	var steps errgroup.Group
	steps.Go(images.ensurePause)
	steps.Go(func() (err error) {
		mainTag, err = images.ensureProduct("shardwright", "shardwright-node")
		return err
	})
	// Database pods get an image of their own, so that a change to the control plane leaves them alone.
	steps.Go(func() (err error) {
		nodeTag, err = images.ensureProduct("shardwright-node")
		return err
	})
	for _, version := range mysqlVersions {
		steps.Go(func() error { return images.ensureMySQL(version) })
	}
	steps.Go(func() error { return applyDefinitions(c) })
	if err := steps.Wait(); err != nil {
		return err
	}
	_, err = run("helm", "upgrade", release, c.path("k8s/chart"), "--install", "--namespace="+releaseNamespace,
		"--skip-crds", "--force-conflicts", "--reset-values", "--history-max=3",
		"--set-string=image.tag="+mainTag, "--set-string=nodeImage=shardwright-node:"+nodeTag,
		"--set-string=temporal.address="+temporalAddress, "--set=worker.replicas=1", "--set=watcher.replicas=1")
	if err != nil {
		return err
	}
	return awaitRollout()
}

// applyDefinitions applies the namespace and the CRDs, which Helm would install once and never update.
func applyDefinitions(c checkout) error {
	crds := "--filename=" + c.path("k8s/chart/crds")
	apply := exec.Command("kubectl", "apply", "--server-side", "--force-conflicts", "--filename=-", crds)
	apply.Stdin = strings.NewReader(namespaceManifest)
	if output, err := apply.CombinedOutput(); err != nil {
		return fmt.Errorf("apply the CRDs: %w\n%s", err, output)
	}
	return waitFor("the CRDs", startTimeout, func() error {
		_, err := run("kubectl", "wait", "--for=condition=Established", crds)
		return err
	})
}

// awaitRollout returns when the new pods are ready and the old ones, which could still take tasks, are gone.
func awaitRollout() error {
	namespace := "--namespace=" + releaseNamespace
	for _, component := range []string{"worker", "watcher"} {
		if _, err := run("kubectl", "rollout", "status", "deployment/"+release+"-"+component, namespace, "--timeout=90s"); err != nil {
			pods, podsErr := run("kubectl", "get", "pods", namespace)
			events, eventsErr := run("kubectl", "events", namespace, "--types=Warning")
			logs, logsErr := run("kubectl", "logs", namespace, "--selector=app.kubernetes.io/component="+component, "--prefix", "--tail=20", "--ignore-errors")
			fmt.Fprint(os.Stderr, pods, events, logs)
			return errors.Join(err, podsErr, eventsErr, logsErr)
		}
	}
	return waitFor("old pods to end", time.Minute, func() error {
		ending, err := run("kubectl", "get", "pods", namespace, "--output=jsonpath={.items[?(@.metadata.deletionTimestamp)].metadata.name}")
		if err == nil && ending != "" {
			err = fmt.Errorf("still running: %s", ending)
		}
		return err
	})
}
