// Package mysqltest runs plain mysqld processes on loopback for tests, with
// the settings and system account of a cluster's members.
package mysqltest

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"sync"

	"github.com/shardwright/shardwright/internal/mysql"
	"github.com/shardwright/shardwright/internal/pki"
)

// smallAndFast trades crash safety against the machine's power, not against a killed process, for speed.
const smallAndFast = `
innodb_buffer_pool_size = 64M
innodb_redo_log_capacity = 32M
innodb_doublewrite = OFF
innodb_flush_method = nosync
innodb_flush_log_at_trx_commit = 2
innodb_use_native_aio = OFF
sync_binlog = 0
bind_address = 127.0.0.1
`

// Fleet is a set of servers that share one certificate authority and one temporary folder.
type Fleet struct {
	Identity *pki.Identity
	// TLSDir holds the files that a cluster's pods mount.
	TLSDir string

	dir, settings string
	mu            sync.Mutex
	servers       []*Server
}

// NewFleet initialises one data directory, which each server then copies. settings are added lines of my.cnf.
func NewFleet(settings string) (*Fleet, error) {
	dir, err := os.MkdirTemp("", "mysqltest")
	if err != nil {
		return nil, err
	}
	f := &Fleet{dir: dir, settings: settings, TLSDir: filepath.Join(dir, "tls")}
	if err := errors.Join(f.writeCertificates(), f.initialise()); err != nil {
		f.Close()
		return nil, err
	}
	return f, nil
}

func (f *Fleet) writeCertificates() error {
	authority, err := pki.NewAuthority("test")
	if err != nil {
		return err
	}
	files, err := pki.NewFiles(authority, "localhost")
	if err != nil {
		return err
	}
	if err := os.Mkdir(f.TLSDir, 0o700); err != nil {
		return err
	}
	for name, data := range files.Data() {
		if err := os.WriteFile(filepath.Join(f.TLSDir, name), data, 0o600); err != nil {
			return err
		}
	}
	f.Identity, err = pki.Load(f.TLSDir)
	return err
}

func (f *Fleet) initialise() error {
	initFile, template := filepath.Join(f.dir, "init.sql"), filepath.Join(f.dir, "template")
	if err := os.WriteFile(initFile, []byte(mysql.SystemAccountSQL), 0o600); err != nil {
		return err
	}
	cmd, err := f.command(template, "", "--initialize-insecure", "--skip-log-bin", "--init-file="+initFile)
	if err != nil {
		return err
	}
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("initialise mysqld (`make tools` installs it in .tools/bin): %w\n%s", err, output)
	}
	// Without this file each copy makes up its own UUID.
	return os.Remove(filepath.Join(template, "auto.cnf"))
}

func (f *Fleet) command(datadir, settings string, args ...string) (*exec.Cmd, error) {
	config := datadir + ".cnf"
	text := mysql.ServerConfig + smallAndFast + f.settings + "\ndatadir = " + datadir + "\n" + settings
	if os.Geteuid() == 0 {
		text += "user = root\n"
	}
	cmd := exec.Command("mysqld", append([]string{"--defaults-file=" + config}, args...)...)
	return cmd, os.WriteFile(config, []byte(text), 0o600)
}

// Start starts n new, empty servers at once.
func (f *Fleet) Start(n int) ([]*Server, error) {
	servers, errs := make([]*Server, n), make([]error, n)
	var wg sync.WaitGroup
	for i := range n {
		wg.Go(func() { servers[i], errs[i] = f.start() })
	}
	wg.Wait()
	return servers, errors.Join(errs...)
}

func (f *Fleet) start() (*Server, error) {
	addr, err := FreeAddr()
	if err != nil {
		return nil, err
	}
	f.mu.Lock()
	s := &Server{Addr: addr, DB: mysql.Open(addr, f.Identity.ClientTLS(), nil), fleet: f, id: len(f.servers) + 1}
	s.datadir = filepath.Join(f.dir, fmt.Sprint("server", s.id))
	f.servers = append(f.servers, s)
	f.mu.Unlock()
	if err := os.CopyFS(s.datadir, os.DirFS(filepath.Join(f.dir, "template"))); err != nil {
		return nil, err
	}
	return s, s.Start()
}

// Close kills every server and deletes their data.
func (f *Fleet) Close() {
	for _, s := range f.servers {
		s.Kill()
		_ = s.DB.Close()
	}
	_ = os.RemoveAll(f.dir)
}

// FreeAddr returns a loopback address on which nothing listens. Its port is below the
// ephemeral range, so no outgoing connection takes it before the server does.
func FreeAddr() (string, error) {
	for range 100 {
		listener, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", 10000+rand.IntN(20000)))
		if err == nil {
			return listener.Addr().String(), listener.Close()
		}
	}
	return "", errors.New("found no free port on loopback")
}
