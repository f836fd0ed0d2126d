// Package activities holds the steps of the workflows. Each is safe to repeat,
// and takes names only, so that no password or spec reaches Temporal's history.
package activities

import (
	"context"
	"database/sql"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/shardwright/shardwright/internal/kube"
	"github.com/shardwright/shardwright/internal/metadb"
	"github.com/shardwright/shardwright/internal/store"
	api "github.com/shardwright/shardwright/k8s/api/v1alpha1"
)

// Activities are the steps, with what they act on.
type Activities struct {
	// Kube must not be cached: claims and deletions go by what it returns.
	Kube    client.Client
	Servers Servers
	// Patience is how long a step keeps looking before it leaves the waiting to Temporal, whose retries take a second.
	Patience time.Duration
}

// Servers reaches the running parts of a cluster.
type Servers interface {
	Agents(ctx context.Context, namespace, cluster string) (store.Agents, error)
	Metadata(ctx context.Context, cluster *api.SQLCluster) (Metadata, error)
}

// Metadata is an open connection to a cluster's metadata database.
type Metadata interface {
	Migrate(ctx context.Context) error
	Claim(ctx context.Context, epoch int64) error
	Version(ctx context.Context) (int64, error)
	Nodes(ctx context.Context) ([]metadb.Node, error)
	RegisterNode(ctx context.Context, epoch int64, node metadb.Node) error
	UnregisterNode(ctx context.Context, epoch int64, index int) error
	SetSettings(ctx context.Context, epoch int64, settings metadb.Settings) error
	SyncAccounts(ctx context.Context, epoch int64, admin metadb.Account, declared []metadb.Account) error
	Gateways(ctx context.Context) ([]metadb.Gateway, error)
	Close() error
}

// New returns activities that act on real clusters.
func New(c client.Client, servers *kube.Servers) *Activities {
	return &Activities{Kube: c, Servers: realServers{servers}, Patience: 10 * time.Second}
}

type realServers struct{ *kube.Servers }

func (s realServers) Agents(ctx context.Context, namespace, cluster string) (store.Agents, error) {
	return s.Servers.Agents(ctx, namespace, cluster)
}

func (s realServers) Metadata(ctx context.Context, cluster *api.SQLCluster) (Metadata, error) {
	pool, err := s.OpenPrimary(ctx, cluster, cluster.MetadataStore())
	if err != nil {
		return nil, err
	}
	return openMetadata{metadb.New(pool), pool}, nil
}

type openMetadata struct {
	*metadb.DB
	pool *sql.DB
}

func (m openMetadata) Close() error { return m.pool.Close() }

// handle opens a store for the procedures of package store.
func (a *Activities) handle(ctx context.Context, cluster string, ref kube.Ref) (store.Store, error) {
	agents, err := a.Servers.Agents(ctx, ref.Namespace, cluster)
	return store.Store{Ledger: kube.Ledger{Client: a.Kube, Store: ref}, Agents: agents}, err
}
