package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// SQLStore is a primary and its replicas. Its cluster owns it: edit the cluster instead.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:categories=shardwright
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="Available",type=string,JSONPath=`.status.conditions[?(@.type=="Available")].status`
// +kubebuilder:printcolumn:name="Primary",type=string,JSONPath=`.status.primary`
// +kubebuilder:printcolumn:name="Epoch",type=integer,JSONPath=`.status.epoch`
// +kubebuilder:printcolumn:name="Ready",type=integer,JSONPath=`.status.readyMembers`
// +kubebuilder:printcolumn:name="Members",type=integer,JSONPath=`.spec.members`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name="Message",type=string,priority=1,JSONPath=`.status.conditions[?(@.type=="Available")].message`
type SQLStore struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec SQLStoreSpec `json:"spec"`
	// +optional
	Status SQLStoreStatus `json:"status,omitzero"`
}

// SQLStoreList is a list of stores.
//
// +kubebuilder:object:root=true
type SQLStoreList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []SQLStore `json:"items"`
}

// SQLStoreSpec is what the store's pods should be.
type SQLStoreSpec struct {
	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="cannot be changed"
	Cluster string `json:"cluster"`
	// Members passes through even numbers while it is changed one at a time.
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=5
	Members int32       `json:"members"`
	Pod     PodSettings `json:"pod"`
	Volume  Volume      `json:"volume"`
	// Bootstrap allows blank members to found the store. It is false if the store has ever held data.
	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="cannot be changed"
	Bootstrap bool `json:"bootstrap"`
	// Retired marks a store that was unregistered, and whose volumes are being removed.
	Retired bool `json:"retired,omitempty"`
}

// PodSettings are what a member must restart to change.
type PodSettings struct {
	Image     string `json:"image"`
	NodeImage string `json:"nodeImage"`
	// +optional
	Resources Resources `json:"resources,omitzero"`
}

// ConditionAvailable is true while a store has a serving primary.
const ConditionAvailable = "Available"

// Reasons for which a store is not available.
const (
	ReasonStarting  = "Starting"
	ReasonPromoting = "Promoting"
	// ReasonMajorityLost ends by itself if members come back; ReasonDataLost needs a person.
	ReasonMajorityLost = "MajorityLost"
	ReasonDataLost     = "DataLost"
)

// SQLStoreStatus is what the servers say, and the record of who may be primary.
type SQLStoreStatus struct {
	// Primary is the member that serves now.
	Primary string `json:"primary,omitempty"`
	// Epoch is the highest that was claimed. Above term.epoch, a promotion is under way.
	Epoch int64 `json:"epoch,omitempty"`
	Term  *Term `json:"term,omitempty"`
	// +optional
	ReadyMembers int32 `json:"readyMembers"`
	// +listType=map
	// +listMapKey=name
	Members []MemberStatus `json:"members,omitempty"`
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`
	// Request is the answer to the last promotion request.
	Request *RequestResult `json:"request,omitempty"`
	// Replacements are the times in the last day at which a member was replaced.
	Replacements []metav1.Time `json:"replacements,omitempty"`
}

// Term is the outcome of a promotion.
type Term struct {
	Epoch   int64  `json:"epoch"`
	Primary string `json:"primary"`
	// ServerUUID names the primary's data directory.
	ServerUUID string `json:"serverUUID"`
	// Base is the GTID set that the primary held when it was chosen.
	Base string `json:"base,omitempty"`
	// Voters is the number of members, from ordinal 0, that acknowledge commits.
	Voters int32 `json:"voters"`
	// Acks is the number of replicas that a commit waits for.
	Acks int32 `json:"acks"`
}

// MemberState sums up a member in one word.
type MemberState string

// States of a member. Serving and Following members are ready.
const (
	MemberServing    MemberState = "Serving"
	MemberFollowing  MemberState = "Following"
	MemberWaiting    MemberState = "Waiting"
	MemberBlank      MemberState = "Blank"
	MemberCloning    MemberState = "Cloning"
	MemberCatchingUp MemberState = "CatchingUp"
	MemberErrant     MemberState = "Errant"
	MemberDown       MemberState = "Down"
)

// Ready reports whether a member in this state does its job.
func (s MemberState) Ready() bool { return s == MemberServing || s == MemberFollowing }

// MemberStatus describes one server.
type MemberStatus struct {
	Name       string      `json:"name"`
	Role       string      `json:"role,omitempty"`
	State      MemberState `json:"state"`
	Version    string      `json:"version,omitempty"`
	LagSeconds int64       `json:"lagSeconds,omitempty"`
	// Message gives the cause of a state, or the progress of a clone.
	Message string `json:"message,omitempty"`
}

// PromotionRequest is a person's wish for another primary.
//
// +kubebuilder:object:generate=false
type PromotionRequest struct {
	ID string `json:"id"`
	// Epoch is the epoch that the person saw. The request is refused in any other.
	Epoch int64 `json:"epoch"`
	// Member is the one to promote, or empty for the best.
	Member string `json:"member,omitempty"`
	// AcceptDataLoss promotes without proof that the member has every acknowledged write.
	AcceptDataLoss bool `json:"acceptDataLoss,omitempty"`
}

// RequestResult answers a PromotionRequest.
type RequestResult struct {
	ID string `json:"id"`
	// Error is empty if the request was carried out.
	Error string `json:"error,omitempty"`
}
