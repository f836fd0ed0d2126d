package workflows

import "github.com/shardwright/shardwright/internal/kube"

// Task queues. Promotions have their own, so that no backlog can delay them.
const (
	Queue         = "shardwright"
	FailoverQueue = "shardwright-failover"
)

// A workflow id is a lock: Temporal runs one workflow per id. Any two with different ids may overlap.
//
//	cluster/NS/NAME       the operations that carry out a spec
//	failover/NS/STORE     overtakes a switchover through the store's epoch
//	switchover/NS/STORE
//	rebuild/NS/MEMBER
//	replace/NS/MEMBER

// ID is the workflow id of a kind of work on one object.
func ID(kind, namespace, name string) string { return kind + "/" + namespace + "/" + name }

// ClusterID is the id that all operations on a cluster's spec share.
func ClusterID(cluster kube.Ref) string { return ID("cluster", cluster.Namespace, cluster.Name) }
