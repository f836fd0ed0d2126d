package route

import (
	"context"
	"crypto/rand"
	"math"

	"github.com/shardwright/shardwright/internal/agentapi"
)

// Manual is a Store whose primary is set by the caller, for servers that run without an agent.
type Manual struct {
	*Store
	last claim
}

// Fixed returns a store whose primary is at addr.
func Fixed(addr string) *Manual {
	m := &Manual{Store: newStore(addr)}
	m.Set(addr)
	return m
}

// Set begins a new tenure at addr: a switchover after Hold, and otherwise a failover.
func (m *Manual) Set(addr string) {
	m.last = claim{member: addr, addr: addr, adminAddr: addr, tenure: rand.Text(), serving: true, validUntil: math.MaxInt64}
	m.observe(m.last)
}

// Hold stops new statements, and waits for running ones as a switchover would.
func (m *Manual) Hold() {
	m.last.held = true
	m.observe(m.last)
	m.drain(context.Background(), agentapi.DrainTime)
}
