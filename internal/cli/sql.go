package cli

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"

	"github.com/shardwright/shardwright/internal/kube"
	"github.com/shardwright/shardwright/internal/mysql"
	"github.com/shardwright/shardwright/internal/pki"
	api "github.com/shardwright/shardwright/k8s/api/v1alpha1"
	"github.com/shardwright/shardwright/k8s/objects"
)

func (s *session) sqlCommand() *cobra.Command {
	cmd := s.onCluster("sql NAME [-- MYSQL-ARGUMENTS]", "Run the mysql client against a cluster, as its admin", func(cmd *cobra.Command, cluster *api.SQLCluster) error {
		// Ctrl-C is for the client, which cancels the running query over a second connection.
		ctx := context.WithoutCancel(cmd.Context())
		program, err := exec.LookPath("mysql")
		if err != nil {
			return errors.New("the mysql client is not on the PATH: install it, or use any client with the Secret " + api.AdminSecret(cluster.Name))
		}
		listener, err := s.forwardGateway(ctx, cmd, cluster)
		if err != nil {
			return err
		}
		defer listener.Close()
		dir, err := os.MkdirTemp("", "shardwright")
		if err != nil {
			return err
		}
		defer os.RemoveAll(dir)
		options, err := s.writeClientOptions(ctx, cluster, dir, listener.Addr().(*net.TCPAddr).Port)
		if err != nil {
			return err
		}
		client := exec.CommandContext(ctx, program, append([]string{"--defaults-file=" + options}, cmd.Flags().Args()[1:]...)...)
		client.Stdin, client.Stdout, client.Stderr = cmd.InOrStdin(), cmd.OutOrStdout(), cmd.ErrOrStderr()
		return client.Run()
	})
	cmd.Args = cobra.MinimumNArgs(1)
	cmd.Example = `  shardwright sql shop -- -e "SHOW DATABASES"`
	return cmd
}

// forwardGateway offers one ready gateway on a loopback port.
func (s *session) forwardGateway(ctx context.Context, cmd *cobra.Command, cluster *api.SQLCluster) (net.Listener, error) {
	pods, err := kube.Pods(ctx, s.kube, cluster.Namespace, objects.GatewayLabels(cluster.Name))
	if err != nil {
		return nil, err
	}
	ready := slices.IndexFunc(pods, func(pod corev1.Pod) bool { return kube.PodReady(&pod) })
	if ready < 0 {
		return nil, fmt.Errorf("no gateway of %s is ready; see `shardwright status %[1]s`", cluster.Name)
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	go func() {
		for {
			near, err := listener.Accept()
			if err != nil {
				return
			}
			far, err := kube.Tunnel(ctx, s.config, &pods[ready], strconv.Itoa(mysql.Port))
			if err != nil {
				cmd.PrintErrln(err)
				near.Close()
				continue
			}
			go func() {
				defer far.Close()
				kube.Splice(near, far)
			}()
		}
	}()
	return listener, nil
}

var optionEscapes = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`, "\r", `\r`, "\t", `\t`)

// writeClientOptions puts the password in a private file, since arguments and environment can be seen by others.
func (s *session) writeClientOptions(ctx context.Context, cluster *api.SQLCluster, dir string, port int) (string, error) {
	password, _, err := kube.Password(ctx, s.kube, cluster, objects.PasswordSecrets(cluster.Name, api.SQLClusterSpec{})[0])
	if err != nil {
		return "", err
	}
	certificates, err := find[corev1.Secret](ctx, s, api.TLSSecret(cluster.Name))
	if err != nil {
		return "", err
	}
	ca, options := filepath.Join(dir, pki.CAFile), filepath.Join(dir, "my.cnf")
	content := fmt.Sprintf("[client]\nhost=127.0.0.1\nport=%d\nuser=%s\npassword=\"%s\"\nssl-ca=\"%s\"\ndefault-character-set=utf8mb4\n",
		port, objects.AdminUser, optionEscapes.Replace(password), optionEscapes.Replace(ca))
	return options, errors.Join(os.WriteFile(ca, certificates.Data[pki.CAFile], 0o600), os.WriteFile(options, []byte(content), 0o600))
}
