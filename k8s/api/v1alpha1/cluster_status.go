package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// Phase sums up a cluster in one word.
type Phase string

// Phases of a cluster.
const (
	Creating      Phase = "Creating"
	Running       Phase = "Running"
	Scaling       Phase = "Scaling"
	Upgrading     Phase = "Upgrading"
	Reconfiguring Phase = "Reconfiguring"
	Locked        Phase = "Locked"
	Failed        Phase = "Failed"
	Deleting      Phase = "Deleting"
)

// Conditions of a cluster.
const (
	// ConditionReady is true for a generation once it is fully in effect and every store serves.
	ConditionReady = "Ready"
	// ConditionSpecValid is false while the cluster carries on with an earlier spec.
	ConditionSpecValid = "SpecValid"
	// ConditionHighlyAvailable is false on a cluster or store that would not survive the loss of a member, host or zone.
	ConditionHighlyAvailable = "HighlyAvailable"
)

// OperationType is the workflow type of an operation that carries out a spec.
type OperationType string

// Operations on a cluster. One runs at a time.
const (
	CreateCluster OperationType = "CreateCluster"
	ScaleOut      OperationType = "ScaleOut"
	ScaleIn       OperationType = "ScaleIn"
	ChangeMembers OperationType = "ChangeMembers"
	Upgrade       OperationType = "Upgrade"
	Reconfigure   OperationType = "Reconfigure"
	DeleteCluster OperationType = "DeleteCluster"
)

// Outcome is how an operation ended.
type Outcome string

// Outcomes. Blocked means that it needs something of the user, and is tried again.
const (
	Succeeded  Outcome = "Succeeded"
	Superseded Outcome = "Superseded"
	Cancelled  Outcome = "Cancelled"
	Blocked    Outcome = "Blocked"
	Errored    Outcome = "Failed"
)

// SQLClusterStatus is what the cluster is.
type SQLClusterStatus struct {
	Phase Phase `json:"phase,omitempty"`
	// ObservedGeneration is the generation that this status describes.
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`
	// Nodes is the number of storage nodes that are registered in the metadata database.
	// +optional
	Nodes int32 `json:"nodes"`
	// Operation is the running operation. It is also that run's claim on the cluster.
	Operation     *Operation      `json:"operation,omitempty"`
	LastOperation *EndedOperation `json:"lastOperation,omitempty"`
	// Accepted is the last good spec, from which operations work.
	Accepted *AcceptedSpec `json:"accepted,omitempty"`
	// Created is true once the cluster has been whole.
	Created bool `json:"created,omitempty"`
	// Epoch rises with each operation. The metadata database refuses writes with a lower one.
	Epoch int64 `json:"epoch,omitempty"`
	// Published identifies the settings and account Secrets that the gateways have taken up.
	Published string `json:"published,omitempty"`
	// Locked is true if those settings refuse client traffic.
	Locked bool `json:"locked,omitempty"`
}

// AcceptedSpec is a snapshot of a spec that passed every check.
type AcceptedSpec struct {
	Generation int64 `json:"generation"`
	// NodeImage holds the agent and the gateway. It follows a new release of
	// Shardwright only when pods restart anyway.
	NodeImage string `json:"nodeImage"`
	// +kubebuilder:validation:Schemaless
	// +kubebuilder:validation:Type=object
	// +kubebuilder:pruning:PreserveUnknownFields
	Spec SQLClusterSpec `json:"spec"`
}

// Operation is a running workflow.
type Operation struct {
	Type       OperationType `json:"type"`
	Generation int64         `json:"generation"`
	RunID      string        `json:"runID"`
	StartedAt  metav1.Time   `json:"startedAt"`
	Step       string        `json:"step,omitempty"`
	// Progress counts steps, as in 3/7.
	Progress string `json:"progress,omitempty"`
	// WaitingFor says why the step has not ended.
	WaitingFor string `json:"waitingFor,omitempty"`
}

// EndedOperation is the result of a workflow.
type EndedOperation struct {
	Type       OperationType `json:"type"`
	Generation int64         `json:"generation"`
	Outcome    Outcome       `json:"outcome"`
	Message    string        `json:"message,omitempty"`
	EndedAt    metav1.Time   `json:"endedAt"`
	// Failures counts the runs in a row that failed or were blocked.
	Failures int32 `json:"failures,omitempty"`
}
