package v1alpha1

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// SQLCluster is one MySQL endpoint in front of replicated storage nodes.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:shortName=sqlc,categories=shardwright
// +kubebuilder:subresource:status
// +kubebuilder:subresource:scale:specpath=.spec.storage.nodes,statuspath=.status.nodes
// +kubebuilder:printcolumn:name="Phase",type=string,JSONPath=`.status.phase`
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="Nodes",type=integer,JSONPath=`.status.nodes`
// +kubebuilder:printcolumn:name="Step",type=string,JSONPath=`.status.operation.step`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name="Message",type=string,priority=1,JSONPath=`.status.conditions[?(@.type=="Ready")].message`
// +kubebuilder:validation:XValidation:rule="self.metadata.name.size() <= 40",message="metadata.name must have at most 40 characters, to leave room for the names of its pods"
// +kubebuilder:validation:XValidation:rule="self.metadata.name.matches('^[a-z]([-a-z0-9]*[a-z0-9])?$')",message="metadata.name must start with a letter and hold only lower-case letters, digits and dashes, since it names a Service"
// +kubebuilder:validation:XValidation:rule="!self.metadata.name.matches('-(meta|gateway|dn-[0-9]+)$')",message="metadata.name must not end in -meta, -gateway or -dn-N, which name the parts of another cluster"
type SQLCluster struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// +kubebuilder:default={}
	// +optional
	Spec SQLClusterSpec `json:"spec"`
	// +optional
	Status SQLClusterStatus `json:"status,omitzero"`
}

// SQLClusterList is a list of clusters.
//
// +kubebuilder:object:root=true
type SQLClusterList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []SQLCluster `json:"items"`
}

// SQLClusterSpec is what the cluster should be. An empty spec is a highly available cluster.
type SQLClusterSpec struct {
	// Image holds mysqld 8.0, 8.4 or 9.x on its PATH, and needs nothing else.
	// +kubebuilder:default="mysql:8.4"
	// +kubebuilder:validation:MaxLength=512
	// +kubebuilder:validation:Pattern=`^[a-zA-Z0-9][a-zA-Z0-9._:/@-]*$`
	Image string `json:"image,omitempty"`
	// +kubebuilder:default={shared: false}
	// +optional
	MetadataStore MetadataStoreSpec `json:"metadataStore"`
	// +kubebuilder:default={}
	// +optional
	Storage StorageSpec `json:"storage"`
	// +kubebuilder:default={}
	// +optional
	Gateway GatewaySpec `json:"gateway"`
	// Accounts exist on every storage node. One that leaves this list is dropped.
	// +listType=map
	// +listMapKey=name
	// +kubebuilder:validation:MaxItems=1000
	Accounts []Account `json:"accounts,omitempty"`
	// +kubebuilder:default={}
	// +optional
	Healing HealingSpec `json:"healing"`
	// Paused stops changes and rebuilds. Failover goes on.
	Paused bool `json:"paused,omitempty"`
	// Locked refuses client traffic, and restarts nothing.
	Locked bool `json:"locked,omitempty"`
	// +kubebuilder:default=Halt
	DeletionPolicy DeletionPolicy `json:"deletionPolicy,omitempty"`
}

// DeletionPolicy says what deleting the resource does. DoNotTerminate holds the deletion.
// Halt stops the pods and keeps volumes and Secrets. Delete and WipeOut remove those too.
//
// +kubebuilder:validation:Enum=DoNotTerminate;Halt;Delete;WipeOut
type DeletionPolicy string

// Deletion policies.
const (
	DoNotTerminate DeletionPolicy = "DoNotTerminate"
	Halt           DeletionPolicy = "Halt"
	Delete         DeletionPolicy = "Delete"
	WipeOut        DeletionPolicy = "WipeOut"
)

// MetadataStoreSpec describes the store of the metadata database.
//
// +kubebuilder:validation:XValidation:rule="!self.shared || !(has(self.members) || has(self.volume) || has(self.resources))",message="a shared metadata database lives on storage node 0: remove members, volume and resources"
// +kubebuilder:validation:XValidation:rule="has(self.volume) == has(oldSelf.volume)",message="volume cannot be added or removed after creation"
type MetadataStoreSpec struct {
	// Shared puts the metadata database on storage node 0.
	// +kubebuilder:default=false
	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="cannot be changed after creation"
	Shared bool `json:"shared,omitempty"`
	// Members is the number of servers, 3 if not given.
	// +kubebuilder:validation:Enum=1;3;5
	Members int32 `json:"members,omitempty"`
	// Volume is that of the storage nodes if not given.
	Volume    *Volume    `json:"volume,omitempty"`
	Resources *Resources `json:"resources,omitempty"`
}

