package agent

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"log/slog"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"time"

	"github.com/shardwright/shardwright/internal/agentapi"
	"github.com/shardwright/shardwright/internal/mysql"
)

const (
	pingEvery = 250 * time.Millisecond
	// hungAfter is far above any pause of a server that is only busy: a ping touches no table.
	hungAfter  = time.Minute
	maxBackoff = 30 * time.Second
)

// supervise keeps mysqld running until ctx ends.
func (a *agent) supervise(ctx context.Context) error {
	var backoff time.Duration
	for ctx.Err() == nil {
		answered, err := a.runServer(ctx)
		if ctx.Err() != nil {
			break
		}
		slog.Warn("mysqld is not running", "cause", err)
		if answered {
			backoff = 0
			continue
		}
		a.update(func() { a.problem = err.Error() })
		backoff = min(2*backoff+time.Second, maxBackoff)
		sleep(ctx, backoff)
	}
	return nil
}

// runServer runs one mysqld process to its end, and reports whether it ever answered.
func (a *agent) runServer(ctx context.Context) (answered bool, err error) {
	serverID, err := a.prepareData(ctx)
	if err != nil {
		return false, fmt.Errorf("prepare the data directory: %w", err)
	}
	config, err := a.writeConfig(serverID)
	if err != nil {
		return false, fmt.Errorf("write my.cnf: %w", err)
	}
	cmd := exec.Command("mysqld", "--defaults-file="+config)
	log, err := cmd.StderrPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return false, fmt.Errorf("start mysqld: %w", err)
	}

	running, exited := context.WithCancel(context.Background())
	s := &server{
		db:          mysql.Open(net.JoinHostPort(a.PodIP, strconv.Itoa(mysql.AdminPort)), a.identity.ClientTLS(), nil),
		process:     cmd.Process,
		running:     running,
		certificate: a.identity.Certificate().Leaf.SerialNumber.String(),
	}
	s.db.SetMaxIdleConns(4)
	defer s.db.Close()
	defer context.AfterFunc(ctx, s.shutDown)()
	a.update(func() { a.server = s })
	go a.ping(ctx, s)

	firstError := relay(log)
	_ = cmd.Wait() // ProcessState says how it ended
	a.update(func() {
		answered = !s.answeredAt.IsZero()
		a.server, a.sample = nil, nil
		a.gate.close()
		a.endLease()
	})
	exited()
	s.cloning.Wait()
	return answered, fmt.Errorf("mysqld ended (%s) %s", cmd.ProcessState, firstError)
}

// relay copies mysqld's log to ours, and returns its first error, which is usually the cause of the rest.
func relay(log io.Reader) (firstError string) {
	for lines := bufio.NewReader(log); ; {
		line, err := lines.ReadString('\n')
		fmt.Fprint(os.Stderr, line)
		if _, message, found := strings.Cut(line, "[ERROR] "); found && firstError == "" {
			firstError = strings.TrimSpace(message)
		}
		if err != nil {
			return firstError
		}
	}
}

// prepareData makes sure that there is a whole data directory, and returns its server id.
func (a *agent) prepareData(ctx context.Context) (uint32, error) {
	mysqld, err := a.identify(ctx)
	if err != nil {
		return 0, err
	}
	r := a.currentRecord()
	// Only a rebuild sets Cloning, and only after the data was judged safe to lose. Blank holds nothing.
	if r.Data == agentapi.Cloning || r.Data == agentapi.Blank && r.Series != mysqld.series {
		if err := a.dir.discard(); err != nil {
			return 0, err
		}
	}
	if exists, err := a.dir.exists(); exists || err != nil {
		// Another series would convert the data as it starts, and there is no way back.
		if err == nil && r.Series != mysqld.series {
			err = fmt.Errorf("the image has MySQL %s and the data is of %s; changing the release series is not supported", mysqld.series, r.Series)
		}
		return r.ServerID, err
	}
	serverID := rand.Uint32() | 1
	err = a.commit(func(r *record) error {
		r.Data, r.ServerID, r.Series = agentapi.Blank, serverID, mysqld.series
		a.follower = follower{primaryIP: a.follower.primaryIP}
		return nil
	})
	if err != nil {
		return 0, err
	}
	return serverID, a.dir.create(func(dir string) error { return a.plant(ctx, dir, mysqld.build) })
}

// ping records when the server last answered, and ends one that has hung.
func (a *agent) ping(ctx context.Context, s *server) {
	every := 20 * time.Millisecond
	for ; s.running.Err() == nil && ctx.Err() == nil; sleep(s.running, every) {
		late := time.AfterFunc(agentapi.Lease, a.refresh)
		attempt, cancel := context.WithTimeout(s.running, hungAfter)
		err := s.db.PingContext(attempt)
		cancel()
		late.Stop()
		a.update(func() {
			switch {
			case err == nil && s.answeredAt.IsZero():
				every, s.answeredAt = pingEvery, time.Now()
				a.follower.receivingAt = s.answeredAt
				a.promise.expect()
				a.wake()
			case err == nil:
				s.answeredAt = time.Now()
			case !s.answeredAt.IsZero() && time.Since(s.answeredAt) > hungAfter:
				s.kill("it has not answered for " + hungAfter.String())
			}
		})
	}
}
