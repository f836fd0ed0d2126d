package store

import (
	"cmp"
	"fmt"
	"time"

	"github.com/shardwright/shardwright/internal/agentapi"
	"github.com/shardwright/shardwright/internal/gtid"
)

// Remedy is what a store needs done about its primary.
type Remedy string

// Remedies. The empty one is to wait.
const (
	Found      Remedy = "Found"
	Adopt      Remedy = "Adopt"
	Failover   Remedy = "Failover"
	Switchover Remedy = "Switchover"
	Reaffirm   Remedy = "Reaffirm"
)

// Condition is whether a store serves and, if not, what kind of trouble it is in.
type Condition string

// Conditions. MajorityLost ends if members come back; DataLost needs a person.
const (
	Serving      Condition = "Serving"
	Starting     Condition = "Starting"
	Promoting    Condition = "Promoting"
	MajorityLost Condition = "MajorityLost"
	DataLost     Condition = "DataLost"
)

// A promoter that has not recorded a term this long after its claim is taken for dead.
const (
	claimExpiry        = 2 * time.Second
	runningClaimExpiry = 6 * time.Second
)

// View is all that Diagnose goes by.
type View struct {
	Record
	Members []Member
	// ClaimedFor is how long Epoch has been ahead of the term.
	ClaimedFor time.Duration
	// Running is the remedy that the caller has under way.
	Running Remedy
}

// Diagnosis is the state of a store, and what to do about it.
type Diagnosis struct {
	Condition Condition
	Remedy    Remedy
	// Cause explains the condition or the remedy to a person.
	Cause string
	// Switch goes with Switchover, and Base, if set, with Reaffirm.
	Switch Switch
	Base   string
}

// Diagnose decides what a store needs. It never asks for a failover on the
// caller's own word: only on that of replicas which no longer hear their primary.
func Diagnose(v View) Diagnosis {
	if epoch, _, err := remembered(v.Members); epoch > v.Epoch && v.Running == "" {
		d := Diagnosis{Condition: Promoting, Remedy: Adopt, Cause: "its members know a later epoch than its record"}
		if err != nil {
			d.Remedy, d.Cause = "", err.Error()
		}
		if count(v.Members, func(m Member) bool { return m.State != nil && m.State.Serving }) > 0 {
			d.Condition = Serving
		}
		return d
	}
	if v.Term.Epoch == 0 {
		return diagnoseNew(v)
	}
	primary := find(v.Members, v.Term.Primary)
	serving := primary.State != nil && primary.State.Serving
	switch {
	case v.Epoch > v.Term.Epoch || v.Running != "":
		d := diagnoseClaimed(v, primary)
		if serving {
			d.Condition = Serving
		}
		return d
	case v.primaryLost():
		return diagnoseLost(v, primary, fmt.Sprintf("a majority no longer hears from primary %s", primary.Name))
	case serving:
		return diagnoseServing(v, primary)
	}
	d := diagnoseLost(v, primary, "")
	if d.Remedy = ""; d.Condition == Promoting {
		d.Cause = primary.Name + " is not serving yet"
		if primary.State != nil && primary.State.Problem != "" {
			d.Cause = primary.Name + ": " + primary.State.Problem
		}
	}
	return d
}

func (v View) primaryLost() bool {
	return count(voters(v.Members, v.Term), func(m Member) bool {
		return m.intact() && m.State.PrimaryLost && m.State.Term.Epoch == v.Term.Epoch
	}) >= v.Term.Majority()
}

func diagnoseNew(v View) Diagnosis {
	for _, m := range v.Members {
		if !m.empty() {
			return Diagnosis{Condition: Starting, Cause: m.Name + " is not up yet"}
		}
	}
	if !v.Bootstrap {
		return Diagnosis{Condition: DataLost, Cause: "it has held data, but every volume is blank"}
	}
	d := Diagnosis{Condition: Starting, Cause: "choosing the first primary"}
	if v.Running == "" {
		d.Remedy = Found
	}
	return d
}

