package main

import (
	"bufio"
	"bytes"
	"context"
	"database/sql"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"time"

	driver "github.com/go-sql-driver/mysql"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/shardwright/shardwright/k8s/api/v1alpha1"
)

// readyDeadline leaves time for kind to pull the MySQL image.
const readyDeadline = 10 * time.Minute

func inSandbox() bool { return os.Getenv("SHARDWRIGHT_SANDBOX") != "" }

func kubectl(ctx context.Context, args ...string) (string, error) {
	var stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, "kubectl", append([]string{"--request-timeout=30s"}, args...)...)
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("kubectl %s: %w: %s", strings.Join(args, " "), err, bytes.TrimSpace(stderr.Bytes()))
	}
	return strings.TrimSpace(string(out)), nil
}

func get[T any](ctx context.Context, kind, name string) (object T, err error) {
	out, err := kubectl(ctx, "get", kind, name, "-o", "json")
	if err == nil {
		err = json.Unmarshal([]byte(out), &object)
	}
	return object, err
}

// awaitReady prints each step of the running operation until the spec is in effect.
func awaitReady(ctx context.Context) (v1alpha1.SQLCluster, error) {
	shown := ""
	for start := time.Now(); ; time.Sleep(500 * time.Millisecond) {
		c, err := get[v1alpha1.SQLCluster](ctx, "sqlcluster", cluster)
		if err != nil {
			return c, err
		}
		line := "waiting for the watcher"
		if ready := meta.FindStatusCondition(c.Status.Conditions, v1alpha1.ConditionReady); ready != nil && ready.ObservedGeneration == c.Generation {
			if ready.Status == metav1.ConditionTrue {
				say("%s is ready, with %d nodes", cluster, c.Status.Nodes)
				return c, nil
			}
			line = fmt.Sprintf("%s: %s", c.Status.Phase, ready.Message)
		}
		if op := c.Status.Operation; op != nil {
			line = strings.TrimSuffix(fmt.Sprintf("%s %s %s: %s", op.Type, op.Progress, op.Step, op.WaitingFor), ": ")
		}
		if c.Status.Phase == v1alpha1.Failed || time.Since(start) > readyDeadline {
			return c, fmt.Errorf("%s did not become ready: %s", cluster, line)
		}
		if line != shown {
			say("%s", line)
			shown = line
		}
	}
}

// connect logs in as the admin account.
func connect(ctx context.Context) (db *sql.DB, disconnect func(), err error) {
	secret, err := get[corev1.Secret](ctx, "secret", v1alpha1.AdminSecret(cluster))
	if err != nil {
		return nil, nil, err
	}
	address, stop, err := reachService(ctx)
	if err != nil {
		return nil, nil, err
	}
	config := driver.NewConfig()
	config.Net, config.Addr, config.Timeout = "tcp", address, 5*time.Second
	config.User, config.Passwd = string(secret.Data["username"]), string(secret.Data["password"])
	connector, err := driver.NewConnector(config)
	if err != nil {
		stop()
		return nil, nil, err
	}
	db = sql.OpenDB(connector)
	disconnect = func() {
		_ = db.Close()
		stop()
	}
	// kube-proxy learns of a new Service's endpoints a moment after they are ready.
	for start := time.Now(); ; time.Sleep(200 * time.Millisecond) {
		if err = db.PingContext(ctx); err == nil {
			return db, disconnect, nil
		}
		if ctx.Err() != nil || time.Since(start) > 30*time.Second {
			disconnect()
			return nil, nil, fmt.Errorf("log in at %s: %w", address, err)
		}
	}
}

var forwarding = regexp.MustCompile(`127\.0\.0\.1:\d+`)

// reachService forwards a port outside the sandbox, where a cluster IP means nothing.
func reachService(ctx context.Context) (address string, stop func(), err error) {
	if inSandbox() {
		service, err := get[corev1.Service](ctx, "service", cluster)
		return net.JoinHostPort(service.Spec.ClusterIP, "3306"), func() {}, err
	}
	cmd := exec.CommandContext(ctx, "kubectl", "port-forward", "--address", "127.0.0.1", "service/"+cluster, ":3306")
	cmd.Stderr = os.Stderr
	stdout, err := cmd.StdoutPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return "", nil, fmt.Errorf("start kubectl port-forward: %w", err)
	}
	stop = func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	}
	line, _ := bufio.NewReader(stdout).ReadString('\n')
	if address = forwarding.FindString(line); address == "" {
		stop()
		return "", nil, fmt.Errorf("kubectl port-forward named no port: %q", line)
	}
	// kubectl prints a line for each connection, and would block on a full pipe.
	go func() { _, _ = io.Copy(io.Discard, stdout) }()
	return address, stop, nil
}
