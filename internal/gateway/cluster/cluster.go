// Package cluster is a gateway's view of its cluster. It follows the metadata
// database, carries accounts to the nodes, and creates and drops databases.
package cluster

import (
	"context"
	"crypto/tls"
	"database/sql"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/shardwright/shardwright/internal/gateway/config"
	"github.com/shardwright/shardwright/internal/metadb"
	"github.com/shardwright/shardwright/internal/route"
)

// Options are a cluster's dependencies.
type Options struct {
	// Name and Address are how this gateway registers.
	Name, Address string
	// Config is read again whenever its fallback is needed.
	Config func() (config.Config, error)
	// Follow returns a store's route, which it keeps up to date until ctx ends.
	Follow func(ctx context.Context, store string) *route.Store
	// TLS authenticates as the system account.
	TLS *tls.Config
}

// View is the cluster as of one metadata version. It is never modified.
type View struct {
	*metadb.Snapshot
	// Stores are the storage nodes, by index.
	Stores []*Store
	// Partial is true if the metadata store is down and some node could not say what it owns.
	Partial bool
	byIndex map[int]*Store
}

// Owner returns the store that holds a database, or nil if there is none.
func (v *View) Owner(database string) *Store {
	if index, ok := v.Placement[database]; ok {
		return v.byIndex[index]
	}
	return nil
}

// Together reports whether one statement or transaction may use both databases.
func (v *View) Together(a, b string) bool {
	if a == b {
		return true
	}
	group := metadb.GroupOf(v.Settings.Colocate, a)
	return group >= 0 && v.Settings.Colocate[group].Has(b)
}

// Cluster keeps a View up to date.
type Cluster struct {
	// Metadata is the store that holds the metadata database.
	Metadata *Store

	options Options
	ctx     context.Context
	view    atomic.Pointer[View]
	slot    atomic.Int32
	peers   atomic.Pointer[[]metadb.Gateway]
	// loading admits one caller to replace the view.
	loading chan struct{}
	ready   chan struct{}

	mu     sync.Mutex
	stores map[string]*Store
}

// New returns a cluster whose connections last until ctx ends. Run fills it.
func New(ctx context.Context, options Options) (*Cluster, error) {
	file, err := options.Config()
	if err != nil {
		return nil, err
	}
	c := &Cluster{options: options, ctx: ctx, loading: make(chan struct{}, 1), ready: make(chan struct{}), stores: map[string]*Store{}}
	c.Metadata = c.store(file.MetadataStore)
	// Finding their primaries now saves time at the first login.
	for _, node := range file.Nodes {
		c.store(node.Store)
	}
	c.view.Store(&View{Snapshot: &metadb.Snapshot{Settings: file.Settings}, Partial: true})
	return c, nil
}

// View returns the latest view.
func (c *Cluster) View() *View { return c.view.Load() }

// Ready is closed once a client could log in.
func (c *Cluster) Ready() <-chan struct{} { return c.ready }

// Slot is this gateway's number among those that run, or 0 if it has never registered.
func (c *Cluster) Slot() int { return int(c.slot.Load()) }

func (c *Cluster) store(name string) *Store {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.stores[name] == nil {
		ctx, remove := context.WithCancel(c.ctx)
		c.stores[name] = &Store{
			Name: name, route: c.options.Follow(ctx, name), tls: c.options.TLS, ctx: ctx, remove: remove, since: time.Now(),
			applying: make(chan struct{}, 1),
		}
	}
	return c.stores[name]
}

func (c *Cluster) publish(snapshot *metadb.Snapshot, partial bool) *View {
	view := &View{Snapshot: snapshot, Partial: partial, byIndex: map[int]*Store{}}
	for _, node := range snapshot.Nodes {
		view.byIndex[node.Index] = c.store(node.Store)
		view.Stores = append(view.Stores, view.byIndex[node.Index])
	}
	previous := c.view.Swap(view)
	c.mu.Lock()
	defer c.mu.Unlock()
	for name, store := range c.stores {
		// One that only the config file names is given time to be registered.
		due := slices.Contains(previous.Stores, store) || time.Since(store.since) > registrationTime
		if due && store != c.Metadata && !slices.Contains(view.Stores, store) {
			delete(c.stores, name)
			store.remove()
		}
	}
	return view
}

const registrationTime = 5 * time.Minute

// errMetadataDown is returned at once, so that sessions do not wait for a store that they can do without.
var errMetadataDown = errors.New("the metadata store has no serving primary")

// refreshTimeout bounds how long a session waits for a fresher view.
const refreshTimeout = 2 * time.Second

// Refresh returns a view that has every change committed before the call. If it fails, it returns the latest view too.
func (c *Cluster) Refresh(ctx context.Context) (*View, error) {
	tenure := c.Metadata.Peek()
	if last := c.Metadata.tenure.Load(); tenure == nil && last != nil && last.Serving() {
		tenure = last
	}
	if tenure == nil {
		return c.View(), errMetadataDown
	}
	ctx, cancel := context.WithTimeout(ctx, refreshTimeout)
	defer cancel()
	db := metadb.New(tenure.Control)
	select {
	case c.loading <- struct{}{}:
		defer func() { <-c.loading }()
	case <-ctx.Done():
		return c.View(), ctx.Err()
	}
	view := c.View()
	if version, err := db.Version(ctx); err != nil || version == view.Version {
		return view, err
	}
	previous := view.Snapshot
	if view.Version == 0 {
		previous = nil
	}
	snapshot, err := db.Load(ctx, previous)
	if err != nil {
		return view, err
	}
	return c.publish(snapshot, false), nil
}

// Peers returns the other gateways: those registered now, or else those last seen.
func (c *Cluster) Peers(ctx context.Context) []metadb.Gateway {
	if tenure := c.Metadata.Peek(); tenure != nil {
		ctx, cancel := context.WithTimeout(ctx, refreshTimeout)
		defer cancel()
		if all, err := metadb.New(tenure.Control).Gateways(ctx); err == nil {
			others := slices.DeleteFunc(all, func(g metadb.Gateway) bool { return g.Name == c.options.Name })
			c.peers.Store(&others)
		}
	}
	if peers := c.peers.Load(); peers != nil {
		return *peers
	}
	return nil
}

// withMetadata runs do, which must be safe to repeat, through any change of the metadata store's primary.
func (c *Cluster) withMetadata(ctx context.Context, do func(*metadb.DB) error) error {
	return c.Metadata.Retry(ctx, func(db *sql.DB) error { return do(metadb.New(db)) })
}
