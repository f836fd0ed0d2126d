package route

import (
	"context"
	"net"
	"strconv"
	"sync"
	"time"

	"github.com/shardwright/shardwright/internal/agentapi"
	"github.com/shardwright/shardwright/internal/mysql"
)

const (
	// Members are looked up often only while statements may be waiting.
	lookupWhenOpen   = 2 * time.Second
	lookupWhenClosed = 100 * time.Millisecond
	// pollTimeout is above the time for which an agent keeps a poll waiting.
	pollTimeout = agentapi.WatchEvery + 2*time.Second
)

// Options say which store to follow.
type Options struct {
	// Store is the name of the store, and so of its headless Service.
	Store string
	// Gateway names the caller. A primary waits for each gateway to drain before it hands over.
	Gateway string
	Agents  *agentapi.Client
}

// Follow keeps a Store up to date until ctx ends.
func Follow(ctx context.Context, opts Options) *Store {
	f := &follower{Options: opts, store: newStore(opts.Store), polled: map[string]bool{}}
	go f.discover(ctx)
	return f.store
}

type follower struct {
	Options
	store *Store

	mu     sync.Mutex
	polled map[string]bool
}

// discover starts a poller for each address that DNS or a member gives.
func (f *follower) discover(ctx context.Context) {
	var lookedUp time.Time
	tick := time.NewTicker(lookupWhenClosed)
	defer tick.Stop()
	for {
		if f.store.Peek() == nil || time.Since(lookedUp) > lookupWhenOpen {
			lookedUp = time.Now()
			lookup, cancel := context.WithTimeout(ctx, time.Second)
			// A failed look-up changes nothing: known members go on being polled.
			ips, _ := net.DefaultResolver.LookupHost(lookup, f.Store)
			cancel()
			f.add(ctx, ips)
		}
		select {
		case <-tick.C:
		case <-ctx.Done():
			return
		}
	}
}

func (f *follower) add(ctx context.Context, ips []string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, ip := range ips {
		if !f.polled[ip] {
			f.polled[ip] = true
			go f.poll(ctx, ip)
		}
	}
}

// forgetAfter is how long a silent address is tried before it has to be discovered again.
const forgetAfter = 10 * time.Second

func (f *follower) poll(ctx context.Context, ip string) {
	defer func() {
		f.mu.Lock()
		defer f.mu.Unlock()
		delete(f.polled, ip)
	}()
	var seen int64
	var busy bool
	for heard := time.Now(); ctx.Err() == nil && time.Since(heard) < forgetAfter; {
		sent := time.Since(clockStart)
		call, cancel := context.WithTimeout(ctx, pollTimeout)
		route, err := f.Agents.Route(call, agentapi.Peer{Name: f.Store, IP: ip}, agentapi.RoutePoll{Gateway: f.Gateway, Seen: seen, Busy: busy})
		cancel()
		if err != nil {
			time.Sleep(lookupWhenClosed)
			continue
		}
		heard = time.Now()
		f.store.observe(claim{
			member: route.Member, tenure: route.Tenure, epoch: route.Epoch, serving: route.Serving, held: route.Held,
			addr:       net.JoinHostPort(ip, strconv.Itoa(mysql.Port)),
			adminAddr:  net.JoinHostPort(ip, strconv.Itoa(mysql.AdminPort)),
			validUntil: sent + route.ValidFor,
		})
		// Cluster DNS may serve a stale answer for half a minute; members know sooner.
		f.add(ctx, route.PeerIPs)
		if route.Held && route.Revision != seen {
			busy = !f.store.drain(ctx, agentapi.DrainTime)
		}
		seen = route.Revision
	}
}
