package mysqltest

import (
	"context"
	"database/sql"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/shardwright/shardwright/internal/mysql"
	"github.com/shardwright/shardwright/internal/pki"
)

// Server is one mysqld.
type Server struct {
	Addr string
	// DB is connected as the system account.
	DB *sql.DB

	fleet   *Fleet
	id      int
	datadir string
	cmd     *exec.Cmd
	exited  chan struct{}
}

// Start starts a server that was killed, and waits until it answers.
func (s *Server) Start() error {
	_, port, _ := net.SplitHostPort(s.Addr)
	tls, log := s.fleet.TLSDir, s.datadir+".log"
	cmd, err := s.fleet.command(s.datadir, fmt.Sprintf(
		"port = %s\nserver_id = %d\nsocket = %s.sock\nlog_error = %s\nssl_ca = %s\nssl_cert = %s\nssl_key = %s\n",
		port, s.id, s.datadir, log, filepath.Join(tls, pki.CAFile), filepath.Join(tls, pki.CertFile), filepath.Join(tls, pki.KeyFile)))
	if err != nil {
		return err
	}
	DieWithParent(cmd)
	if err := cmd.Start(); err != nil {
		return err
	}
	exited := make(chan struct{})
	s.cmd, s.exited = cmd, exited
	go func() {
		_ = cmd.Wait()
		close(exited)
	}()
	deadline := time.After(time.Minute)
	for s.DB.Ping() != nil {
		select {
		case <-time.After(20 * time.Millisecond):
			continue
		case <-exited:
		case <-deadline:
		}
		text, _ := os.ReadFile(log)
		return fmt.Errorf("mysqld did not start:\n%s", text)
	}
	return nil
}

// Kill ends the server with SIGKILL.
func (s *Server) Kill() {
	if s.cmd != nil {
		_ = s.cmd.Process.Kill()
		<-s.exited
	}
}

// Follow makes the server a replica of source.
func (s *Server) Follow(ctx context.Context, source *Server) error {
	host, port, _ := net.SplitHostPort(source.Addr)
	tls := s.fleet.TLSDir
	_, err := s.DB.ExecContext(ctx, `CHANGE REPLICATION SOURCE TO SOURCE_HOST = ?, SOURCE_PORT = `+port+`, SOURCE_USER = ?,
		SOURCE_AUTO_POSITION = 1, SOURCE_SSL = 1, SOURCE_SSL_CERT = ?, SOURCE_SSL_KEY = ?`,
		host, mysql.SystemUser, filepath.Join(tls, pki.CertFile), filepath.Join(tls, pki.KeyFile))
	if err == nil {
		_, err = s.DB.ExecContext(ctx, "START REPLICA")
	}
	return err
}

// Promote waits until the server has all of source's transactions, and stops following it.
func (s *Server) Promote(ctx context.Context, source *Server) error {
	var executed string
	if err := source.DB.QueryRowContext(ctx, "SELECT @@gtid_executed").Scan(&executed); err != nil {
		return err
	}
	var timedOut bool
	if err := s.DB.QueryRowContext(ctx, "SELECT WAIT_FOR_EXECUTED_GTID_SET(?, 30)", executed).Scan(&timedOut); err != nil {
		return err
	}
	if timedOut {
		return fmt.Errorf("%s did not catch up with %s", s.Addr, source.Addr)
	}
	_, err := s.DB.ExecContext(ctx, "STOP REPLICA")
	return err
}
