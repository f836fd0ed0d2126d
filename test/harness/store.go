package harness

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/shardwright/shardwright/k8s/api/v1alpha1"
)

// Store is one store of a cluster under test.
type Store struct {
	Name string
	c    *Cluster
	// flags select the store on the command line.
	flags []string
}

// Node returns a storage node.
func (c *Cluster) Node(index int) Store {
	return Store{Name: c.stub().NodeStore(index), c: c, flags: []string{"--node", strconv.Itoa(index)}}
}

// Metadata returns the store of the metadata database.
func (c *Cluster) Metadata() Store {
	return Store{Name: c.Get().MetadataStore(), c: c, flags: []string{"--metadata"}}
}

// Get reads the resource.
func (s Store) Get() *v1alpha1.SQLStore {
	s.c.t.Helper()
	var store v1alpha1.SQLStore
	require.NoError(s.c.t, s.c.Read(s.Name, &store))
	return &store
}

// Member names the member with an ordinal.
func (s Store) Member(ordinal int) string { return s.Name + "-" + strconv.Itoa(ordinal) }

// Members names every member.
func (s Store) Members() []string {
	s.c.t.Helper()
	var members []string
	for ordinal := range int(s.Get().Spec.Members) {
		members = append(members, s.Member(ordinal))
	}
	return members
}

// Primary waits for a primary, and names it.
func (s Store) Primary() string {
	s.c.t.Helper()
	return s.AwaitPrimaryOtherThan("")
}

// Replicas names the other members.
func (s Store) Replicas() []string {
	s.c.t.Helper()
	primary := s.Primary()
	return slices.DeleteFunc(s.Members(), func(member string) bool { return member == primary })
}

// Await waits until the store's status satisfies ok.
func (s Store) Await(deadline time.Duration, what string, ok func(status v1alpha1.SQLStoreStatus) bool) {
	s.c.t.Helper()
	Eventually(s.c.t, deadline, what+" in "+s.Name, func() error {
		var store v1alpha1.SQLStore
		if err := s.c.Read(s.Name, &store); err != nil {
			return err
		}
		return Expect(ok(store.Status), "status is %+v", store.Status)
	})
}

// AwaitPrimaryOtherThan waits until another member serves, and names it.
func (s Store) AwaitPrimaryOtherThan(old string) (primary string) {
	s.c.t.Helper()
	s.Await(Reaction, fmt.Sprintf("a primary other than %q", old), func(status v1alpha1.SQLStoreStatus) bool {
		primary = status.Primary
		return primary != "" && primary != old
	})
	return primary
}

// AwaitUnavailable waits until the store says why it does not serve, with one of the given reasons.
func (s Store) AwaitUnavailable(reasons ...string) {
	s.c.t.Helper()
	s.Await(Operation, fmt.Sprint("Available=False for ", reasons), func(status v1alpha1.SQLStoreStatus) bool {
		available := Condition(status.Conditions, v1alpha1.ConditionAvailable)
		return available.Status == metav1.ConditionFalse && slices.Contains(reasons, available.Reason) && available.Message != ""
	})
}

// AwaitCloning waits until a member shows the progress of a clone.
func (s Store) AwaitCloning(member string) {
	s.c.t.Helper()
	s.Await(Operation, member+" to show a clone's progress", func(status v1alpha1.SQLStoreStatus) bool {
		m := MemberStatus(status, member)
		return m.State == v1alpha1.MemberCloning && m.Message != ""
	})
}

// MemberStatus returns the zero value for a member that is not listed.
func MemberStatus(status v1alpha1.SQLStoreStatus, member string) v1alpha1.MemberStatus {
	for _, m := range status.Members {
		if m.Name == member {
			return m
		}
	}
	return v1alpha1.MemberStatus{}
}

// CLI is a shardwright command on this store.
func (s Store) CLI(verb string, args ...string) Command {
	return s.c.CLI(verb, slices.Concat(s.flags, args)...)
}

// MakePrimary switches over to a member unless it is the primary, and waits for the others to follow.
func (s Store) MakePrimary(member string) {
	s.c.t.Helper()
	if old := s.Primary(); old != member {
		s.c.logf("switching over from %s to %s", old, member)
		s.CLI("switchover", "--to", member).Must(s.c.t)
		require.Equal(s.c.t, member, s.AwaitPrimaryOtherThan(old))
		s.c.AwaitWhole()
	}
}

// AwaitEvent waits for an event with a reason, on any object, that happened after since.
func (c *Cluster) AwaitEvent(reason string, since time.Time) (found corev1.Event) {
	c.t.Helper()
	since = since.Truncate(time.Second)
	Eventually(c.t, Reaction, "an event with reason "+reason, func() error {
		var events corev1.EventList
		if err := c.Kube.List(context.Background(), &events, client.InNamespace(c.Namespace), client.MatchingFields{"reason": reason}); err != nil {
			return err
		}
		for _, found = range events.Items {
			if !found.CreationTimestamp.Time.Before(since) || !found.LastTimestamp.Time.Before(since) ||
				found.Series != nil && !found.Series.LastObservedTime.Time.Before(since) {
				return nil
			}
		}
		return fmt.Errorf("there are only %d earlier ones", len(events.Items))
	})
	return found
}
