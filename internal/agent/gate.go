package agent

import (
	"context"
	"crypto/rand"
	"time"

	"github.com/shardwright/shardwright/internal/agentapi"
)

// gate is what gateways are told. It is guarded by agent.mu.
type gate struct {
	open, held bool
	closedAt   time.Time
	tenure     string
	route      agentapi.Route
	gateways   map[string]gatewayView
}

// gatewayView is what one gateway last said, and until when it may act on what it was told.
type gatewayView struct {
	agentapi.RoutePoll
	trustsUntil time.Time
}

func newGate() gate {
	now := time.Now()
	return gate{closedAt: now, route: agentapi.Route{Revision: now.UnixMicro()}, gateways: map[string]gatewayView{}}
}

func (g *gate) reopen() {
	if !g.open {
		g.open, g.tenure = true, rand.Text()
	}
}

func (g *gate) close() {
	if g.open {
		g.open, g.closedAt = false, time.Now()
	}
	g.held = false
}

func (g *gate) publish(serving bool, epoch int64) {
	r := &g.route
	if r.Serving != serving || r.Held != g.held || r.Epoch != epoch || r.Tenure != g.tenure {
		*r = agentapi.Route{Revision: r.Revision + 1, Serving: serving, Held: g.held, Epoch: epoch, Tenure: g.tenure}
	}
}

// drained reports whether every gateway that could send here has seen
// revision, and whether any of them still has work under way.
func (g *gate) drained(revision int64) (acknowledged, busy bool) {
	for _, gateway := range g.gateways {
		if time.Now().After(gateway.trustsUntil) {
			continue
		}
		if gateway.Seen < revision {
			return false, true
		}
		busy = busy || gateway.Busy
	}
	return true, busy
}

// route answers a gateway's poll.
func (a *agent) route(ctx context.Context, in agentapi.RoutePoll) (agentapi.Route, error) {
	arrived := time.Now()
	a.update(func() {
		for name, gateway := range a.gate.gateways {
			if arrived.Sub(gateway.trustsUntil) > time.Minute {
				delete(a.gate.gateways, name)
			}
		}
		a.gate.gateways[in.Gateway] = gatewayView{RoutePoll: in, trustsUntil: a.gate.gateways[in.Gateway].trustsUntil}
	})
	a.await(ctx, agentapi.WatchEvery/2, func() bool { return a.gate.route.Revision != in.Seen })

	a.mu.Lock()
	defer a.mu.Unlock()
	if ctx.Err() != nil {
		return agentapi.Route{}, ctx.Err()
	}
	route := a.gate.route
	route.Member = a.Member
	for _, peer := range a.members {
		if peer.IP != "" {
			route.PeerIPs = append(route.PeerIPs, peer.IP)
		}
	}
	if until := a.leasedUntil(); route.Serving {
		route.ValidFor = until.Sub(arrived)
		a.gate.gateways[in.Gateway] = gatewayView{RoutePoll: in, trustsUntil: until}
	}
	return route, nil
}

// hold has the gateways stop sending, and waits until they have let running work end.
func (a *agent) hold(ctx context.Context) (acknowledged, busy bool) {
	a.mu.Lock()
	a.gate.held = true
	a.publish()
	revision := a.gate.route.Revision
	a.mu.Unlock()
	a.await(ctx, agentapi.DrainTime*3/2, func() bool {
		acknowledged, busy = a.gate.drained(revision)
		return acknowledged
	})
	return acknowledged, busy
}
