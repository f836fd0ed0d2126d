// Package agent is process 1 of a member. It runs mysqld, keeps it in the role
// that it was assigned, and refuses whoever comes with an older epoch.
package agent

import (
	"context"
	"fmt"
	"log/slog"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"github.com/shardwright/shardwright/internal/agentapi"
	"github.com/shardwright/shardwright/internal/pki"
)

// Options describe the pod that the agent runs in.
type Options struct {
	Cluster, Store, Member, PodIP string
	// Volume is the member's persistent folder, and Scratch one that lasts as long as the pod.
	Volume, Scratch, TLSDir string
	// SeedStore is the store whose first member initialises a data directory for the whole cluster.
	SeedStore string
	// MemoryBytes is what mysqld may use, or 0 if that is not known.
	MemoryBytes int64
}

type agent struct {
	Options
	identity *pki.Identity
	peers    *agentapi.Client
	dir      *dataDir

	// roleLock is held while mysqld's role is read or changed. It is taken before mu.
	roleLock *semaphore.Weighted
	wakeUp   chan struct{}
	releases sync.WaitGroup

	// mu guards what follows, and is never held over a call to mysqld or a peer.
	mu          sync.Mutex
	record      record
	server      *server
	sample      *sample
	members     []agentapi.Peer
	stopping    bool
	problem     string
	program     program
	follower    follower
	promise     promise
	lease       *lease
	sequence    int64
	gate        gate
	clone       *clone
	failedDonor string
	report      report
}

func newAgent(opts Options, identity *pki.Identity) (a *agent, err error) {
	a = &agent{
		Options:  opts,
		identity: identity,
		peers:    agentapi.NewClient(identity.ClientTLS(), nil),
		dir:      newDataDir(opts.Volume),
		roleLock: semaphore.NewWeighted(1),
		wakeUp:   make(chan struct{}, 1),
		report:   newReport(),
		gate:     newGate(),
	}
	if a.record, err = a.dir.loadRecord(); err != nil {
		return nil, err
	}
	a.update(func() { a.promise = newPromise(a.refresh) })
	return a, nil
}

// Run serves until ctx ends and mysqld has stopped.
func Run(ctx context.Context, opts Options) error {
	identity, err := pki.Load(opts.TLSDir)
	if err != nil {
		return err
	}
	a, err := newAgent(opts, identity)
	if err != nil {
		return err
	}
	slog.Info("starting", "data", a.record.Data, "epoch", a.record.Epoch)

	// A primary that is told to stop goes on working until it has handed over.
	working, stop := context.WithCancel(context.WithoutCancel(ctx))
	defer stop()
	group, working := errgroup.WithContext(working)
	group.Go(func() error { return a.serve(working) })
	group.Go(func() error { return a.supervise(working) })
	group.Go(func() error { a.keepRole(working); return nil })
	select {
	case <-ctx.Done():
		a.prepareToStop(working)
		stop()
	case <-working.Done():
	}
	defer a.releases.Wait()
	return group.Wait()
}

// update changes the agent's state, and tells whoever watches it.
func (a *agent) update(change func()) {
	a.mu.Lock()
	defer a.mu.Unlock()
	change()
	a.publish()
}

// refresh publishes what has changed merely because time has passed.
func (a *agent) refresh() {
	a.update(func() {})
	a.wake()
}

// wake has the role checked now.
func (a *agent) wake() {
	select {
	case a.wakeUp <- struct{}{}:
	default:
	}
}

// amend changes the record on disk and then in memory, unless change refuses. The caller holds mu.
func (a *agent) amend(change func(*record) error) error {
	next := a.record
	if err := change(&next); err != nil {
		return err
	}
	if next != a.record {
		if err := a.dir.saveRecord(next); err != nil {
			return err
		}
		a.record = next
	}
	return nil
}

// commit is amend for a caller that does not hold mu.
func (a *agent) commit(change func(*record) error) (err error) {
	a.update(func() { err = a.amend(change) })
	return err
}

// await returns once done, which is called under mu, is true.
func (a *agent) await(ctx context.Context, limit time.Duration, done func() bool) bool {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	for {
		a.mu.Lock()
		ok, changed := done(), a.report.changed
		a.mu.Unlock()
		if ok {
			return true
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return false
		}
	}
}

func (a *agent) memberName(ordinal int) string { return a.Store + "-" + strconv.Itoa(ordinal) }

// votes reports whether member is one of a term's voters.
func (a *agent) votes(member string, term agentapi.Term) bool {
	ordinal, err := strconv.Atoi(strings.TrimPrefix(member, a.Store+"-"))
	return err == nil && ordinal < int(term.Voters)
}

// replicationUser differs between stores, so that a replica whose primary's
// address has passed to a member of another store is refused there.
func (a *agent) replicationUser() string {
	return fmt.Sprintf("shardwright_%s", strings.TrimPrefix(a.Store, a.Cluster+"-"))
}

func sleep(ctx context.Context, d time.Duration) {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
}
