// Package agentapi is version 1 of the API that a member's agent serves over
// mutual TLS, with its client. Fields are only ever added.
package agentapi

import (
	"fmt"
	"time"
)

// Ports of an agent.
const (
	Port      = 7070
	ProbePort = 8080
)

// Lease is how long a primary may serve after a majority last heard from it.
// It is also how long a silent primary takes to be noticed.
const Lease = 2500 * time.Millisecond

// DrainTime is how long a held gateway lets open transactions run on.
const DrainTime = time.Second

// MaxMembers is the size of the largest store.
const MaxMembers = 5

// Term is one epoch's answer to who is primary and whose word counts.
type Term struct {
	Epoch   int64  `json:"epoch"`
	Primary string `json:"primary"`
	// ServerUUID names the primary's data directory: a member that lost its volume is not that primary.
	ServerUUID string `json:"serverUUID"`
	// Base is the GTID set that the primary held when it was chosen. With the
	// primary's own transactions it is the store's whole history.
	Base string `json:"base,omitempty"`
	// Voters is the number of members, from ordinal 0, that acknowledge commits and grant leases.
	Voters int32 `json:"voters"`
	// Acks is the number of replicas that a commit waits for.
	Acks int32 `json:"acks"`
}

// Majority is the number of voters that a lease needs.
func (t Term) Majority() int { return int(t.Voters)/2 + 1 }

// Data says how far a member's data directory can be trusted.
type Data string

// A member goes from Blank to Intact, by founding its store or through a clone.
const (
	Blank      Data = "Blank"
	Cloning    Data = "Cloning"
	CatchingUp Data = "CatchingUp"
	// Intact members hold everything that they ever acknowledged. Only they count in a promotion.
	Intact Data = "Intact"
)

// State is what an agent reports.
type State struct {
	Member string `json:"member"`
	// Revision changes whenever the report does in a way that someone may have to act on.
	Revision int64 `json:"revision"`
	// Epoch is the highest that the agent has seen. Above Term.Epoch, the member is fenced.
	Epoch int64 `json:"epoch"`
	Term  Term  `json:"term"`
	// Peers are those of the last assignment.
	Peers []Peer `json:"peers,omitempty"`
	Data  Data   `json:"data"`
	// Server is nil while mysqld does not answer.
	Server *Server `json:"server,omitempty"`
	// Serving is true on a writable primary that holds its lease.
	Serving bool `json:"serving,omitempty"`
	// PrimaryLost is true when the primary of Term gave up its lease here or let it run out.
	PrimaryLost bool `json:"primaryLost,omitempty"`
	// Stopping is true once the pod has been told to end.
	Stopping bool `json:"stopping,omitempty"`
	// Errant is the GTID set that this member holds and its primary does not.
	Errant string `json:"errant,omitempty"`
	// NeedsRebuild says why replication cannot bring this member up to date.
	NeedsRebuild string `json:"needsRebuild,omitempty"`
	// Problem is the last error that kept the member from doing what it was told.
	Problem string         `json:"problem,omitempty"`
	Clone   *CloneProgress `json:"clone,omitempty"`
	// FailedDonor is the donor of the last clone, if that failed.
	FailedDonor string `json:"failedDonor,omitempty"`
}

// Healthy reports whether the member holds sound data and keeps it up to date.
func (s State) Healthy() bool {
	return s.Serving || s.Data == Intact && s.Epoch == s.Term.Epoch && s.NeedsRebuild == "" && s.Server != nil && s.Server.Following
}

// Server is what mysqld says of itself.
type Server struct {
	UUID    string `json:"uuid"`
	Version string `json:"version"`
	// Executed and Received are GTID sets: applied, and in the relay log.
	Executed string `json:"executed,omitempty"`
	Received string `json:"received,omitempty"`
	// Acks is the number of replicas that its commits wait for.
	Acks int32 `json:"acks,omitempty"`
	// Following is true while it both receives and applies.
	Following  bool  `json:"following,omitempty"`
	LagSeconds int64 `json:"lagSeconds,omitempty"`
}

