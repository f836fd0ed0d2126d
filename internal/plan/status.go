package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/shardwright/shardwright/internal/kube"
	api "github.com/shardwright/shardwright/k8s/api/v1alpha1"
)

const (
	// majorityGrace keeps a restart of several members from showing as a failure.
	majorityGrace = 30 * time.Second
	firstRetry    = 5 * time.Second
	longestRetry  = 2 * time.Minute
)

// Reasons of the Ready condition that need a person.
const (
	ReasonStoreLost       = "StoreLost"
	ReasonDeletionHeld    = "DeletionHeld"
	ReasonPaused          = "Paused"
	ReasonInvalidSpec     = "InvalidSpec"
	ReasonOperationFailed = "OperationFailed"
	ReasonBlocked         = "Blocked"
)

// NeedsPerson reports whether a cluster that is not ready for this reason is likely to stay so.
func NeedsPerson(reason string) bool {
	return slices.Contains([]string{ReasonStoreLost, ReasonDeletionHeld, ReasonPaused, ReasonInvalidSpec, ReasonOperationFailed, ReasonBlocked}, reason)
}

// Hold is why the next operation must not start now. Its Reason is empty if it may.
type Hold struct {
	Reason, Message string
	// Until is set if the hold ends by itself.
	Until time.Time
}

// HoldOf applies what people have decided, and backs off after a failure.
func HoldOf(o Observed) Hold {
	cluster, last := o.Cluster, o.Cluster.Status.LastOperation
	deleting := cluster.DeletionTimestamp != nil
	switch {
	case cluster.Status.Accepted == nil:
	case deleting && cluster.Spec.DeletionPolicy == api.DoNotTerminate:
		return Hold{Reason: ReasonDeletionHeld, Message: "spec.deletionPolicy is DoNotTerminate; change it to let the deletion go on"}
	case !deleting && cluster.Spec.Paused:
		return Hold{Reason: ReasonPaused, Message: "spec.paused is set"}
	case !deleting && Cancelled(cluster):
		return Hold{Reason: "Cancelled", Message: fmt.Sprintf("generation %d was cancelled; edit the spec, or run `shardwright resume %s`", cluster.Generation, cluster.Name)}
	case last != nil && last.Failures > 0 && last.Generation == cluster.Status.Accepted.Generation:
		if until := last.EndedAt.Add(min(firstRetry<<min(last.Failures-1, 10), longestRetry)); o.Now.Before(until) {
			return Hold{Reason: string(last.Outcome), Message: last.Message, Until: until}
		}
	}
	return Hold{}
}

// Cancelled reports whether a person has stopped the accepted generation.
func Cancelled(cluster *api.SQLCluster) bool {
	generation, err := strconv.ParseInt(cluster.Annotations[api.AnnotationCancelled], 10, 64)
	return err == nil && cluster.Status.Accepted != nil && generation >= cluster.Status.Accepted.Generation && generation <= cluster.Generation
}

// Situation is what the watcher knows beyond the objects.
type Situation struct {
	Next Operation
	Hold Hold
	// Invalid is why the spec or its Secrets cannot be used, and Unstarted why Next could not be started.
	Invalid, Unstarted error
}

// Describe sets the phase and conditions in the status of o.Cluster.
func Describe(o Observed, s Situation) {
	cluster := o.Cluster
	status := &cluster.Status
	status.ObservedGeneration = cluster.Generation
	set := func(kind string, good bool, reason, message string) {
		kube.SetCondition(&status.Conditions, cluster.Generation, kind, good, reason, message)
	}

	if s.Invalid != nil {
		set(api.ConditionSpecValid, false, "Invalid", s.Invalid.Error())
	} else {
		set(api.ConditionSpecValid, true, "Valid", "")
	}
	var reason, message string
	status.Phase, reason, message = summarise(o, s)
	set(api.ConditionReady, reason == "", cmp.Or(reason, "Ready"), message)
	if status.Created {
		weak := o.firstFalse(api.ConditionHighlyAvailable)
		set(api.ConditionHighlyAvailable, weak == nil, cmp.Or(weak, &metav1.Condition{Reason: "Spread"}).Reason, cmp.Or(weak, &metav1.Condition{}).Message)
	}
}

