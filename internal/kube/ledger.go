package kube

import (
	"context"
	"fmt"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/shardwright/shardwright/internal/agentapi"
	"github.com/shardwright/shardwright/internal/store"
	api "github.com/shardwright/shardwright/k8s/api/v1alpha1"
)

// Ledger keeps a store's record in the status of its SQLStore, where the API
// server makes each change a compare-and-swap. Client must not be cached.
type Ledger struct {
	Client client.Client
	Store  Ref
}

// RecordOf reads the record from a store.
func RecordOf(s *api.SQLStore) store.Record {
	record := store.Record{Epoch: s.Status.Epoch, Members: s.Spec.Members, Bootstrap: s.Spec.Bootstrap}
	if s.Status.Term != nil {
		record.Term = agentapi.Term(*s.Status.Term)
	}
	return record
}

// Update implements store.Ledger.
func (l Ledger) Update(ctx context.Context, change func(*store.Record) error) (store.Record, error) {
	updated, err := UpdateStatus(ctx, l.Client, l.Store, func(s *api.SQLStore) error {
		record := RecordOf(s)
		if err := change(&record); err != nil {
			return err
		}
		s.Status.Epoch = record.Epoch
		if record.Term.Epoch > 0 {
			s.Status.Term = new(api.Term(record.Term))
		}
		return nil
	})
	return RecordOf(updated), err
}

// Peers implements store.Ledger.
func (l Ledger) Peers(ctx context.Context, count int32) ([]agentapi.Peer, error) {
	pods, err := Pods(ctx, l.Client, l.Store.Namespace, OfStore(l.Store.Name))
	if err != nil {
		return nil, fmt.Errorf("find the members of %s: %w", l.Store.Name, err)
	}
	peers := make([]agentapi.Peer, count)
	for i := range peers {
		peers[i].Name = l.Store.Name + "-" + strconv.Itoa(i)
		for j := range pods {
			if pods[j].Name == peers[i].Name {
				peers[i] = PeerOf(&pods[j])
			}
		}
	}
	return peers, nil
}

// PeerOf is how to reach the agent of a pod.
func PeerOf(pod *corev1.Pod) agentapi.Peer {
	return agentapi.Peer{Name: pod.Name, IP: pod.Status.PodIP}
}
