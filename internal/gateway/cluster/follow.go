package cluster

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/shardwright/shardwright/internal/metadb"
)

const (
	pollInterval = 100 * time.Millisecond
	// startInterval is shorter because a new cluster is waiting for its gateways.
	startInterval = 30 * time.Millisecond
	// fallbackAfter is how long a starting gateway waits for the metadata store before it asks the nodes.
	fallbackAfter = time.Second
	stepTimeout   = 3 * time.Second
)

// Run follows the metadata database and keeps this gateway registered there, until ctx ends.
func (c *Cluster) Run(ctx context.Context) {
	var background sync.WaitGroup
	defer background.Wait()
	background.Go(func() { c.tend(ctx) })
	background.Go(func() { c.fallBack(ctx) })

	f := follower{Cluster: c}
	defer f.leave()
	for interval, lastError := startInterval, ""; ; {
		err := f.step(ctx)
		if err != nil && err.Error() != lastError && ctx.Err() == nil {
			lastError = err.Error()
			slog.Info("waiting for the metadata database", "cause", err)
		}
		if c.isReady() {
			interval = pollInterval
		}
		if !Sleep(ctx, interval) {
			return
		}
	}
}

type follower struct {
	*Cluster
	registration *metadb.Registration
	registeredOn *Tenure
}

func (f *follower) step(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, stepTimeout)
	defer cancel()
	tenure, err := f.Metadata.serving(ctx)
	if err != nil {
		return err
	}
	version, err := f.poll(ctx, tenure)
	if err != nil {
		return err
	}
	view := f.View()
	if version != view.Version {
		if view, err = f.Refresh(ctx); err != nil {
			return err
		}
	}
	err = f.spreadAccounts(ctx, view)
	if view.AccountsVersion > 0 && slices.ContainsFunc(view.Stores, func(s *Store) bool { return s.hasAccounts(view) }) {
		f.setReady()
	}
	if err != nil || f.registration.Version == view.Version {
		return err
	}
	return f.registration.Acknowledge(ctx, view.Version)
}

// poll registers the gateway where needed, and returns the metadata version.
func (f *follower) poll(ctx context.Context, tenure *Tenure) (version int64, err error) {
	if f.registration != nil {
		if f.registeredOn == tenure {
			if version, err = f.registration.Poll(ctx); err == nil {
				return version, nil
			}
		}
		f.registration.Close()
		f.registration = nil
	}
	db := metadb.New(tenure.Control)
	// Unlike a failed registration, this keeps its connection while the schema is not there yet.
	if version, err = db.Version(ctx); err != nil {
		return 0, err
	}
	f.registration, err = db.Register(ctx, metadb.Gateway{Name: f.options.Name, Address: f.options.Address, Slot: f.Slot()})
	if err != nil {
		return 0, err
	}
	f.registeredOn = tenure
	f.slot.Store(int32(f.registration.Slot))
	return version, nil
}

func (f *follower) leave() {
	if f.registration == nil {
		return
	}
	f.registration.Close()
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	if err := metadb.New(f.registeredOn.Control).RemoveGateway(ctx, f.options.Name); err != nil {
		slog.Warn("another gateway will remove this one's row", "cause", err)
	}
}

func (c *Cluster) isReady() bool {
	select {
	case <-c.ready:
		return true
	default:
		return false
	}
}

func (c *Cluster) setReady() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.isReady() {
		close(c.ready)
	}
}

// fallBack serves from what the nodes say they own, until the metadata database has been read once.
func (c *Cluster) fallBack(ctx context.Context) {
	owned := map[metadb.Node][]string{}
	for Sleep(ctx, fallbackAfter) && c.View().Version == 0 {
		file, err := c.options.Config()
		if err != nil {
			slog.Warn("cannot read the fallback", "cause", err)
			continue
		}
		snapshot := &metadb.Snapshot{Settings: file.Settings, Nodes: file.Nodes, Placement: map[string]int{}}
		partial := false
		for _, node := range file.Nodes {
			if names, err := c.askOwned(ctx, node); err == nil {
				owned[node] = names
			}
			_, known := owned[node]
			partial = partial || !known
			for _, name := range owned[node] {
				snapshot.Placement[name] = node.Index
			}
		}
		if len(snapshot.Placement) == 0 {
			continue
		}
		c.loading <- struct{}{}
		if last := c.View(); last.Version == 0 {
			if !maps.Equal(last.Placement, snapshot.Placement) {
				slog.Warn("serving without the metadata database", "databases", len(snapshot.Placement))
			}
			c.publish(snapshot, partial)
			c.setReady()
		}
		<-c.loading
	}
}

func (c *Cluster) askOwned(ctx context.Context, node metadb.Node) ([]string, error) {
	tenure := c.store(node.Store).Peek()
	if tenure == nil {
		return nil, errors.New("no serving primary")
	}
	ctx, cancel := context.WithTimeout(ctx, stepTimeout)
	defer cancel()
	return metadb.NewLocal(tenure.Control).Owned(ctx)
}
