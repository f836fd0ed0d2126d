package agent

import (
	"context"
	"errors"
	"slices"
	"syscall"
	"time"

	"github.com/shardwright/shardwright/internal/agentapi"
)

const (
	renewEvery = 250 * time.Millisecond
	// volumeHungAfter is far above any sync of a volume that is only busy.
	volumeHungAfter = 15 * time.Second
	// leaseMargin ends the lease earlier for the primary than for those who granted it.
	leaseMargin = 200 * time.Millisecond
)

// lease is the primary's side: what each peer has granted. It is guarded by agent.mu.
type lease struct {
	grants [agentapi.MaxMembers]grantFrom
	stop   context.CancelFunc
	timer  *time.Timer
	// syncedAt is when the volume last took a write.
	syncedAt time.Time
}

type grantFrom struct {
	peer      agentapi.Peer
	until     time.Time
	successor bool
}

// startLease begins to ask the peers, unless that is under way. The caller holds mu.
func (a *agent) startLease(s *server) {
	if a.lease != nil || a.server != s {
		return
	}
	ctx, stop := context.WithCancel(s.running)
	a.lease = &lease{stop: stop, timer: time.AfterFunc(agentapi.Lease, a.refresh), syncedAt: time.Now()}
	go a.probeVolume(ctx, a.lease)
	go a.keepEvents(ctx, s)
	for ordinal := range agentapi.MaxMembers {
		if a.memberName(ordinal) != a.Member {
			go a.renew(ctx, s, a.lease, ordinal)
		}
	}
}

// endLease gives the lease back, so that a successor need not wait it out. The
// caller holds mu, and has made sure that no client is served here any more.
func (a *agent) endLease() {
	l := a.lease
	if l == nil {
		return
	}
	a.lease = nil
	l.stop()
	l.timer.Stop()
	request := a.leaseRequest()
	request.Release = true
	for _, grant := range l.grants {
		if grant.peer.IP != "" {
			a.releases.Go(func() {
				ctx, cancel := context.WithTimeout(context.Background(), time.Second)
				defer cancel()
				_, _ = a.peers.Lease(ctx, grant.peer, request) // a peer that misses this waits the lease out
			})
		}
	}
}

// leasedUntil is when fewer than a majority of voters will stand behind this primary. The caller holds mu.
func (a *agent) leasedUntil() time.Time {
	term := a.record.Term
	// This member's own vote is bound by what it promised an earlier primary.
	if a.lease == nil || !a.record.leads(a.Member) || term.Voters > 1 && !a.promise.free(a.Member) {
		return time.Time{}
	}
	ends := []time.Time{time.Now().Add(agentapi.Lease)}
	for _, grant := range a.lease.grants[:term.Voters] {
		ends = append(ends, grant.until)
	}
	slices.SortFunc(ends, func(x, y time.Time) int { return y.Compare(x) })
	return ends[term.Majority()-1]
}

func (a *agent) leased() bool { return time.Now().Before(a.leasedUntil()) }

func (a *agent) serving() bool { return a.gate.open && a.leased() }

// canHandOver reports whether the store would still have a majority without this member. The caller holds mu.
func (a *agent) canHandOver() bool {
	successors := 0
	if a.lease != nil {
		for _, grant := range a.lease.grants[:a.record.Term.Voters] {
			if grant.successor && time.Now().Before(grant.until) {
				successors++
			}
		}
	}
	return successors >= a.record.Term.Majority()
}

func (a *agent) leaseRequest() agentapi.LeaseRequest {
	a.sequence = max(a.sequence+1, time.Now().UnixMicro())
	request := agentapi.LeaseRequest{Epoch: a.record.Term.Epoch, Primary: agentapi.Peer{Name: a.Member, IP: a.PodIP}, Sequence: a.sequence}
	if a.sample != nil {
		request.Holds = a.sample.Executed
	}
	return request
}

// probeVolume notices a disk on which commits hang while pings are still answered.
func (a *agent) probeVolume(ctx context.Context, l *lease) {
	for ; ctx.Err() == nil; sleep(ctx, time.Second) {
		// A full disk has answered, and the replicas' are as full.
		if err := a.dir.probe(); err == nil || errors.Is(err, syscall.ENOSPC) {
			a.update(func() { l.syncedAt = time.Now() })
		}
	}
}

// renew asks one peer for the lease for as long as mysqld and its volume answer.
// So a hung server loses its lease just as one that is cut off does.
func (a *agent) renew(ctx context.Context, s *server, l *lease, ordinal int) {
	name, began := a.memberName(ordinal), time.Now()
	var peer, assigned agentapi.Peer
	for ctx.Err() == nil {
		a.mu.Lock()
		if ordinal < len(a.members) && a.members[ordinal] != assigned {
			peer, assigned = a.members[ordinal], a.members[ordinal]
		}
		alive := time.Since(s.answeredAt) < 2*pingEvery && time.Since(l.syncedAt) < volumeHungAfter
		wanted := alive && a.lease == l && ordinal < max(len(a.members), int(a.record.Term.Voters))
		request := a.leaseRequest()
		a.mu.Unlock()

		pause := renewEvery
		if wanted {
			reply, err := a.askForLease(ctx, l, ordinal, peer, request)
			if err != nil {
				// The peer may have moved while nobody was there to say so.
				if found := lookUp(ctx, name, a.Store); found.IP != "" && found != peer {
					peer = found
				} else if assigned.IP != "" {
					peer = assigned
				}
			}
			if !reply.Granted {
				pause = min(renewEvery, hurryEvery+time.Since(began)/10)
			}
		}
		sleep(ctx, pause)
	}
}

func (a *agent) askForLease(ctx context.Context, l *lease, ordinal int, peer agentapi.Peer, request agentapi.LeaseRequest) (agentapi.LeaseReply, error) {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	sent := time.Now()
	reply, err := a.peers.Lease(ctx, peer, request)
	if err != nil || !reply.Granted {
		return reply, err
	}
	a.update(func() {
		l.grants[ordinal] = grantFrom{peer: peer, until: sent.Add(agentapi.Lease - leaseMargin), successor: reply.Successor}
		if a.lease == l && a.leased() {
			l.timer.Reset(time.Until(a.leasedUntil()))
			if !a.gate.open {
				a.wake()
			}
		}
	})
	return reply, nil
}
