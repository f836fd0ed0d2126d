//go:build mysql && bench

package gatewaybench

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"runtime/pprof"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/shardwright/shardwright/internal/gateway"
	"github.com/shardwright/shardwright/internal/gateway/config"
	"github.com/shardwright/shardwright/internal/gateway/gatewaytest"
	"github.com/shardwright/shardwright/internal/gateway/session"
	"github.com/shardwright/shardwright/internal/mysqltest"
	"github.com/shardwright/shardwright/internal/pki"
	"github.com/shardwright/shardwright/internal/route"
)

// gatewayVariable turns the test program into a gateway, which needs a process of its own to be measured.
const gatewayVariable = "SHARDWRIGHT_BENCH_GATEWAY"

type gatewaySpec struct {
	Addr, TLSDir, MetadataStore, Profile string
	Stores                               map[string]string
}

func serveGateway(encoded string) error {
	var spec gatewaySpec
	if err := json.Unmarshal([]byte(encoded), &spec); err != nil {
		return err
	}
	identity, err := pki.Load(spec.TLSDir)
	if err != nil {
		return err
	}
	slog.SetLogLoggerLevel(slog.LevelWarn)
	g := gateway.Gateway{
		Name: "bench", Identity: identity, Audit: io.Discard, Limits: session.DefaultLimits,
		Config: func() (config.Config, error) { return config.Config{MetadataStore: spec.MetadataStore}, nil },
		Follow: func(_ context.Context, store string) *route.Store { return route.Fixed(spec.Stores[store]).Store },
	}
	if err := gatewaytest.Listen(&g); err != nil {
		return err
	}
	_ = g.SQL.Close()
	if g.SQL, err = net.Listen("tcp", spec.Addr); err != nil {
		return err
	}
	if spec.Profile != "" {
		file, err := os.Create(spec.Profile)
		if err == nil {
			err = pprof.StartCPUProfile(file)
		}
		if err != nil {
			return err
		}
		defer pprof.StopCPUProfile()
	}
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	go gateway.FitProcessors(ctx)
	return g.Serve(ctx)
}

// proxy is a way to reach a server. A direct connection has no process.
type proxy struct {
	name, addr string
	pid        int
}

func start(t *testing.T, name, addr string, cmd *exec.Cmd) proxy {
	t.Helper()
	cmd.Stderr = os.Stderr
	mysqltest.DieWithParent(cmd)
	require.NoError(t, cmd.Start())
	t.Cleanup(func() {
		_ = cmd.Process.Signal(syscall.SIGTERM)
		_ = cmd.Wait()
	})
	db := open(t, addr, "", false)
	defer db.Close()
	require.Eventually(t, func() bool { return db.Ping() == nil }, time.Minute, 5*time.Millisecond, name)
	return proxy{name: name, addr: addr, pid: cmd.Process.Pid}
}

func startGateway(t *testing.T) proxy {
	t.Helper()
	addr, err := mysqltest.FreeAddr()
	require.NoError(t, err)
	spec := gatewaySpec{Addr: addr, TLSDir: cluster.Fleet.TLSDir, MetadataStore: cluster.Metadata.Name, Profile: *profile, Stores: map[string]string{}}
	for _, store := range append([]*gatewaytest.Store{cluster.Metadata}, cluster.Nodes...) {
		spec.Stores[store.Name] = store.Addr
	}
	encoded, err := json.Marshal(spec)
	require.NoError(t, err)
	self, err := os.Executable()
	require.NoError(t, err)
	cmd := exec.Command(self)
	cmd.Env = append(os.Environ(), gatewayVariable+"="+string(encoded))
	return start(t, "gateway", addr, cmd)
}

// startHAProxy runs it in TCP mode, with its defaults for threads and buffers.
func startHAProxy(t *testing.T, server string) proxy {
	t.Helper()
	addr, err := mysqltest.FreeAddr()
	require.NoError(t, err)
	file := filepath.Join(t.TempDir(), "haproxy.cfg")
	require.NoError(t, os.WriteFile(file, fmt.Appendf(nil, `global
  maxconn 1000
listen mysql
  mode tcp
  bind %s
  timeout connect 5s
  timeout client 1h
  timeout server 1h
  server node %s
`, addr, server), 0o600))
	return start(t, "HAProxy", addr, exec.Command("haproxy", "-db", "-f", file))
}

// cpu is the processor time that the proxy has used.
func (p proxy) cpu(t *testing.T) time.Duration {
	t.Helper()
	if p.pid == 0 {
		return 0
	}
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", p.pid))
	require.NoError(t, err)
	const userField, systemField, tick = 11, 12, 10 * time.Millisecond
	fields := strings.Fields(string(stat[strings.LastIndexByte(string(stat), ')')+1:]))
	return time.Duration(number(t, fields[userField])+number(t, fields[systemField])) * tick
}

// memory returns a line of the process's status, such as VmRSS, in KiB.
func (p proxy) memory(t *testing.T, line string) float64 {
	t.Helper()
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.pid))
	require.NoError(t, err)
	_, rest, _ := strings.Cut(string(status), line+":")
	return number(t, strings.Fields(rest)[0])
}

func number(t *testing.T, text string) float64 {
	t.Helper()
	n, err := strconv.ParseFloat(text, 64)
	require.NoError(t, err)
	return n
}
