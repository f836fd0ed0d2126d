package starter

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"

	"github.com/shardwright/shardwright/internal/agentapi"
	"github.com/shardwright/shardwright/internal/kube"
	"github.com/shardwright/shardwright/internal/store"
	api "github.com/shardwright/shardwright/k8s/api/v1alpha1"
)

// reportEvery bounds the writes that one store causes.
const reportEvery = 100 * time.Millisecond

// keepReporting writes the store's status and its pods' role labels when they differ from what was last seen.
func (g *guard) keepReporting(ctx context.Context) {
	for {
		select {
		case <-g.report:
		case <-ctx.Done():
			return
		}
		seen := g.latest.Load()
		// A write now could make the promoter's own write conflict, while clients wait.
		if seen.partial || seen.view.Running != "" && seen.view.Epoch > seen.view.Term.Epoch && seen.view.ClaimedFor < time.Second {
			continue
		}
		if err := errors.Join(g.labelMembers(ctx, seen), g.writeStatus(ctx, seen)); err != nil && ctx.Err() == nil && !errors.Is(err, kube.ErrGone) {
			slog.Warn("cannot report", "store", g.ref.Key(), "error", err)
		}
		sleep(ctx, reportEvery)
	}
}

func roleOf(m store.Member) string {
	if m.State != nil && m.State.Serving {
		return api.RolePrimary
	}
	return api.RoleReplica
}

func (g *guard) labelMembers(ctx context.Context, seen *sight) (err error) {
	// Replicas first, so that two pods are never labelled primary.
	for _, role := range []string{api.RoleReplica, api.RolePrimary} {
		for i, m := range seen.view.Members {
			if seen.pods[i] != nil && roleOf(m) == role && err == nil {
				err = setLabel(ctx, g.Activities.Kube, seen.pods[i], api.LabelRole, role)
			}
		}
	}
	return err
}

func (g *guard) writeStatus(ctx context.Context, seen *sight) error {
	described := seen.store.DeepCopy()
	if describe(described, seen); equality.Semantic.DeepEqual(described.Status, seen.store.Status) {
		return nil
	}
	var before api.SQLStoreStatus
	written, err := kube.UpdateStatus(ctx, g.Activities.Kube, g.ref, func(s *api.SQLStore) error {
		before = *s.Status.DeepCopy()
		describe(s, seen)
		return nil
	})
	if err != nil {
		return err
	}
	for _, m := range written.Status.Members {
		i := slices.IndexFunc(before.Members, func(was api.MemberStatus) bool { return was.Name == m.Name })
		switch {
		case i < 0 || before.Members[i].State == m.State:
		case m.State == api.MemberErrant:
			kube.Event(ctx, g.Activities.Kube, written, corev1.EventTypeWarning, "ErrantTransactions", m.Name+": "+m.Message)
		case m.State == api.MemberDown && before.Members[i].State.Ready():
			kube.Event(ctx, g.Activities.Kube, written, corev1.EventTypeWarning, "MemberDown", m.Name+": "+m.Message)
		}
	}
	return nil
}

// describe sets the parts of a store's status that come from its servers.
func describe(s *api.SQLStore, seen *sight) {
	status := &s.Status
	status.Primary, status.ReadyMembers, status.Members = "", 0, nil
	for i, m := range seen.view.Members {
		member := describeMember(m, seen.pods[i], seen.view.Term)
		status.Members = append(status.Members, member)
		if member.State.Ready() {
			status.ReadyMembers++
		}
		if member.State == api.MemberServing {
			status.Primary = m.Name
		}
	}
	set := func(kind string, good bool, reason, message string) {
		kube.SetCondition(&status.Conditions, seen.store.Generation, kind, good, reason, message)
	}
	set(api.ConditionAvailable, seen.diagnosis.Condition == store.Serving, string(seen.diagnosis.Condition), seen.diagnosis.Cause)
	reason, message := weakness(seen, status.ReadyMembers)
	set(api.ConditionHighlyAvailable, reason == "", cmp.Or(reason, "Spread"), message)
}

func describeMember(m store.Member, pod *corev1.Pod, term agentapi.Term) api.MemberStatus {
	member := api.MemberStatus{Name: m.Name, Role: roleOf(m)}
	state := m.State
	if state != nil && state.Server != nil {
		member.Version, member.LagSeconds = state.Server.Version, state.Server.LagSeconds
	}
	switch {
	case state == nil:
		member.State, member.Message = api.MemberDown, cmp.Or(kube.PodTrouble(pod), kube.ServerStarting)
	case state.Clone != nil:
		member.State, member.Message = api.MemberCloning, state.Clone.String()
	case state.Server == nil:
		member.State, member.Message = api.MemberDown, cmp.Or(state.Problem, kube.ServerStarting)
	case state.Serving:
		member.State = api.MemberServing
	case state.Errant != "":
		member.State, member.Message = api.MemberErrant, state.NeedsRebuild
	case state.Healthy() && state.Term.Primary == term.Primary:
		member.State = api.MemberFollowing
	case state.Data == agentapi.Blank:
		member.State, member.Message = api.MemberBlank, "it has no data yet"
	case state.Data == agentapi.CatchingUp:
		member.State, member.Message = api.MemberCatchingUp, cmp.Or(state.NeedsRebuild, "it is catching up after a clone")
	default:
		member.State, member.Message = api.MemberWaiting, cmp.Or(state.NeedsRebuild, state.Problem, "it is not replicating")
	}
	return member
}

// weakness says what single loss the store would not survive.
func weakness(seen *sight, ready int32) (reason, message string) {
	term := seen.view.Term
	if seen.store.Spec.Members == 1 {
		return "SingleMember", "with one member there is no failover and no disruption budget, and a restart is an outage"
	}
	if int(ready) <= term.Majority() {
		return "MembersDown", fmt.Sprintf("%d of %d members are ready", ready, len(seen.view.Members))
	}
	for _, domain := range []struct{ name, label string }{{"Host", corev1.LabelHostname}, {"Zone", corev1.LabelTopologyZone}} {
		members := map[string]int{}
		for _, host := range seen.hosts {
			if host == nil || host.Labels[domain.label] == "" {
				continue
			}
			place := host.Labels[domain.label]
			if members[place]++; members[place] >= term.Majority() {
				return "MajorityInOne" + domain.name, fmt.Sprintf("a majority of its members have %s=%s", domain.label, place)
			}
		}
	}
	return "", ""
}
