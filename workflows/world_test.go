package workflows_test

import (
	"context"
	"log/slog"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/converter"
	sdkinterceptor "go.temporal.io/sdk/interceptor"
	"go.temporal.io/sdk/log"
	"go.temporal.io/sdk/testsuite"
	sdkworker "go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/uuid"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"github.com/shardwright/shardwright/activities"
	"github.com/shardwright/shardwright/internal/kube"
	"github.com/shardwright/shardwright/internal/plan"
	"github.com/shardwright/shardwright/internal/store"
	"github.com/shardwright/shardwright/internal/store/storetest"
	api "github.com/shardwright/shardwright/k8s/api/v1alpha1"
	"github.com/shardwright/shardwright/starter"
	"github.com/shardwright/shardwright/worker"
)

const namespace, missingImage = "test", "mysql:missing"

var ctx = context.Background()

// world runs the real planner, workflows and activities on a fake Kubernetes, fleet and metadata database.
type world struct {
	t        *testing.T
	kube     client.Client
	fleet    *storetest.Fleet
	metadata *metadata
	// onStep runs before each attempt of an activity, with the environment that runs it.
	onStep func(env *testsuite.TestWorkflowEnvironment, activity string)

	mu          sync.Mutex
	deletedPods []string
}

func newWorld(t *testing.T) *world {
	slog.SetDefault(slog.New(slog.DiscardHandler))
	w := &world{t: t, fleet: &storetest.Fleet{}}
	w.metadata = &metadata{world: w}
	builder := fake.NewClientBuilder().WithScheme(kube.Scheme()).WithStatusSubresource(&api.SQLCluster{}, &api.SQLStore{})
	starter.Indexes(func(kind client.Object, field string, values client.IndexerFunc) {
		builder.WithIndex(kind, field, values)
	})
	w.kube = builder.WithInterceptorFuncs(interceptor.Funcs{
		Create: func(ctx context.Context, c client.WithWatch, object client.Object, opts ...client.CreateOption) error {
			object.SetUID(uuid.NewUUID())
			return c.Create(ctx, object, opts...)
		},
		Delete: func(ctx context.Context, c client.WithWatch, object client.Object, opts ...client.DeleteOption) error {
			if w.mu.Lock(); kube.Kind(object) == "Pod" {
				w.deletedPods = append(w.deletedPods, object.GetName())
			}
			w.mu.Unlock()
			return c.Delete(ctx, object, opts...)
		},
	}).Build()
	w.apply()
	return w
}

// running is a world whose cluster has been created.
func running(t *testing.T) *world {
	w := newWorld(t)
	w.requireConverges(api.CreateCluster)
	return w
}

func (w *world) apply() {
	require.NoError(w.t, w.kube.Create(ctx, &api.SQLCluster{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "shop", Generation: 1, Finalizers: []string{api.Finalizer}},
		Spec: api.SQLClusterSpec{
			Image: "mysql:8.4", DeletionPolicy: api.Halt, Gateway: api.GatewaySpec{Replicas: 1},
			Storage: api.StorageSpec{Nodes: 2, Members: 3, Volume: api.Volume{Size: resource.MustParse("1Gi")}},
		},
	}))
}

func get[T any, P kube.Object[T]](w *world, name string) P {
	found, err := kube.Find[T, P](ctx, w.kube, namespace, name)
	require.NoError(w.t, err)
	return found
}

func (w *world) cluster() *api.SQLCluster { return get[api.SQLCluster](w, "shop") }

func (w *world) edit(change func(*api.SQLClusterSpec)) {
	cluster := w.cluster()
	change(&cluster.Spec)
	cluster.Generation++
	require.NoError(w.t, w.kube.Update(ctx, cluster))
	w.observe()
}

// observe accepts the spec, as the watcher does.
func (w *world) observe() plan.Observed {
	cluster := w.cluster()
	cluster.Status.Accepted = plan.Accept(cluster, "node:1")
	require.NoError(w.t, w.kube.Status().Update(ctx, cluster))
	o, err := starter.Observe(ctx, w.kube, cluster)
	require.NoError(w.t, err)
	return o
}

