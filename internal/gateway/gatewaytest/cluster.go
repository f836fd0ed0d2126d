// Package gatewaytest runs gateways in front of plain mysqld processes on loopback, with the test in the role of the control plane.
package gatewaytest

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"time"

	"github.com/shardwright/shardwright/internal/accounts"
	"github.com/shardwright/shardwright/internal/gateway"
	"github.com/shardwright/shardwright/internal/gateway/config"
	"github.com/shardwright/shardwright/internal/gateway/session"
	"github.com/shardwright/shardwright/internal/metadb"
	"github.com/shardwright/shardwright/internal/mysqltest"
	"github.com/shardwright/shardwright/internal/route"
)

// Admin is the admin account of every test cluster.
var Admin = metadb.Account{Name: accounts.Admin, Password: "admin-password"}

// Store is one server, and the route by which gateways find it.
type Store struct {
	Name string
	*mysqltest.Server
	Route *route.Manual
}

// Cluster is a metadata store and storage nodes.
type Cluster struct {
	Fleet    *mysqltest.Fleet
	Metadata *Store
	Nodes    []*Store
	DB       *metadb.DB

	mu       sync.Mutex
	stores   map[string]*Store
	gateways int
}

// New makes a cluster of servers. The metadata server may also be the first node.
func New(ctx context.Context, fleet *mysqltest.Fleet, metadata *mysqltest.Server, nodes ...*mysqltest.Server) (*Cluster, error) {
	c := &Cluster{Fleet: fleet, DB: metadb.New(metadata.DB), stores: map[string]*Store{}}
	if err := c.DB.Migrate(ctx); err != nil {
		return nil, err
	}
	for _, node := range nodes {
		if _, err := c.AddNode(ctx, node); err != nil {
			return nil, err
		}
	}
	if c.Metadata = c.Nodes[0]; metadata != nodes[0] {
		c.Metadata = c.addStore("meta", metadata)
	}
	return c, c.DB.SyncAccounts(ctx, 0, Admin, nil)
}

func (c *Cluster) addStore(name string, server *mysqltest.Server) *Store {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.stores[name] = &Store{Name: name, Server: server, Route: route.Fixed(server.Addr)}
	return c.stores[name]
}

// AddNode registers one more storage node.
func (c *Cluster) AddNode(ctx context.Context, server *mysqltest.Server) (*Store, error) {
	index := len(c.Nodes)
	store := c.addStore(fmt.Sprint("dn-", index), server)
	c.Nodes = append(c.Nodes, store)
	return store, c.DB.RegisterNode(ctx, 0, metadb.Node{Index: index, Store: store.Name})
}

// Gateway is a gateway that runs in this process.
type Gateway struct {
	Name, Addr, HealthAddr string
	// Stop drains the gateway, and returns when it has stopped.
	Stop func() error
}

// StartGateway starts a gateway, which may not be ready yet. change, if not nil, adjusts it first.
func (c *Cluster) StartGateway(change func(*gateway.Gateway)) (*Gateway, error) {
	file := config.Config{Version: config.Version, MetadataStore: c.Metadata.Name}
	for index, node := range c.Nodes {
		file.Nodes = append(file.Nodes, metadb.Node{Index: index, Store: node.Name})
	}
	c.gateways++
	g := gateway.Gateway{
		Name: fmt.Sprint("gateway-", c.gateways), Identity: c.Fleet.Identity, Audit: io.Discard, Limits: session.DefaultLimits,
		Config: func() (config.Config, error) { return file, nil },
		Follow: func(_ context.Context, name string) *route.Store {
			c.mu.Lock()
			defer c.mu.Unlock()
			return c.stores[name].Route.Store
		},
	}
	if err := Listen(&g); err != nil {
		return nil, err
	}
	if change != nil {
		change(&g)
	}
	ctx, cancel := context.WithCancel(context.Background())
	stopped := make(chan error, 1)
	go func() { stopped <- g.Serve(ctx) }()
	return &Gateway{Name: g.Name, Addr: g.SQL.Addr().String(), HealthAddr: g.Health.Addr().String(), Stop: sync.OnceValue(func() error {
		cancel()
		return <-stopped
	})}, nil
}

// Listen gives a gateway its listeners, on free ports of loopback.
func Listen(g *gateway.Gateway) (err error) {
	for _, listener := range []*net.Listener{&g.SQL, &g.Health, &g.Peer} {
		if *listener, err = net.Listen("tcp", "127.0.0.1:0"); err != nil {
			return err
		}
	}
	g.PeerAddress = g.Peer.Addr().String()
	return nil
}

// Settled waits until at least n gateways are registered, and all have acknowledged the latest metadata.
func (c *Cluster) Settled(ctx context.Context, n int) error {
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	for {
		version, versionErr := c.DB.Version(ctx)
		gateways, err := c.DB.Gateways(ctx)
		if err := errors.Join(versionErr, err); err != nil {
			return fmt.Errorf("wait for %d gateways to acknowledge: %w", n, err)
		}
		current := 0
		for _, g := range gateways {
			if g.Version >= version {
				current++
			}
		}
		if current >= n && current == len(gateways) {
			return nil
		}
		time.Sleep(10 * time.Millisecond)
	}
}
