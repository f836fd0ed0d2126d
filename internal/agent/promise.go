package agent

import (
	"context"
	"time"

	"github.com/shardwright/shardwright/internal/agentapi"
)

// disconnectedAfter is how long a replica grants leases to a primary that it cannot replicate from.
const disconnectedAfter = 3 * time.Second

// promise is a member's side of the lease: until it ends, the member grants none to another primary.
type promise struct {
	to       string
	until    time.Time
	sequence int64
	// lostAt is when the primary counts as lost unless it is heard from.
	lostAt, expectedAt time.Time
	timer              *time.Timer
}

// newPromise assumes that a promise was made just before this process started.
func newPromise(onLapse func()) promise {
	until := time.Now().Add(agentapi.Lease)
	return promise{until: until, lostAt: until, timer: time.AfterFunc(agentapi.Lease, onLapse)}
}

// expect gives the primary a full lease from now to be heard from.
func (p *promise) expect() {
	p.expectedAt = time.Now()
	p.lostAt = p.expectedAt.Add(agentapi.Lease)
	p.timer.Reset(agentapi.Lease)
}

func (p *promise) lapsed() bool { return !time.Now().Before(p.lostAt) }

// free reports whether a lease may go to primary.
func (p *promise) free(primary string) bool { return p.to == primary || time.Now().After(p.until) }

func (p *promise) release() { p.until = time.Time{} }

// grant answers a primary's lease request.
func (a *agent) grant(_ context.Context, in agentapi.LeaseRequest) (reply agentapi.LeaseReply, _ error) {
	a.update(func() {
		p, primary := &a.promise, in.Primary.Name
		current := a.record.leads(primary) && in.Epoch >= a.record.Epoch
		if p.to == primary && in.Sequence < p.sequence && !p.lapsed() {
			return
		}
		if in.Release {
			if p.to == primary {
				p.sequence = in.Sequence
				p.release()
			}
			if current {
				p.lostAt = time.Time{}
			}
			return
		}
		if !current {
			return
		}
		f := &a.follower
		if f.primaryIP != in.Primary.IP || time.Since(f.heardAt) > agentapi.Lease {
			f.receivingAt = time.Now()
			a.wake()
		}
		f.primaryIP, f.primaryHolds, f.heardAt = in.Primary.IP, in.Holds, time.Now()
		// A primary that no replica can replicate from cannot commit, and must not look healthy.
		if !p.free(primary) || a.sample == nil || a.record.Data == agentapi.Blank || a.clone != nil || time.Since(f.receivingAt) > disconnectedAfter {
			return
		}
		p.expect()
		p.to, p.until, p.sequence = primary, p.lostAt, in.Sequence
		reply = agentapi.LeaseReply{Granted: true, Successor: !a.stopping && a.state().Healthy()}
	})
	return reply, nil
}
