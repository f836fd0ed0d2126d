package agentapi

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"
	"strings"
	"time"
)

// Paths of the API. Each takes a POST with a JSON body.
const (
	PathState    = "/v1/state"
	PathWatch    = "/v1/watch"
	PathFence    = "/v1/fence"
	PathAssign   = "/v1/assign"
	PathHandover = "/v1/handover"
	PathCatchUp  = "/v1/catch-up"
	PathBlockers = "/v1/blockers"
	PathRebuild  = "/v1/rebuild"
	PathLease    = "/v1/lease"
	PathRoute    = "/v1/route"
	PathSeed     = "/v1/seed"
)

// TargetHeader names the member or store that a call is meant for. Pod
// addresses are reused, and an agent refuses what is meant for another.
const TargetHeader = "Shardwright-Target"

// WatchEvery is the longest that a Watch call is kept waiting.
const WatchEvery = time.Second

// RefusedError is an agent's own answer, as opposed to a failure to reach it.
type RefusedError struct{ Member, Reason string }

func (e *RefusedError) Error() string { return e.Member + ": " + e.Reason }

// Client calls the agents of one cluster.
type Client struct{ http *http.Client }

// NewClient returns a client that authenticates with config. A nil dial connects directly.
func NewClient(config *tls.Config, dial func(ctx context.Context, network, addr string) (net.Conn, error)) *Client {
	if dial == nil {
		// A dial outlives the call that began it, so it needs a limit of its own.
		dial = (&net.Dialer{Timeout: time.Second}).DialContext
	}
	return &Client{http: &http.Client{Transport: &http.Transport{
		TLSClientConfig:     config,
		DialContext:         dial,
		TLSHandshakeTimeout: 5 * time.Second,
		IdleConnTimeout:     time.Minute,
		MaxIdleConnsPerHost: 4,
	}}}
}

// Close drops idle connections.
func (c *Client) Close() { c.http.CloseIdleConnections() }

// State asks mysqld afresh and reports.
func (c *Client) State(ctx context.Context, to Peer) (State, error) {
	return call[State](ctx, c, to, PathState, struct{}{})
}

// Watch reports once the revision differs from seen, or after WatchEvery.
func (c *Client) Watch(ctx context.Context, to Peer, seen int64) (State, error) {
	return call[State](ctx, c, to, PathWatch, seen)
}

// Fence returns what the member holds once it can acknowledge nothing more.
func (c *Client) Fence(ctx context.Context, to Peer, fence Fence) (State, error) {
	return call[State](ctx, c, to, PathFence, fence)
}

// Assign returns once the member has stored its role. It takes that role up by itself.
func (c *Client) Assign(ctx context.Context, to Peer, assignment Assignment) error {
	_, err := call[struct{}](ctx, c, to, PathAssign, assignment)
	return err
}

// Handover returns the primary's final state.
func (c *Client) Handover(ctx context.Context, to Peer, handover Handover) (State, error) {
	return call[State](ctx, c, to, PathHandover, handover)
}

// CatchUp returns the member's state once it has applied the set.
func (c *Client) CatchUp(ctx context.Context, to Peer, catchUp CatchUp) (State, error) {
	return call[State](ctx, c, to, PathCatchUp, catchUp)
}

// Blockers lists the writing transactions that are older than age.
func (c *Client) Blockers(ctx context.Context, to Peer, age time.Duration) ([]Blocker, error) {
	return call[[]Blocker](ctx, c, to, PathBlockers, age)
}

// Rebuild returns once the clone is under way.
func (c *Client) Rebuild(ctx context.Context, to Peer, rebuild Rebuild) error {
	_, err := call[struct{}](ctx, c, to, PathRebuild, rebuild)
	return err
}

// Lease asks a peer for the primary's lease.
func (c *Client) Lease(ctx context.Context, to Peer, request LeaseRequest) (LeaseReply, error) {
	return call[LeaseReply](ctx, c, to, PathLease, request)
}

// Route polls a member for a gateway. to may be named by its store.
func (c *Client) Route(ctx context.Context, to Peer, poll RoutePoll) (Route, error) {
	return call[Route](ctx, c, to, PathRoute, poll)
}

// Seed streams a freshly initialised data directory of the given mysqld build.
func (c *Client) Seed(ctx context.Context, to Peer, build string) (io.ReadCloser, error) {
	return post(ctx, c, to, PathSeed, build)
}

func call[Out, In any](ctx context.Context, c *Client, to Peer, path string, in In) (Out, error) {
	var out Out
	body, err := post(ctx, c, to, path, in)
	if err != nil {
		return out, err
	}
	defer body.Close()
	// Reading to the end lets the connection be used again.
	reply, err := io.ReadAll(body)
	if err == nil {
		err = json.Unmarshal(reply, &out)
	}
	if err != nil {
		return out, fmt.Errorf("read the answer of %s: %w", to.Name, err)
	}
	return out, nil
}

func post[In any](ctx context.Context, c *Client, to Peer, path string, in In) (io.ReadCloser, error) {
	if to.IP == "" {
		return nil, fmt.Errorf("%s has no running pod", to.Name)
	}
	payload, err := json.Marshal(in)
	if err != nil {
		return nil, fmt.Errorf("encode a call to %s: %w", to.Name, err)
	}
	url := "https://" + net.JoinHostPort(to.IP, strconv.Itoa(Port)) + path
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, url, bytes.NewReader(payload))
	if err != nil {
		return nil, fmt.Errorf("call %s: %w", to.Name, err)
	}
	request.Header.Set(TargetHeader, to.Name)
	response, err := c.http.Do(request)
	if err != nil {
		return nil, fmt.Errorf("reach %s: %w", to.Name, err)
	}
	if response.StatusCode != http.StatusOK {
		defer response.Body.Close()
		reason, _ := io.ReadAll(io.LimitReader(response.Body, 4096))
		return nil, &RefusedError{Member: to.Name, Reason: strings.TrimSpace(string(reason))}
	}
	return response.Body, nil
}