// StorageSpec describes the storage nodes.
type StorageSpec struct {
	// Nodes is the number of storage nodes. `kubectl scale` sets it.
	// +kubebuilder:default=2
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=256
	Nodes int32 `json:"nodes,omitempty"`
	// Members is the number of servers in each node. With 1 there is no failover.
	// +kubebuilder:default=3
	// +kubebuilder:validation:Enum=1;3;5
	Members int32 `json:"members,omitempty"`
	// +kubebuilder:default={size: "10Gi"}
	// +optional
	Volume Volume `json:"volume"`
	// +optional
	Resources Resources `json:"resources,omitzero"`
	// Colocate keeps databases on one node. SQL may span databases only inside one group.
	// +listType=map
	// +listMapKey=name
	// +kubebuilder:validation:MaxItems=1000
	Colocate []Group `json:"colocate,omitempty"`
}

// Group is a set of databases that live together.
type Group struct {
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=64
	Name string `json:"name"`
	// Databases are names, or patterns with * and ?.
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=1000
	// +kubebuilder:validation:items:MinLength=1
	// +kubebuilder:validation:items:MaxLength=64
	Databases []string `json:"databases"`
}

// Volume describes the claim of each member.
//
// +kubebuilder:validation:XValidation:rule="has(self.storageClassName) == has(oldSelf.storageClassName) && (!has(self.storageClassName) || self.storageClassName == oldSelf.storageClassName)",message="storageClassName cannot be changed after creation"
type Volume struct {
	// +kubebuilder:default="10Gi"
	// +kubebuilder:validation:XIntOrString
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:XValidation:rule="quantity(string(self)).compareTo(quantity(string(oldSelf))) == 0",message="cannot be changed after creation"
	// +kubebuilder:validation:XValidation:rule="quantity(string(self)).compareTo(quantity('1G')) >= 0",message="must be at least 1G"
	// +optional
	Size resource.Quantity `json:"size,omitzero"`
	// StorageClassName is the Kubernetes cluster's default class if not given.
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$`
	StorageClassName string `json:"storageClassName,omitempty"`
}

// Resources are the requests and limits of a container.
type Resources struct {
	Requests corev1.ResourceList `json:"requests,omitempty"`
	Limits   corev1.ResourceList `json:"limits,omitempty"`
}

// GatewaySpec describes the gateways and the SQL Service.
type GatewaySpec struct {
	// +kubebuilder:default=2
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=100
	Replicas int32 `json:"replicas,omitempty"`
	// +optional
	Resources Resources `json:"resources,omitzero"`
	// +kubebuilder:default={}
	// +optional
	Service ServiceSpec `json:"service"`
	// MaxConnections is the number of clients that one gateway takes.
	// +kubebuilder:default=10000
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=1000000
	MaxConnections int32 `json:"maxConnections,omitempty"`
	// AuditLog writes a JSON line for each login and statement to the gateways' standard output.
	AuditLog bool `json:"auditLog,omitempty"`
}

// ServiceSpec describes the SQL Service.
type ServiceSpec struct {
	// +kubebuilder:default=ClusterIP
	// +kubebuilder:validation:Enum=ClusterIP;NodePort;LoadBalancer
	Type        corev1.ServiceType `json:"type,omitempty"`
	Annotations map[string]string  `json:"annotations,omitempty"`
}

// Account is a MySQL user that may log in from any host.
type Account struct {
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=32
	Name           string    `json:"name"`
	PasswordSecret SecretKey `json:"passwordSecret"`
	// +kubebuilder:validation:MaxItems=1000
	Grants []Grant `json:"grants,omitempty"`
}

// SecretKey names one value of a Secret in the cluster's namespace.
type SecretKey struct {
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$`
	Name string `json:"name"`
	// +kubebuilder:default=password
	Key string `json:"key,omitempty"`
}

// Grant gives privileges on one database.
type Grant struct {
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=64
	Database string `json:"database"`
	// Privileges are MySQL's names, such as SELECT or ALL.
	// +kubebuilder:validation:MinItems=1
	Privileges []string `json:"privileges"`
}

// HealingSpec says how broken members are made whole.
type HealingSpec struct {
	// ReplaceAfterSeconds is how long a member may be down before it gets a new volume and a clone.
	// +kubebuilder:default=900
	// +kubebuilder:validation:Minimum=10
	ReplaceAfterSeconds int32 `json:"replaceAfterSeconds,omitempty"`
	// MaxReplacements caps such replacements, per store and day. 0 turns them off.
	// +kubebuilder:default=2
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=100
	MaxReplacements *int32 `json:"maxReplacements,omitempty"`
	// CloneMiBPerSecond limits the rate of a clone. It is unlimited if not given.
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=1048576
	CloneMiBPerSecond int32 `json:"cloneMiBPerSecond,omitempty"`
}