// summarise returns the phase, and why the cluster is not ready if it is not.
func summarise(o Observed, s Situation) (phase api.Phase, reason, message string) {
	status := o.Cluster.Status
	working, waiting := s.Next.Type, s.Next.Cause
	if op := status.Operation; op != nil {
		working, waiting = op.Type, cmp.Or(op.WaitingFor, op.Step)
	}
	phase = o.phaseDuring(working)
	last := status.LastOperation
	retrying := last != nil && last.Failures > 0 && last.Generation == status.Accepted.Generation && last.Type == working
	lost := o.lostStore()

	switch {
	case lost != "" && phase != api.Deleting:
		return api.Failed, ReasonStoreLost, lost
	case status.Accepted == nil || s.Invalid != nil && status.Accepted.Generation != o.Cluster.Generation:
		return phase, ReasonInvalidSpec, s.Invalid.Error()
	case working == "":
		reason, message = o.outage()
		return phase, reason, message
	case s.Hold.Reason != "" && s.Hold.Until.IsZero() && status.Operation == nil:
		return o.phaseDuring(""), s.Hold.Reason, s.Hold.Message
	case retrying && last.Outcome == api.Errored && status.Operation == nil && phase != api.Deleting:
		return api.Failed, ReasonOperationFailed, string(last.Type) + ": " + last.Message
	case retrying && last.Outcome == api.Blocked:
		return phase, ReasonBlocked, last.Message
	case s.Unstarted != nil:
		return phase, "TemporalUnavailable", fmt.Sprintf("%s waits for Temporal: %s", working, s.Unstarted)
	case status.Operation == nil:
		return phase, string(working), fmt.Sprintf("%s waits for a worker: %s", working, waiting)
	}
	return phase, string(working), waiting
}

func (o Observed) phaseDuring(op api.OperationType) api.Phase {
	switch {
	case o.Cluster.DeletionTimestamp != nil:
		return api.Deleting
	case !o.Cluster.Status.Created:
		return api.Creating
	case op == api.ScaleOut, op == api.ScaleIn, op == api.ChangeMembers:
		return api.Scaling
	case op == api.Upgrade:
		return api.Upgrading
	case op == api.Reconfigure:
		return api.Reconfiguring
	case o.Cluster.Status.Locked:
		return api.Locked
	}
	return api.Running
}

// lostStore describes a store that holds data and will not come back by itself.
func (o Observed) lostStore() string {
	for _, name := range o.registered() {
		if o.vanished(name) {
			return name + " and its volumes are gone; it is registered, so it is never made again empty"
		}
		if s := o.store(name); s != nil {
			c := meta.FindStatusCondition(s.Status.Conditions, api.ConditionAvailable)
			if c != nil && (c.Reason == api.ReasonDataLost || c.Reason == api.ReasonMajorityLost && o.Now.Sub(c.LastTransitionTime.Time) > majorityGrace) {
				return name + ": " + c.Message
			}
		}
	}
	return ""
}

// outage says why a cluster whose spec is in effect does not serve.
func (o Observed) outage() (reason, message string) {
	if down := o.firstFalse(api.ConditionAvailable); down != nil {
		return "StoreUnavailable", down.Message
	}
	if !slices.ContainsFunc(o.Pods, func(pod corev1.Pod) bool {
		return pod.Labels[api.LabelComponent] == api.ComponentGateway && kube.PodReady(&pod)
	}) {
		return "NoGateway", "no gateway is ready"
	}
	return "", ""
}

// firstFalse returns a condition that is not true on some registered store, with that store's name in its message.
func (o Observed) firstFalse(kind string) *metav1.Condition {
	for _, name := range o.registered() {
		c := metav1.Condition{Reason: api.ReasonStarting, Message: "it has not reported yet"}
		if s := o.store(name); s != nil {
			c = *cmp.Or(meta.FindStatusCondition(s.Status.Conditions, kind), &c)
		}
		if c.Status != metav1.ConditionTrue {
			c.Message = name + ": " + c.Message
			return &c
		}
	}
	return nil
}
