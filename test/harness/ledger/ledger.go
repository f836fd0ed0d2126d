// Package ledger writes numbered rows, remembers what it was told about each,
// and later proves that the database kept its word.
package ledger

import (
	"context"
	"crypto/rand"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/shardwright/shardwright/internal/mysql"
)

const (
	// Interval is the time between one client's writes, and so the floor of a gap.
	Interval = 20 * time.Millisecond
	// GatewayTimeout outlasts the longest time for which a gateway holds a statement.
	GatewayTimeout = 20 * time.Second
)

// Config says where and how a ledger writes.
type Config struct {
	// Database is created if it is absent. Each ledger has its own table.
	Database string
	Clients  int
	// Timeout bounds one write.
	Timeout time.Duration
}

type outcome int

const (
	acknowledged outcome = iota
	failed
	unknown
)

type key struct{ client, number int }

type write struct {
	key
	outcome        outcome
	sent, answered time.Time
	err            error
}

// Ledger is a set of clients that write until they are stopped.
type Ledger struct {
	db      *sql.DB
	config  Config
	table   string
	stop    context.CancelFunc
	stopped <-chan struct{}
	clients sync.WaitGroup

	mu     sync.Mutex
	writes []write
}

// Start creates a table and starts the clients. They end with ctx or Stop.
func Start(ctx context.Context, db *sql.DB, config Config) (*Ledger, error) {
	// A client that gives up on a connection must not be handed the same one again.
	db.SetMaxIdleConns(0)
	database := mysql.QuoteName(config.Database)
	l := &Ledger{db: db, config: config, table: database + ".ledger_" + strings.ToLower(rand.Text()[:8])}
	setup, cancel := context.WithTimeout(ctx, 2*GatewayTimeout)
	defer cancel()
	for _, statement := range []string{
		"CREATE DATABASE IF NOT EXISTS " + database,
		// No unique key covers (client, number), so that a write applied twice shows.
		"CREATE TABLE " + l.table + " (id BIGINT AUTO_INCREMENT PRIMARY KEY, client INT NOT NULL, number INT NOT NULL, server CHAR(36) NOT NULL)",
	} {
		if _, err := db.ExecContext(setup, statement); err != nil {
			return nil, fmt.Errorf("%s: %w", statement, err)
		}
	}
	ctx, l.stop = context.WithCancel(ctx)
	l.stopped = ctx.Done()
	for client := range config.Clients {
		l.clients.Go(func() { l.run(ctx, client) })
	}
	return l, nil
}

// Table is the quoted and qualified name of the ledger's table.
func (l *Ledger) Table() string { return l.table }

// Stop lets the writes in flight end. It may be called again.
func (l *Ledger) Stop() {
	l.stop()
	l.clients.Wait()
}

// Stopped reports whether the clients have been told to end.
func (l *Ledger) Stopped() bool {
	select {
	case <-l.stopped:
		return true
	default:
		return false
	}
}

func (l *Ledger) run(ctx context.Context, client int) {
	s := session{ledger: l}
	defer s.close()
	tick := time.NewTicker(Interval)
	defer tick.Stop()
	for number := 0; ctx.Err() == nil; number++ {
		w := write{key: key{client, number}, sent: time.Now()}
		w.outcome, w.err = s.insert(w.key)
		if w.err != nil {
			s.close()
		}
		l.mu.Lock()
		w.answered = time.Now()
		l.writes = append(l.writes, w)
		l.mu.Unlock()
		<-tick.C
	}
}

// session holds one connection, since a pool would hide errors by trying another.
type session struct {
	ledger *Ledger
	conn   *sql.Conn
}

// refusals are the server errors that prove that a statement took no effect:
// access denied, unknown database, lock time-out, deadlock and read-only.
var refusals = []uint16{1044, 1045, 1142, 1049, 1205, 1213, 1290, 1836, 3989}

func (s *session) insert(k key) (outcome, error) {
	ctx, cancel := context.WithTimeout(context.Background(), s.ledger.config.Timeout)
	defer cancel()
	if s.conn == nil {
		var err error
		if s.conn, err = s.ledger.db.Conn(ctx); err != nil {
			return failed, err
		}
		if _, err := s.conn.ExecContext(ctx, "USE "+mysql.QuoteName(s.ledger.config.Database)); err != nil {
			return failed, err
		}
	}
	_, err := s.conn.ExecContext(ctx, fmt.Sprintf("INSERT INTO %s (client, number, server) VALUES (%d, %d, @@server_uuid)", s.ledger.table, k.client, k.number))
	switch {
	case err == nil:
		return acknowledged, nil
	case errors.Is(err, driver.ErrBadConn), slices.Contains(refusals, mysql.ErrorNumber(err)):
		return failed, err
	default:
		return unknown, err
	}
}

func (s *session) close() {
	if s.conn != nil {
		_ = s.conn.Close()
		s.conn = nil
	}
}

// history returns the writes so far, in the order of their answers.
func (l *Ledger) history() []write {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clip(l.writes)
}