// CloneProgress describes a running clone.
type CloneProgress struct {
	Donor      string `json:"donor"`
	BytesDone  int64  `json:"bytesDone"`
	BytesTotal int64  `json:"bytesTotal"`
}

func (p CloneProgress) String() string {
	return fmt.Sprintf("cloning from %s: %d of %d MiB", p.Donor, p.BytesDone>>20, p.BytesTotal>>20)
}

// Peer is a member with the address of its pod, if that is known.
type Peer struct {
	Name string `json:"name"`
	IP   string `json:"ip,omitempty"`
}

// Fence tells a member to take no more part in any epoch below Epoch.
type Fence struct {
	Epoch int64 `json:"epoch"`
	// Founding makes a blank member intact, since a new store has nothing to catch up with.
	Founding bool `json:"founding,omitempty"`
}

// Assignment gives a member its role in a term.
type Assignment struct {
	Term  Term   `json:"term"`
	Peers []Peer `json:"peers"`
}

// Handover asks the primary to hold its clients, stop writing and fence itself at Epoch.
type Handover struct {
	Epoch int64 `json:"epoch"`
	// EndBlockers ends transactions that outlast the drain; otherwise they abort the handover.
	EndBlockers bool `json:"endBlockers,omitempty"`
}

// CatchUp asks a member to wait until it has applied a GTID set.
type CatchUp struct {
	GTIDs   string        `json:"gtids"`
	Timeout time.Duration `json:"timeout"`
}

// Rebuild tells a member to throw its data away and clone Donor.
type Rebuild struct {
	Epoch int64 `json:"epoch"`
	// ServerUUID is the data directory that was judged. Any other is left alone.
	ServerUUID string `json:"serverUUID"`
	Donor      Peer   `json:"donor"`
	// MiBPerSecond limits the clone; 0 does not.
	MiBPerSecond int64 `json:"mibPerSecond,omitempty"`
}

// Blocker is a transaction that would keep a primary from becoming read-only.
type Blocker struct {
	Connection int64  `json:"connection"`
	User       string `json:"user"`
	Database   string `json:"database,omitempty"`
	Seconds    int64  `json:"seconds"`
}

func (b Blocker) String() string {
	return fmt.Sprintf("connection %d of %q on database %q has been writing for %d s", b.Connection, b.User, b.Database, b.Seconds)
}

// LeaseRequest renews, or gives up, a primary's lease.
type LeaseRequest struct {
	Epoch   int64 `json:"epoch"`
	Primary Peer  `json:"primary"`
	// Sequence orders one agent process's requests, so that a late release cannot undo a later grant.
	Sequence int64 `json:"sequence"`
	// Holds is everything that the primary has: what a rebuilt member must catch up with.
	Holds   string `json:"holds,omitempty"`
	Release bool   `json:"release,omitempty"`
}

// LeaseReply answers a LeaseRequest.
type LeaseReply struct {
	Granted bool `json:"granted"`
	// Successor is true if this member could take over from a primary that is stopping.
	Successor bool `json:"successor,omitempty"`
}

// RoutePoll asks for a member's Route once it differs from revision Seen.
// Sending a held route's revision says that the gateway starts nothing new.
type RoutePoll struct {
	Gateway string `json:"gateway"`
	Seen    int64  `json:"seen"`
	// Busy is true if statements or transactions outlasted the drain.
	Busy bool `json:"busy,omitempty"`
}

// Route is what a gateway needs to know of a member.
type Route struct {
	Member   string `json:"member"`
	Revision int64  `json:"revision"`
	Epoch    int64  `json:"epoch"`
	Serving  bool   `json:"serving,omitempty"`
	// Held asks gateways to start nothing new here.
	Held bool `json:"held,omitempty"`
	// Tenure changes whenever connections made earlier can no longer be used as the primary's.
	Tenure string `json:"tenure,omitempty"`
	// ValidFor is how long after the poll arrived the lease ends. A gateway
	// counts it from when it sent the poll, so no clocks are compared.
	ValidFor time.Duration `json:"validFor,omitempty"`
	// PeerIPs are the addresses of the store's members, as far as this one knows them.
	PeerIPs []string `json:"peerIPs,omitempty"`
}
