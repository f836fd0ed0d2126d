package starter

import (
	"context"
	"slices"
	"time"

	"github.com/shardwright/shardwright/internal/agentapi"
	"github.com/shardwright/shardwright/internal/store"
)

const (
	watchTimeout = agentapi.WatchEvery + 1500*time.Millisecond
	redialEvery  = 200 * time.Millisecond
)

// probe follows one agent by long polling, so that its news arrives at once.
type probe struct {
	peer    agentapi.Peer
	stop    context.CancelFunc
	telling job
	hearing
}

// hearing is what a probe knows.
type hearing struct {
	// state is nil if the agent does not answer.
	state *agentapi.State
	// pending is true until the first call has ended.
	pending bool
	// upAt is when mysqld last answered, or when this process began to look.
	upAt time.Time
}

// hear returns the latest word from a member, and starts listening if its address is new.
func (g *guard) hear(ctx context.Context, peer agentapi.Peer) hearing {
	g.mu.Lock()
	defer g.mu.Unlock()
	p := g.probes[peer.Name]
	if p == nil || p.peer != peer {
		next := &probe{peer: peer, hearing: hearing{upAt: time.Now(), pending: p == nil && peer.IP != ""}}
		if p != nil {
			p.stop()
			next.upAt = p.upAt
		}
		ctx, next.stop = context.WithCancel(ctx)
		if p, g.probes[peer.Name] = next, next; peer.IP != "" {
			go g.listen(ctx, next)
		}
	}
	return p.hearing
}

func (g *guard) dropProbes(members []store.Member) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for name, p := range g.probes {
		if !slices.ContainsFunc(members, func(m store.Member) bool { return m.Name == name }) {
			p.stop()
			delete(g.probes, name)
		}
	}
}

func (g *guard) listen(ctx context.Context, p *probe) {
	for seen := int64(0); ctx.Err() == nil; {
		agents := g.agents.Load()
		if agents == nil {
			sleep(ctx, redialEvery/4)
			continue
		}
		call, cancel := context.WithTimeout(ctx, watchTimeout)
		state, err := agents.Watch(call, p.peer, seen)
		cancel()

		g.mu.Lock()
		news := p.pending || state.Revision != seen
		p.pending, p.state, seen = false, nil, state.Revision
		if err == nil {
			p.state = &state
		}
		if state.Server != nil || state.Clone != nil || err == nil && state.Problem == "" {
			p.upAt = time.Now()
		}
		g.mu.Unlock()
		if news {
			g.wake.poke()
		}
		if err != nil {
			sleep(ctx, redialEvery)
		}
	}
}
