package cli

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"
	temporal "go.temporal.io/sdk/client"
	"go.temporal.io/sdk/contrib/envconfig"
	temporallog "go.temporal.io/sdk/log"
	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	ctrl "sigs.k8s.io/controller-runtime"

	"github.com/shardwright/shardwright/activities"
	"github.com/shardwright/shardwright/starter"
	"github.com/shardwright/shardwright/worker"
)

const healthFlag = "health-address"

// daemon makes a long-running command that talks to Kubernetes and Temporal.
func (s *session) daemon(use, short string, run func(ctx context.Context, client temporal.Client, health string) error) *cobra.Command {
	var health string
	cmd := &cobra.Command{Use: use, Short: short, Args: cobra.NoArgs, RunE: func(cmd *cobra.Command, _ []string) error {
		handler := slog.NewJSONHandler(os.Stderr, nil)
		slog.SetDefault(slog.New(handler))
		ctrl.SetLogger(logr.FromSlogHandler(handler))
		if err := s.connect(); err != nil {
			return err
		}
		options, err := envconfig.LoadDefaultClientOptions()
		if err != nil {
			return fmt.Errorf("read the Temporal settings: %w", err)
		}
		options.Logger = temporallog.NewStructuredLogger(slog.Default())
		// After an outage of Temporal, work resumes within a second instead of gRPC's two minutes.
		redial := backoff.DefaultConfig
		redial.BaseDelay, redial.MaxDelay = 100*time.Millisecond, time.Second
		options.ConnectionOptions.DialOptions = []grpc.DialOption{grpc.WithConnectParams(grpc.ConnectParams{Backoff: redial, MinConnectTimeout: 5 * time.Second})}
		// Lazy, because failover must work from a watcher that starts while Temporal is down.
		client, err := temporal.NewLazyClient(options)
		if err != nil {
			return fmt.Errorf("set up the Temporal client: %w", err)
		}
		defer client.Close()
		return run(cmd.Context(), client, health)
	}}
	cmd.Flags().StringVar(&health, healthFlag, ":8081", "address of /healthz and /readyz")
	return cmd
}

func (s *session) workerCommand() *cobra.Command {
	return s.daemon("worker", "Run the workflows and their activities", func(ctx context.Context, client temporal.Client, health string) error {
		var ready atomic.Bool
		probes := http.NewServeMux()
		probes.HandleFunc("/healthz", func(http.ResponseWriter, *http.Request) {})
		probes.HandleFunc("/readyz", func(w http.ResponseWriter, _ *http.Request) {
			if !ready.Load() {
				http.Error(w, "waiting for Temporal", http.StatusServiceUnavailable)
			}
		})
		server := &http.Server{Addr: health, Handler: probes, ReadHeaderTimeout: 10 * time.Second}
		group, ctx := errgroup.WithContext(ctx)
		group.Go(func() error {
			if err := server.ListenAndServe(); !errors.Is(err, http.ErrServerClosed) {
				return fmt.Errorf("--%s: %w", healthFlag, err)
			}
			return nil
		})
		group.Go(func() error {
			defer server.Close()
			return worker.Run(ctx, client, activities.New(s.kube, s.servers), func() { ready.Store(true) })
		})
		return group.Wait()
	})
}

func (s *session) watchCommand() *cobra.Command {
	var nodeImage string
	cmd := s.daemon("watch", "Watch clusters and their health, and start workflows", func(ctx context.Context, client temporal.Client, health string) error {
		if nodeImage == "" {
			return errors.New("--node-image or SHARDWRIGHT_NODE_IMAGE must name the image that holds /shardwright-node")
		}
		return starter.Run(ctx, starter.Options{
			Config: s.config, Temporal: client, Activities: activities.New(s.kube, s.servers), Servers: s.servers,
			NodeImage: nodeImage, LeaseNamespace: os.Getenv("POD_NAMESPACE"), HealthAddress: health,
		})
	})
	cmd.Flags().StringVar(&nodeImage, "node-image", os.Getenv("SHARDWRIGHT_NODE_IMAGE"), "image of the agent and the gateway")
	return cmd
}
