// Package cli is the shardwright command: the worker, the watcher, and the
// user's commands, which need only a kubeconfig.
package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/shardwright/shardwright/internal/kube"
	api "github.com/shardwright/shardwright/k8s/api/v1alpha1"
)

// session is the connection to Kubernetes that the flags describe.
type session struct {
	rules     *clientcmd.ClientConfigLoadingRules
	overrides clientcmd.ConfigOverrides

	config    *rest.Config
	namespace string
	kube      client.Client
	servers   *kube.Servers
}

// New returns the root command.
func New() *cobra.Command {
	s := &session{rules: clientcmd.NewDefaultClientConfigLoadingRules()}
	root := &cobra.Command{
		Use:           "shardwright",
		Short:         "Distributed MySQL on Kubernetes",
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	flags := root.PersistentFlags()
	flags.StringVar(&s.rules.ExplicitPath, "kubeconfig", "", "path of the kubeconfig file")
	flags.StringVar(&s.overrides.CurrentContext, "context", "", "kubeconfig context to use")
	flags.StringVarP(&s.overrides.Context.Namespace, "namespace", "n", "", "namespace of the cluster")
	root.AddCommand(s.workerCommand(), s.watchCommand(), s.statusCommand(), s.databasesCommand(), s.sqlCommand(),
		s.switchoverCommand(), s.promoteCommand(), s.cancelCommand(), s.resumeCommand())
	return root
}

func (s *session) connect() (err error) {
	loader := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(s.rules, &s.overrides)
	if s.config, err = loader.ClientConfig(); err != nil {
		return fmt.Errorf("read the kubeconfig: %w", err)
	}
	if s.namespace, _, err = loader.Namespace(); err != nil {
		return fmt.Errorf("read the kubeconfig: %w", err)
	}
	// The API server's own fairness does the limiting: a failover must not queue in the client.
	s.config.QPS = -1
	if s.kube, err = client.New(s.config, client.Options{Scheme: kube.Scheme()}); err != nil {
		return fmt.Errorf("connect to Kubernetes: %w", err)
	}
	s.servers = kube.NewServers(s.kube, s.config)
	return nil
}

// onCluster makes a command that works on the cluster named by its first argument.
func (s *session) onCluster(use, short string, run func(cmd *cobra.Command, cluster *api.SQLCluster) error) *cobra.Command {
	return &cobra.Command{Use: use, Short: short, Args: cobra.ExactArgs(1), RunE: func(cmd *cobra.Command, args []string) error {
		if err := s.connect(); err != nil {
			return err
		}
		cluster, err := find[api.SQLCluster](cmd.Context(), s, args[0])
		if err != nil {
			return err
		}
		return run(cmd, cluster)
	}}
}

// find reads an object that must exist.
func find[T any, P kube.Object[T]](ctx context.Context, s *session, name string) (P, error) {
	found, err := kube.Find[T, P](ctx, s.kube, s.namespace, name)
	if err == nil && found == nil {
		err = fmt.Errorf("there is no %s %q in namespace %q", kube.Kind(P(new(T))), name, s.namespace)
	}
	return found, err
}
