// Command shardwright-node runs inside a cluster's pods, as the agent of a member or as a gateway.
package main

import (
	"context"
	"log/slog"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/shardwright/shardwright/internal/agent"
	"github.com/shardwright/shardwright/internal/gateway"
)

func main() {
	slog.SetDefault(slog.New(slog.NewJSONHandler(os.Stderr, nil)))
	root := &cobra.Command{Use: "shardwright-node", SilenceUsage: true, SilenceErrors: true}
	root.AddCommand(agentCommand(), gatewayCommand(), &cobra.Command{
		Use: "install PATH", Short: "Copy this program to PATH", Args: cobra.ExactArgs(1),
		RunE: func(_ *cobra.Command, args []string) error { return agent.Install(args[0]) },
	})
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := root.ExecuteContext(ctx)
	stop()
	if err != nil {
		slog.Error(err.Error())
		os.Exit(1)
	}
}

func agentCommand() *cobra.Command {
	var opts agent.Options
	cmd := &cobra.Command{
		Use: "agent", Short: "Run mysqld as a member of a store", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return agent.Run(cmd.Context(), opts) },
	}
	podFlags(cmd, &opts.Member, &opts.PodIP, &opts.TLSDir)
	flags := cmd.Flags()
	flags.StringVar(&opts.Cluster, "cluster", "", "name of the cluster")
	flags.StringVar(&opts.Store, "store", "", "name of the store")
	flags.StringVar(&opts.SeedStore, "seed-store", "", "store whose first member initialises a data directory for all")
	flags.StringVar(&opts.Volume, "volume", "", "the member's persistent folder")
	flags.StringVar(&opts.Scratch, "scratch", "", "folder for temporary files")
	flags.Int64Var(&opts.MemoryBytes, "memory", 0, "bytes of memory that mysqld may use")
	return cmd
}

func gatewayCommand() *cobra.Command {
	var opts gateway.Options
	cmd := &cobra.Command{
		Use: "gateway", Short: "Serve SQL in front of the storage nodes", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return gateway.Run(cmd.Context(), opts) },
	}
	podFlags(cmd, &opts.Name, &opts.PodIP, &opts.TLSDir)
	cmd.Flags().StringVar(&opts.ConfigFile, "config", "", "path of the configuration file")
	return cmd
}

func podFlags(cmd *cobra.Command, name, ip, tlsDir *string) {
	cmd.Flags().StringVar(name, "name", "", "name of this pod")
	cmd.Flags().StringVar(ip, "pod-ip", "", "address of this pod")
	cmd.Flags().StringVar(tlsDir, "tls-dir", "", "folder with the cluster's certificates")
}