// diagnoseClaimed leaves a promoter alone unless it has died, or is switching over from a primary that has.
func diagnoseClaimed(v View, primary Member) Diagnosis {
	expiry := claimExpiry
	if v.Running != "" {
		expiry = runningClaimExpiry
	}
	switch {
	case v.Running == Switchover && !primary.up() && v.primaryLost():
		return diagnoseLost(v, primary, fmt.Sprintf("primary %s died during a switchover", primary.Name))
	case v.ClaimedFor < expiry:
		return Diagnosis{Condition: Promoting, Cause: "a promotion is under way"}
	}
	// Reopening a primary that the replicas have given up on would only undo the fences, and start over.
	d := diagnoseLost(v, primary, "a promotion was left unfinished")
	if primary.canLead(v.Term) && (d.Remedy != Failover || !v.primaryLost()) {
		return Diagnosis{Condition: Promoting, Remedy: Reaffirm, Cause: "a promotion was left unfinished"}
	}
	return d
}

// diagnoseLost asks for a failover only if it would succeed, since its fence also keeps the primary from coming back by itself.
func diagnoseLost(v View, primary Member, cause string) Diagnosis {
	_, err := Choose(v.Term, v.Members, v.Epoch+1)
	if err == nil {
		return Diagnosis{Condition: Promoting, Remedy: Failover, Cause: cause}
	}
	wiped := func(m Member) bool { return m.State != nil && m.State.Data != agentapi.Intact }
	if wiped(primary) && int(v.Term.Voters)-count(voters(v.Members, v.Term), wiped) < v.Term.Majority() {
		return Diagnosis{Condition: DataLost, Cause: err.Error()}
	}
	return Diagnosis{Condition: MajorityLost, Cause: err.Error()}
}

func diagnoseServing(v View, primary Member) Diagnosis {
	d := Diagnosis{Condition: Serving}
	if primary.leaving() || primary.Cordoned {
		d.Switch = Switch{Epoch: v.Epoch, EndBlockers: primary.leaving(), To: refuges(v, primary)}
		if _, err := Successor(v.Record, v.Members, d.Switch.To); err == nil && len(d.Switch.To) > 0 {
			d.Remedy, d.Cause = Switchover, fmt.Sprintf("the pod or host of primary %s is going away", primary.Name)
			return d
		}
	}
	// What root wrote on the primary under another server's id is history too, or every replica would look errant.
	if !primary.up() {
		return d
	}
	base, baseErr := gtid.Parse(v.Term.Base)
	executed, err := gtid.Parse(primary.State.Server.Executed)
	if cmp.Or(baseErr, err) == nil && primary.State.Term == v.Term && !base.Contains(executed.Without(v.Term.ServerUUID)) && executed.Contains(base) {
		d.Remedy, d.Base, d.Cause = Reaffirm, executed.String(), "the primary holds transactions of another server"
	}
	return d
}

// refuges are the replicas that will outlast a primary on its way out. For one that is ending now, a cordoned host will do.
func refuges(v View, primary Member) []string {
	var safe, cordoned []string
	for _, m := range voters(v.Members, v.Term) {
		switch {
		case m.Name == primary.Name || !m.healthyIn(v.Term) || m.leaving():
		case m.Cordoned:
			cordoned = append(cordoned, m.Name)
		default:
			safe = append(safe, m.Name)
		}
	}
	if len(safe) == 0 && primary.leaving() {
		return cordoned
	}
	return safe
}

// NextRebuild returns the member to clone next, and why. A donor serves one clone at a time, so there is one per store.
func NextRebuild(v View) (member, cause string) {
	if count(v.Members, func(m Member) bool { return m.State != nil && m.State.Clone != nil }) > 0 {
		return "", ""
	}
	// A blank member goes first: it costs nothing, and may be what makes a wipe safe.
	for _, blank := range []bool{true, false} {
		for _, m := range v.Members {
			if cause := m.needsRebuild(); cause != "" && (m.State.Data == agentapi.Blank) == blank && m.State.Term == v.Term && !m.leaving() {
				if _, err := donors(v.Record, v.Members, m); err == nil {
					return m.Name, cause
				}
			}
		}
	}
	return "", ""
}
