package agent

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/shardwright/shardwright/internal/agentapi"
)

const (
	maxRequestBytes = 4 * mebibyte
	// readyWait keeps a probe waiting for most of its period, so that readiness shows the moment that it is reached.
	readyWait = 900 * time.Millisecond
)

// serve answers the API and the kubelet's probe until ctx ends.
func (a *agent) serve(ctx context.Context) error {
	api := http.NewServeMux()
	handle(api, agentapi.PathState, a.freshState)
	handle(api, agentapi.PathWatch, a.watch)
	handle(api, agentapi.PathFence, a.fence)
	handle(api, agentapi.PathAssign, a.assign)
	handle(api, agentapi.PathHandover, a.handover)
	handle(api, agentapi.PathCatchUp, a.catchUp)
	handle(api, agentapi.PathBlockers, a.blockers)
	handle(api, agentapi.PathRebuild, a.rebuild)
	handle(api, agentapi.PathLease, a.grant)
	handle(api, agentapi.PathRoute, a.route)
	api.HandleFunc("POST "+agentapi.PathSeed, a.serveSeed)
	probe := http.NewServeMux()
	probe.HandleFunc("GET /readyz", a.serveReady)

	apiServer, probeServer := newHTTPServer(agentapi.Port, a.onlyForUs(api)), newHTTPServer(agentapi.ProbePort, probe)
	apiServer.TLSConfig = a.identity.ServerTLS()
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return apiServer.ListenAndServeTLS("", "") })
	group.Go(probeServer.ListenAndServe)
	<-ctx.Done()
	err := errors.Join(apiServer.Close(), probeServer.Close())
	if served := group.Wait(); !errors.Is(served, http.ErrServerClosed) {
		return served
	}
	return err
}

func newHTTPServer(port int, handler http.Handler) *http.Server {
	return &http.Server{
		Addr: fmt.Sprintf(":%d", port), Handler: handler,
		ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 2 * time.Minute,
		ErrorLog: slog.NewLogLogger(slog.Default().Handler(), slog.LevelDebug),
	}
}

func (a *agent) onlyForUs(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if target := r.Header.Get(agentapi.TargetHeader); target != a.Member && target != a.Store {
			http.Error(w, "its address now belongs to "+a.Member, http.StatusMisdirectedRequest)
			return
		}
		next.ServeHTTP(w, r)
	})
}

func handle[In, Out any](mux *http.ServeMux, path string, act func(context.Context, In) (Out, error)) {
	mux.HandleFunc("POST "+path, func(w http.ResponseWriter, r *http.Request) {
		in, err := read[In](w, r)
		var out Out
		if err == nil {
			out, err = act(r.Context(), in)
		}
		if err != nil {
			http.Error(w, err.Error(), http.StatusConflict)
			return
		}
		_ = json.NewEncoder(w).Encode(out) // it fails only if the caller has gone
	})
}

func read[In any](w http.ResponseWriter, r *http.Request) (in In, err error) {
	// Reading to the end is what lets the server notice a caller that goes away.
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxRequestBytes))
	if err == nil {
		err = json.Unmarshal(body, &in)
	}
	return in, err
}

func (a *agent) serveSeed(w http.ResponseWriter, r *http.Request) {
	build, err := read[string](w, r)
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	seed, err := a.openSeed(r.Context(), build)
	if err != nil {
		http.Error(w, "it has no seed for this build of mysqld", http.StatusNotFound)
		return
	}
	defer seed.Close()
	http.ServeContent(w, r, "", time.Time{}, seed)
}

func (a *agent) serveReady(w http.ResponseWriter, r *http.Request) {
	if !a.await(r.Context(), readyWait, func() bool { return a.state().Healthy() }) {
		http.Error(w, "not ready", http.StatusServiceUnavailable)
	}
}
