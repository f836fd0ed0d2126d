package gateway

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/shardwright/shardwright/internal/gateway/cluster"
	"github.com/shardwright/shardwright/internal/gateway/session"
	"github.com/shardwright/shardwright/internal/gateway/wire"
	"github.com/shardwright/shardwright/internal/metadb"
)

// Gateways call each other under mutual TLS, for what concerns another's sessions or view.
const (
	killPath      = "/v1/kill"
	processesPath = "/v1/processes"
	refreshPath   = "/v1/refresh"
)

const (
	peerTimeout = 5 * time.Second
	// refreshTimeout is short, because a gateway that does not answer still polls.
	refreshTimeout = time.Second
)

// peerReply answers any call.
type peerReply struct {
	Refusal   *wire.Error       `json:"refusal,omitempty"`
	Processes []session.Process `json:"processes,omitempty"`
}

func peerHandler(view *cluster.Cluster, sessions *session.Server) http.Handler {
	mux := http.NewServeMux()
	handle := func(path string, do func(*http.Request) (peerReply, error)) {
		mux.HandleFunc("POST "+path, func(w http.ResponseWriter, r *http.Request) {
			reply, err := do(r)
			if reply.Refusal, _ = errors.AsType[*wire.Error](err); err != nil && reply.Refusal == nil {
				http.Error(w, err.Error(), http.StatusServiceUnavailable)
				return
			}
			_ = json.NewEncoder(w).Encode(reply)
		})
	}
	handle(killPath, func(r *http.Request) (peerReply, error) {
		var request session.KillRequest
		if err := json.NewDecoder(r.Body).Decode(&request); err != nil {
			return peerReply{}, err
		}
		return peerReply{}, sessions.Kill(r.Context(), request)
	})
	handle(processesPath, func(*http.Request) (peerReply, error) { return peerReply{Processes: sessions.Processes()}, nil })
	handle(refreshPath, func(r *http.Request) (peerReply, error) {
		_, err := view.Refresh(r.Context())
		return peerReply{}, err
	})
	return mux
}

// peers implements session.Peers.
type peers struct {
	view   *cluster.Cluster
	client *http.Client
}

func newPeers(view *cluster.Cluster, config *tls.Config) *peers {
	return &peers{view: view, client: &http.Client{
		Timeout: peerTimeout, Transport: &http.Transport{TLSClientConfig: config, IdleConnTimeout: time.Minute},
	}}
}

func (p *peers) call(ctx context.Context, peer metadb.Gateway, path string, body []byte) (reply peerReply, err error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, "https://"+peer.Address+path, bytes.NewReader(body))
	if err != nil {
		return reply, err
	}
	response, err := p.client.Do(request)
	if err != nil {
		return reply, fmt.Errorf("gateway %s does not answer: %w", peer.Name, err)
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return reply, fmt.Errorf("gateway %s answers %s", peer.Name, response.Status)
	}
	err = json.NewDecoder(response.Body).Decode(&reply)
	return reply, err
}

func (p *peers) Kill(ctx context.Context, slot int, request session.KillRequest) error {
	all := p.view.Peers(ctx)
	i := slices.IndexFunc(all, func(g metadb.Gateway) bool { return g.Slot == slot })
	if i < 0 {
		return session.UnknownThread(request.ID)
	}
	body, err := json.Marshal(request)
	if err != nil {
		return err
	}
	reply, err := p.call(ctx, all[i], killPath, body)
	if reply.Refusal != nil {
		return reply.Refusal
	}
	return err
}

func (p *peers) callAll(ctx context.Context, path string) ([]peerReply, error) {
	all := p.view.Peers(ctx)
	replies, errs := make([]peerReply, len(all)), make([]error, len(all))
	var wg sync.WaitGroup
	for i, peer := range all {
		wg.Go(func() { replies[i], errs[i] = p.call(ctx, peer, path, nil) })
	}
	wg.Wait()
	return replies, errors.Join(errs...)
}

func (p *peers) Processes(ctx context.Context) (processes []session.Process, err error) {
	replies, err := p.callAll(ctx, processesPath)
	for _, reply := range replies {
		processes = append(processes, reply.Processes...)
	}
	return processes, err
}

func (p *peers) Refresh(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, refreshTimeout)
	defer cancel()
	_, _ = p.callAll(ctx, refreshPath)
}
