package activities

import (
	"context"
	"errors"
	"fmt"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/shardwright/shardwright/internal/kube"
	"github.com/shardwright/shardwright/internal/metadb"
	"github.com/shardwright/shardwright/internal/plan"
	api "github.com/shardwright/shardwright/k8s/api/v1alpha1"
	"github.com/shardwright/shardwright/k8s/objects"
)

// withMetadata opens the metadata database. A database that cannot be read is waited for, and never taken for empty.
func (a *Activities) withMetadata(ctx context.Context, cluster *api.SQLCluster, use func(Metadata) error) error {
	db, err := a.Servers.Metadata(ctx, cluster)
	if err != nil {
		return notReady("the metadata database cannot be reached: %s", err)
	}
	defer db.Close()
	// Migrating here brings a cluster of an earlier release up to date on its first operation.
	if err := db.Migrate(ctx); err != nil {
		return fmt.Errorf("migrate the metadata database: %w", err)
	}
	if err := db.Claim(ctx, cluster.Status.Epoch); err != nil {
		return fmt.Errorf("claim the metadata database: %w", err)
	}
	return use(db)
}

// metadataStep is a step that works on the metadata database.
func (a *Activities) metadataStep(ctx context.Context, in Step, work func(*api.SQLCluster, Metadata) error) error {
	return a.step(ctx, in, func(cluster *api.SQLCluster) error {
		return a.withMetadata(ctx, cluster, func(db Metadata) error { return work(cluster, db) })
	})
}

func (a *Activities) setStatus(ctx context.Context, in Step, set func(*api.SQLClusterStatus)) (*api.SQLCluster, error) {
	return kube.UpdateStatus(ctx, a.Kube, in.Cluster, func(cluster *api.SQLCluster) error {
		set(&cluster.Status)
		return heldBy(ctx, cluster)
	})
}

// CreateMetadata creates the schema, and records on a Secret that outlives the cluster that its volumes now matter.
func (a *Activities) CreateMetadata(ctx context.Context, in Step) error {
	return a.metadataStep(ctx, in, func(cluster *api.SQLCluster, _ Metadata) error {
		_, ca, err := a.metadataHome(ctx, cluster)
		if err != nil {
			return err
		}
		return kube.Patch(ctx, a.Kube, ca, func() {
			metav1.SetMetaDataAnnotation(&ca.ObjectMeta, objects.AnnotationMetadataStore, cluster.MetadataStore())
		})
	})
}

// RegisterNodes opens the step's storage nodes to new databases, and brings the count in the status up to date.
func (a *Activities) RegisterNodes(ctx context.Context, in Step) error {
	return a.metadataStep(ctx, in, func(cluster *api.SQLCluster, db Metadata) error {
		for _, name := range in.Stores {
			if index, isNode := cluster.NodeIndex(name); isNode {
				if err := db.RegisterNode(ctx, cluster.Status.Epoch, metadb.Node{Index: index, Store: name}); err != nil {
					return fmt.Errorf("register %s: %w", name, err)
				}
			}
		}
		return a.countNodes(ctx, in, db)
	})
}

// CountNodes copies the number of registered nodes from the metadata database to the status.
func (a *Activities) CountNodes(ctx context.Context, in Step) error {
	return a.metadataStep(ctx, in, func(_ *api.SQLCluster, db Metadata) error { return a.countNodes(ctx, in, db) })
}

func (a *Activities) countNodes(ctx context.Context, in Step, db Metadata) error {
	nodes, err := db.Nodes(ctx)
	if err != nil {
		return fmt.Errorf("read the registered nodes: %w", err)
	}
	for i, node := range nodes {
		if node.Index != i {
			return final(TypeRefused, "the registered nodes have a hole: there is a node %d but no node %d", node.Index, i)
		}
	}
	_, err = a.setStatus(ctx, in, func(status *api.SQLClusterStatus) { status.Nodes = int32(len(nodes)) })
	return err
}

// namedDatabases is how many of the databases that block a scale-in its message names.
const namedDatabases = 10

// UnregisterNode takes a storage node out of the metadata database, unless it holds a database.
func (a *Activities) UnregisterNode(ctx context.Context, in Step) error {
	return a.step(ctx, in, func(cluster *api.SQLCluster) error {
		name := in.Stores[0]
		index, _ := cluster.NodeIndex(name)
		if home, _, err := a.metadataHome(ctx, cluster); err != nil || home == "" && cluster.Status.Nodes == 0 {
			return err
		}
		switch {
		case index >= int(cluster.Status.Nodes):
		case index < int(cluster.Status.Accepted.Spec.Storage.Nodes):
			return final(TypeSuperseded, "the spec wants %s", name)
		case index < int(cluster.Spec.Storage.Nodes):
			return final(TypeBlocked, "a later spec, which is not accepted, wants %s", name)
		}
		return a.withMetadata(ctx, cluster, func(db Metadata) error {
			err := db.UnregisterNode(ctx, cluster.Status.Epoch, index)
			if inUse, ok := errors.AsType[*metadb.NodeInUseError](err); ok {
				err = final(TypeBlocked, "%s holds %d databases (%s): drop them, or set spec.storage.nodes back to %d",
					name, len(inUse.Databases), strings.Join(inUse.Databases[:min(len(inUse.Databases), namedDatabases)], ", "), index+1)
			}
			return errors.Join(err, a.countNodes(ctx, in, db))
		})
	})
}

// PublishSettings writes the settings and accounts that gateways follow.
func (a *Activities) PublishSettings(ctx context.Context, in Step) error {
	return a.metadataStep(ctx, in, func(cluster *api.SQLCluster, db Metadata) error {
		spec, epoch := cluster.Status.Accepted.Spec, cluster.Status.Epoch
		if err := db.SetSettings(ctx, epoch, objects.Settings(cluster)); err != nil {
			return fmt.Errorf("write the settings: %w", err)
		}
		accounts := append([]metadb.Account{{Name: objects.AdminUser}}, objects.Accounts(spec)...)
		versions := make([]string, len(accounts))
		var unusable error
		for i, key := range objects.PasswordSecrets(cluster.Name, spec) {
			var err error
			accounts[i].Password, versions[i], err = kube.Password(ctx, a.Kube, cluster, key)
			if _, ok := errors.AsType[*kube.SecretError](err); ok {
				unusable = err
			} else if err != nil {
				return err
			}
		}
		// The watcher reports an unusable Secret. Until it is mended, all passwords stay as they are.
		if unusable == nil {
			if err := db.SyncAccounts(ctx, epoch, accounts[0], accounts[1:]); err != nil {
				return fmt.Errorf("write the accounts: %w", err)
			}
		} else if !cluster.Status.Created {
			return notReady("%s", unusable)
		}
		_, err := a.setStatus(ctx, in, func(status *api.SQLClusterStatus) {
			status.Published, status.Locked = plan.Published(cluster, versions), spec.Locked
		})
		return err
	})
}
