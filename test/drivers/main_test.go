//go:build mysql

package drivers

import (
	"bytes"
	"context"
	"database/sql"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	driver "github.com/go-sql-driver/mysql"
	"github.com/stretchr/testify/require"

	"github.com/shardwright/shardwright/internal/gateway/gatewaytest"
	"github.com/shardwright/shardwright/internal/mysqltest"
	"github.com/shardwright/shardwright/internal/pki"
)

var (
	cluster *gatewaytest.Cluster
	// direct is a single server with the same admin account. The metadata store has no other clients, so it plays that part.
	direct, gateway, otherGateway endpoint
)

func TestMain(m *testing.M) { mysqltest.Main(m, setUp) }

func setUp(ctx context.Context, fleet *mysqltest.Fleet) error {
	servers, err := fleet.Start(3)
	if err != nil {
		return err
	}
	if cluster, err = gatewaytest.New(ctx, fleet, servers[0], servers[1:]...); err != nil {
		return err
	}
	direct.addr = servers[0].Addr
	for _, e := range []*endpoint{&gateway, &otherGateway} {
		g, err := cluster.StartGateway(nil)
		if err != nil {
			return err
		}
		e.addr = g.Addr
	}
	return cluster.Settled(ctx, 2)
}

// endpoint is where and how a client connects.
type endpoint struct {
	addr string
	tls  bool
}

func (e endpoint) port() string {
	_, port, _ := net.SplitHostPort(e.addr)
	return port
}

func (e endpoint) open(t *testing.T) *sql.DB {
	t.Helper()
	config := driver.NewConfig()
	config.Addr, config.User, config.Passwd, config.MultiStatements = e.addr, gatewaytest.Admin.Name, gatewaytest.Admin.Password, true
	if e.tls {
		config.TLS = cluster.Fleet.Identity.AnonymousTLS()
	}
	connector, err := driver.NewConnector(config)
	require.NoError(t, err)
	db := sql.OpenDB(connector)
	t.Cleanup(func() { _ = db.Close() })
	return db
}

// try runs a program, and returns what it printed.
func (e endpoint) try(input, program string, args ...string) (stdout, stderr string, err error) {
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Minute)
	defer cancel()
	ca, mode := "", "DISABLED"
	if e.tls {
		ca, mode = filepath.Join(cluster.Fleet.TLSDir, pki.CAFile), "REQUIRED"
	}
	if strings.HasPrefix(program, "mysql") {
		args = append([]string{"--no-defaults", "--host=127.0.0.1", "--port=" + e.port(), "--user=" + gatewaytest.Admin.Name,
			"--ssl-mode=" + mode, "--get-server-public-key", "--default-character-set=utf8mb4"}, args...)
	}
	var out, errOut bytes.Buffer
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Env = append(os.Environ(), "PORT="+e.port(), "USER="+gatewaytest.Admin.Name, "MYSQL_PWD="+gatewaytest.Admin.Password, "CA="+ca)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(input), &out, &errOut
	err = cmd.Run()
	return out.String(), errOut.String(), err
}

func (e endpoint) run(t *testing.T, input, program string, args ...string) string {
	t.Helper()
	stdout, stderr, err := e.try(input, program, args...)
	require.NoError(t, err, "%s: %s\n%.2000s", program, stderr, stdout)
	return stdout
}
