package starter

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/shardwright/shardwright/internal/agentapi"
	"github.com/shardwright/shardwright/internal/kube"
	"github.com/shardwright/shardwright/internal/store"
	api "github.com/shardwright/shardwright/k8s/api/v1alpha1"
)

const (
	// glanceEvery is for what sends no event here: a cordon, an edited healing setting, time passing.
	glanceEvery = 500 * time.Millisecond
	// credentialsEvery is how often a guard looks for a renewed certificate.
	credentialsEvery = 10 * time.Minute
)

// guard looks after one store. Its loop reads only memory, and hands all I/O to goroutines.
type guard struct {
	*monitor
	ref     kube.Ref
	cluster string
	stop    context.CancelFunc
	wake    signal
	agents  atomic.Pointer[agentapi.Client]

	// latest is what the reporter has yet to write.
	latest atomic.Pointer[sight]
	report signal

	// mu guards the probes' states and the jobs' ends. All else belongs to the loop.
	mu     sync.Mutex
	probes map[string]*probe

	promotion, healing job
	chores             job
	epoch              int64
	claimedAt          time.Time
	failovers          []time.Time
}

// sight is one look at a store.
type sight struct {
	store *api.SQLStore
	// cluster is nil if the resource is gone.
	cluster *api.SQLCluster
	view    store.View
	// pods, claims and hosts go by ordinal, and hold nil for what does not exist.
	pods      []*corev1.Pod
	claims    []*corev1.PersistentVolumeClaim
	hosts     []*corev1.Node
	downFor   []time.Duration
	diagnosis store.Diagnosis
	// partial is true while some running agent has not yet had the time to answer.
	partial bool
}

func startGuard(ctx context.Context, m *monitor, s *api.SQLStore) *guard {
	ctx, stop := context.WithCancel(ctx)
	g := &guard{monitor: m, ref: kube.RefOf(s), cluster: s.Spec.Cluster, stop: stop, wake: newSignal(), report: newSignal(), probes: map[string]*probe{}}
	go g.keepCredentials(ctx)
	go g.keepReporting(ctx)
	go func() {
		for tick := time.Tick(glanceEvery); ctx.Err() == nil; {
			if seen, err := g.look(ctx); err == nil {
				g.act(ctx, seen)
				g.latest.Store(seen)
				g.report.poke()
			}
			select {
			case <-g.wake:
			case <-tick:
			case <-ctx.Done():
			}
		}
	}()
	return g
}

func (g *guard) keepCredentials(ctx context.Context) {
	for ctx.Err() == nil {
		agents, err := g.Servers.Agents(ctx, g.ref.Namespace, g.cluster)
		if err != nil {
			slog.Warn("cannot reach the store", "store", g.ref.Key(), "error", err)
			sleep(ctx, time.Second)
			continue
		}
		g.agents.Store(agents)
		g.wake.poke()
		sleep(ctx, credentialsEvery)
	}
}

// look gathers the cache's objects and the agents' last reports.
func (g *guard) look(ctx context.Context) (*sight, error) {
	seen := &sight{store: &api.SQLStore{}}
	err := kube.Get(ctx, g.cache, g.ref, seen.store)
	if err != nil {
		return nil, err
	}
	if seen.cluster, err = kube.Find[api.SQLCluster](ctx, g.cache, g.ref.Namespace, g.cluster); err != nil {
		return nil, err
	}
	record := kube.RecordOf(seen.store)
	for ordinal := range int(max(record.Members, record.Term.Voters)) {
		if err := g.lookAtMember(ctx, seen, seen.store.Member(ordinal)); err != nil {
			return nil, err
		}
	}
	g.dropProbes(seen.view.Members)

	if record.Epoch != g.epoch {
		g.epoch, g.claimedAt = record.Epoch, time.Now()
	}
	seen.view.Record, seen.view.Running = record, g.running(&g.promotion)
	if record.Epoch > record.Term.Epoch {
		seen.view.ClaimedFor = time.Since(g.claimedAt)
	}
	seen.diagnosis = store.Diagnose(seen.view)
	return seen, nil
}

func (g *guard) lookAtMember(ctx context.Context, seen *sight, name string) error {
	pod, err := kube.Find[corev1.Pod](ctx, g.cache, g.ref.Namespace, name)
	if err != nil {
		return err
	}
	claim, err := kube.Find[corev1.PersistentVolumeClaim](ctx, g.cache, g.ref.Namespace, api.ClaimName(name))
	if err != nil {
		return err
	}
	member := store.Member{Peer: agentapi.Peer{Name: name}}
	var host *corev1.Node
	if pod != nil {
		if host, err = kube.Find[corev1.Node](ctx, g.cache, "", pod.Spec.NodeName); err != nil {
			return err
		}
		member.Peer, member.Leaving = kube.PeerOf(pod), pod.DeletionTimestamp != nil
		member.Cordoned = host != nil && host.Spec.Unschedulable
	}
	heard := g.hear(ctx, member.Peer)
	member.State, seen.partial = heard.state, seen.partial || heard.pending
	seen.view.Members = append(seen.view.Members, member)
	seen.pods, seen.claims, seen.hosts = append(seen.pods, pod), append(seen.claims, claim), append(seen.hosts, host)
	seen.downFor = append(seen.downFor, time.Since(heard.upAt))
	return nil
}

func (g *guard) act(ctx context.Context, seen *sight) {
	if g.agents.Load() == nil {
		return
	}
	g.tellMembers(ctx, seen)
	g.promote(ctx, seen)
	if c := seen.cluster; c != nil && c.DeletionTimestamp == nil && c.Status.Accepted != nil && !c.Spec.Paused && !seen.partial {
		g.heal(ctx, seen, c.Status.Accepted.Spec.Healing)
	}
}

// tellMembers gives the recorded term, and the members' addresses, to each agent that lacks them.
func (g *guard) tellMembers(ctx context.Context, seen *sight) {
	view := seen.view
	if view.Term.Epoch == 0 || view.Term.Epoch != view.Epoch {
		return
	}
	assignment := agentapi.Assignment{Term: view.Term}
	for _, m := range view.Members {
		// This record is out of date, and a blank member would believe it.
		if m.State != nil && m.State.Epoch > view.Epoch {
			return
		}
		assignment.Peers = append(assignment.Peers, m.Peer)
	}
	for _, m := range view.Members {
		if m.State != nil && (m.State.Term != view.Term || !slices.Equal(m.State.Peers, assignment.Peers)) {
			g.launch(ctx, &g.probes[m.Name].telling, "", time.Second/10, func(ctx context.Context) error {
				ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
				defer cancel()
				defer sleep(ctx, 50*time.Millisecond) // for its next report to arrive
				return g.agents.Load().Assign(ctx, m.Peer, assignment)
			})
		}
	}
}

func sleep(ctx context.Context, d time.Duration) {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
}
