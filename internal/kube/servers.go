package kube

import (
	"context"
	"database/sql"
	"fmt"
	"net"
	"os"
	"strconv"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/shardwright/shardwright/internal/agentapi"
	"github.com/shardwright/shardwright/internal/mysql"
	"github.com/shardwright/shardwright/internal/pki"
	api "github.com/shardwright/shardwright/k8s/api/v1alpha1"
)

// Servers reaches the agents and MySQL servers of any cluster: directly from
// inside Kubernetes, and through the API server from outside.
type Servers struct {
	client client.Client
	// tunnel is nil inside Kubernetes.
	tunnel *rest.Config

	mu       sync.Mutex
	clusters map[client.ObjectKey]*access
}

// access is a cluster's credentials, as of one version of its TLS Secret.
type access struct {
	version  string
	usedAt   time.Time
	identity *pki.Identity
	agents   *agentapi.Client
}

// NewServers reads Secrets and pods through c, which must not be cached.
func NewServers(c client.Client, config *rest.Config) *Servers {
	s := &Servers{client: c, clusters: map[client.ObjectKey]*access{}}
	if os.Getenv("KUBERNETES_SERVICE_HOST") == "" {
		s.tunnel = config
	}
	return s
}

// Dialer connects to the addresses of pods in a namespace. It is nil if they can be dialled directly.
func (s *Servers) Dialer(namespace string) mysql.DialFunc {
	if s.tunnel == nil {
		return nil
	}
	return func(ctx context.Context, _, addr string) (net.Conn, error) {
		return dialThroughAPI(ctx, s.client, s.tunnel, namespace, addr)
	}
}

// Agents returns a client for a cluster's agents.
func (s *Servers) Agents(ctx context.Context, namespace, cluster string) (*agentapi.Client, error) {
	a, err := s.access(ctx, namespace, cluster)
	if err != nil {
		return nil, err
	}
	return a.agents, nil
}

func (s *Servers) access(ctx context.Context, namespace, cluster string) (*access, error) {
	key := client.ObjectKey{Namespace: namespace, Name: api.TLSSecret(cluster)}
	var secret corev1.Secret
	err := s.client.Get(ctx, key, &secret)

	s.mu.Lock()
	defer s.mu.Unlock()
	known := s.clusters[key]
	// A deleted Secret must not stop a failover.
	if known != nil && (err != nil || known.version == secret.ResourceVersion) {
		known.usedAt = time.Now()
		return known, nil
	}
	if err != nil {
		return nil, fmt.Errorf("read Secret %s: %w", key.Name, err)
	}
	identity, err := pki.New(pki.FilesFrom(secret.Data))
	if err != nil {
		return nil, fmt.Errorf("read Secret %s: %w", key.Name, err)
	}
	for key, old := range s.clusters {
		if time.Since(old.usedAt) > time.Hour {
			delete(s.clusters, key)
		}
	}
	s.clusters[key] = &access{
		version: secret.ResourceVersion, usedAt: time.Now(), identity: identity,
		agents: agentapi.NewClient(identity.ClientTLS(), s.Dialer(namespace)),
	}
	return s.clusters[key], nil
}

// OpenPrimary connects to the serving primary of a store, as the system account.
func (s *Servers) OpenPrimary(ctx context.Context, cluster *api.SQLCluster, storeName string) (*sql.DB, error) {
	a, err := s.access(ctx, cluster.Namespace, cluster.Name)
	if err != nil {
		return nil, err
	}
	store, err := Find[api.SQLStore](ctx, s.client, cluster.Namespace, storeName)
	if err != nil {
		return nil, fmt.Errorf("read store %s: %w", storeName, err)
	}
	if store == nil || store.Status.Term == nil {
		return nil, fmt.Errorf("%s has no primary", storeName)
	}
	pod, err := Find[corev1.Pod](ctx, s.client, cluster.Namespace, store.Status.Term.Primary)
	if err != nil {
		return nil, fmt.Errorf("read pod %s: %w", store.Status.Term.Primary, err)
	}
	if pod == nil {
		return nil, fmt.Errorf("%s has no primary", storeName)
	}
	// A deposed primary would answer reads with old rows.
	call, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	state, err := a.agents.State(call, PeerOf(pod))
	if err != nil {
		return nil, err
	}
	if !state.Serving {
		return nil, fmt.Errorf("%s has no serving primary", storeName)
	}
	// Not the admin port, since a tunnel reaches only what listens on the pod's loopback.
	return mysql.Open(net.JoinHostPort(pod.Status.PodIP, strconv.Itoa(mysql.Port)), a.identity.ClientTLS(), s.Dialer(cluster.Namespace)), nil
}