func (w *world) next() activities.Operation {
	w.settle()
	o := w.observe()
	return activities.Operation{Claim: activities.Claim{Cluster: kube.RefOf(o.Cluster), Generation: o.Cluster.Generation}, Operation: plan.Next(o)}
}

// describe returns the cluster with the status that the watcher would write.
func (w *world) describe() api.SQLClusterStatus {
	w.settle()
	o := w.observe()
	plan.Describe(o, plan.Situation{Next: plan.Next(o), Hold: plan.HoldOf(o)})
	return o.Cluster.Status
}

func (w *world) env() *testsuite.TestWorkflowEnvironment {
	var suite testsuite.WorkflowTestSuite
	suite.SetLogger(log.NewStructuredLogger(slog.Default()))
	env := suite.NewTestWorkflowEnvironment()
	worker.RegisterWorkflows(env)
	env.RegisterActivity(&activities.Activities{Kube: w.kube, Servers: w})
	env.SetTestTimeout(time.Minute)
	env.SetWorkerOptions(sdkworker.Options{Interceptors: []sdkinterceptor.WorkerInterceptor{&untimed{}}})
	env.SetOnActivityStartedListener(func(info *activity.Info, _ context.Context, _ converter.EncodedValues) {
		// After this many attempts, a step is only waiting for its deadline.
		if info.Attempt < 40 {
			w.settle()
		}
		if w.onStep != nil {
			w.onStep(env, info.ActivityType.Name)
		}
	})
	return env
}

func execute[In any](w *world, workflow string, in In) error {
	env := w.env()
	env.ExecuteWorkflow(workflow, in)
	require.True(w.t, env.IsWorkflowCompleted())
	return env.GetWorkflowError()
}

func (w *world) run(op activities.Operation) error { return execute(w, string(op.Type), op) }

// converge runs operations until none is left or one fails, and returns those that it ran.
func (w *world) converge() (ran []api.OperationType, err error) {
	for err == nil && w.cluster() != nil {
		op := w.next()
		if op.Type == "" {
			break
		}
		require.Less(w.t, len(ran), 8, "the plan does not converge: %v, then %v", ran, op.Operation)
		ran, err = append(ran, op.Type), w.run(op)
	}
	return ran, err
}

func (w *world) requireConverges(want ...api.OperationType) {
	w.t.Helper()
	ran, err := w.converge()
	require.NoError(w.t, err)
	require.Equal(w.t, want, ran)
}

func (w *world) Agents(context.Context, string, string) (store.Agents, error) { return w.fleet, nil }

func (w *world) Metadata(context.Context, *api.SQLCluster) (activities.Metadata, error) {
	return w.metadata, w.metadata.down
}

// untimed drops heartbeat timeouts, which the test environment counts in real time, and over all attempts together.
type untimed struct {
	sdkinterceptor.WorkerInterceptorBase
}

type untimedIn struct {
	sdkinterceptor.WorkflowInboundInterceptorBase
}

type untimedOut struct {
	sdkinterceptor.WorkflowOutboundInterceptorBase
}

func (*untimed) InterceptWorkflow(_ workflow.Context, next sdkinterceptor.WorkflowInboundInterceptor) sdkinterceptor.WorkflowInboundInterceptor {
	return &untimedIn{sdkinterceptor.WorkflowInboundInterceptorBase{Next: next}}
}

func (in *untimedIn) Init(next sdkinterceptor.WorkflowOutboundInterceptor) error {
	return in.Next.Init(&untimedOut{sdkinterceptor.WorkflowOutboundInterceptorBase{Next: next}})
}

func (out *untimedOut) ExecuteActivity(ctx workflow.Context, name string, args ...any) workflow.Future {
	return out.Next.ExecuteActivity(workflow.WithHeartbeatTimeout(ctx, 0), name, args...)
}
