package v1alpha1

import (
	"strconv"
	"strings"
)

// Labels on pods, claims and other children.
const (
	LabelCluster   = "shardwright.dev/cluster"
	LabelStore     = "shardwright.dev/store"
	LabelComponent = "shardwright.dev/component"
	LabelRole      = "shardwright.dev/role"
	// LabelAuditLog is "true" on gateway pods while they write the audit log.
	LabelAuditLog = "shardwright.dev/audit-log"
)

// Values of LabelComponent and LabelRole.
const (
	ComponentMember  = "member"
	ComponentGateway = "gateway"
	RolePrimary      = "primary"
	RoleReplica      = "replica"
)

const (
	// AnnotationCancelled on a cluster holds the generation that it names.
	AnnotationCancelled = "shardwright.dev/cancelled-generation"
	// AnnotationRequest on a store is a PromotionRequest as JSON.
	AnnotationRequest = "shardwright.dev/promotion-request"
	// Finalizer keeps a cluster until its deletion policy has been carried out.
	Finalizer = "shardwright.dev/deletion-policy"
)

// NodeStore is the name of the store of storage node index.
func (c *SQLCluster) NodeStore(index int) string { return c.Name + "-dn-" + strconv.Itoa(index) }

// NodeIndex is the reverse of NodeStore.
func (c *SQLCluster) NodeIndex(store string) (int, bool) {
	index, err := strconv.Atoi(strings.TrimPrefix(store, c.Name+"-dn-"))
	return index, err == nil && store == c.NodeStore(index)
}

// MetadataStore is the name of the store that holds the metadata database.
func (c *SQLCluster) MetadataStore() string {
	if c.Spec.MetadataStore.Shared {
		return c.NodeStore(0)
	}
	return c.Name + "-meta"
}

// Stores names the metadata store, then the first nodes storage nodes, each once.
func (c *SQLCluster) Stores(nodes int32) []string {
	stores := []string{c.MetadataStore()}
	for i := range int(nodes) {
		if store := c.NodeStore(i); store != stores[0] {
			stores = append(stores, store)
		}
	}
	return stores
}

// AdminSecret names the Secret with the admin account and the endpoint.
func AdminSecret(cluster string) string { return cluster + "-admin" }

// TLSSecret names the Secret that the cluster's pods mount.
func TLSSecret(cluster string) string { return cluster + "-tls" }

// CASecret names the Secret with the CA's key, which no pod mounts.
func CASecret(cluster string) string { return cluster + "-ca" }

// GatewayName names the gateways' Deployment, ConfigMap and disruption budget.
func GatewayName(cluster string) string { return cluster + "-gateway" }

// ClaimName names the volume claim of a member.
func ClaimName(member string) string { return "data-" + member }

// Member names the member, and pod, with the given ordinal.
func (s *SQLStore) Member(ordinal int) string { return s.Name + "-" + strconv.Itoa(ordinal) }
