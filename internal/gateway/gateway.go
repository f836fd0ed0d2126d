// Package gateway is the program that makes a cluster look like one MySQL server.
package gateway

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"os"
	"strconv"
	"sync"
	"time"

	"github.com/shardwright/shardwright/internal/agentapi"
	"github.com/shardwright/shardwright/internal/gateway/cluster"
	"github.com/shardwright/shardwright/internal/gateway/config"
	"github.com/shardwright/shardwright/internal/gateway/session"
	"github.com/shardwright/shardwright/internal/mysql"
	"github.com/shardwright/shardwright/internal/pki"
	"github.com/shardwright/shardwright/internal/route"
)

// The ports of a gateway besides MySQL's.
const (
	HealthPort = 8080
	PeerPort   = 8443
)

const (
	// lateClients is how long a stopping gateway still accepts, since Services take a moment to forget it.
	lateClients = time.Second
	// drainTime ends within the pod's grace period of 30 seconds.
	drainTime = 25 * time.Second
	// readyWait lets one probe see the moment at which the gateway becomes ready.
	readyWait = 900 * time.Millisecond
)

// Options are what a gateway's pod gives it.
type Options struct {
	// Name is the pod's.
	Name, PodIP        string
	ConfigFile, TLSDir string
}

// Run serves in a pod until ctx ends, and then drains.
func Run(ctx context.Context, options Options) error {
	if options.Name == "" || net.ParseIP(options.PodIP) == nil {
		return fmt.Errorf("a gateway needs its pod's name and IP address, and got %q and %q", options.Name, options.PodIP)
	}
	identity, err := pki.Load(options.TLSDir)
	if err != nil {
		return err
	}
	agents := agentapi.NewClient(identity.ClientTLS(), nil)
	g := Gateway{
		Name: options.Name, Identity: identity, Audit: os.Stdout, Limits: session.DefaultLimits,
		PeerAddress: net.JoinHostPort(options.PodIP, strconv.Itoa(PeerPort)), LateClients: lateClients,
		Config: func() (config.Config, error) { return config.Load(options.ConfigFile) },
		Follow: func(ctx context.Context, store string) *route.Store {
			return route.Follow(ctx, route.Options{Store: store, Gateway: options.Name, Agents: agents})
		},
	}
	for port, listener := range map[int]*net.Listener{mysql.Port: &g.SQL, HealthPort: &g.Health, PeerPort: &g.Peer} {
		if *listener, err = net.Listen("tcp", ":"+strconv.Itoa(port)); err != nil {
			return err
		}
	}
	go FitProcessors(ctx)
	return g.Serve(ctx)
}

// Gateway is a gateway with all its dependencies given.
type Gateway struct {
	Name     string
	Identity *pki.Identity
	Config   func() (config.Config, error)
	Follow   func(ctx context.Context, store string) *route.Store
	// SQL, Health and Peer are TCP listeners, which Serve closes. Other gateways reach Peer at PeerAddress.
	SQL, Health, Peer net.Listener
	PeerAddress       string
	Audit             io.Writer
	Limits            session.Limits
	LateClients       time.Duration
}

// Serve serves until ctx ends, and then drains.
func (g Gateway) Serve(ctx context.Context) error {
	// Sessions need the cluster until the last has gone.
	lifetime, end := context.WithCancel(context.WithoutCancel(ctx))
	defer end()
	view, err := cluster.New(lifetime, cluster.Options{
		Name: g.Name, Address: g.PeerAddress, Config: g.Config, Follow: g.Follow, TLS: g.Identity.ClientTLS(),
	})
	if err != nil {
		return err
	}
	peers := newPeers(view, g.Identity.ClientTLS())
	defer peers.client.CloseIdleConnections()
	sessions, err := session.NewServer(lifetime, session.Options{
		Cluster: view, Peers: peers, Audit: g.Audit, Limits: g.Limits,
		ClientTLS: g.Identity.PublicTLS(), BackendTLS: g.Identity.AnonymousTLS(), LoginKey: g.Identity.LoginKey(),
	})
	if err != nil {
		return err
	}

	var running sync.WaitGroup
	following, stopFollowing := context.WithCancel(lifetime)
	health := &http.Server{Handler: healthHandler(ctx, view.Ready()), ReadHeaderTimeout: 5 * time.Second}
	peer := &http.Server{Handler: peerHandler(view, sessions), TLSConfig: g.Identity.ServerTLS(), ReadHeaderTimeout: 5 * time.Second}
	running.Go(func() { view.Run(following) })
	running.Go(func() { _ = health.Serve(g.Health) })
	running.Go(func() { _ = peer.ServeTLS(g.Peer, "", "") })
	running.Go(func() { accept(g.SQL, sessions) })

	<-ctx.Done()
	slog.Info("draining")
	time.Sleep(g.LateClients)
	closeErr := g.SQL.Close()
	draining, cancel := context.WithTimeout(lifetime, drainTime)
	defer cancel()
	sessions.Drain(draining)
	stopFollowing()
	err = errors.Join(closeErr, health.Close(), peer.Close())
	running.Wait()
	return err
}

func accept(listener net.Listener, sessions *session.Server) {
	for {
		conn, err := listener.Accept()
		switch {
		case errors.Is(err, net.ErrClosed):
			return
		case err != nil:
			// Such as too many open files, which passes when clients leave.
			slog.Warn("cannot accept a client", "cause", err)
			time.Sleep(100 * time.Millisecond)
		default:
			go sessions.Serve(conn.(*net.TCPConn))
		}
	}
}

func healthHandler(serving context.Context, ready <-chan struct{}) http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /healthz", func(http.ResponseWriter, *http.Request) {})
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		select {
		case <-ready:
			if serving.Err() != nil {
				http.Error(w, "stopping", http.StatusServiceUnavailable)
			}
		case <-time.After(readyWait):
			http.Error(w, "waiting for the metadata database, the admin account and a storage node", http.StatusServiceUnavailable)
		}
	})
	return mux
}
