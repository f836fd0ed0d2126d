package agent

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"strconv"
	"sync"
	"syscall"
	"time"

	"github.com/shardwright/shardwright/internal/agentapi"
	"github.com/shardwright/shardwright/internal/gtid"
)

// server is one mysqld process.
type server struct {
	db      *sql.DB
	process *os.Process
	// running ends when the process has.
	running context.Context
	cloning sync.WaitGroup
	// answeredAt and retired are guarded by agent.mu. A retired process is about to end, and is given no role.
	answeredAt time.Time
	retired    bool
	// certificate is the serial number that mysqld has loaded. It is guarded by agent.roleLock.
	certificate string
}

func (s *server) kill(why string) {
	slog.Warn("killing mysqld", "cause", why)
	_ = s.process.Kill() // it fails only if the process has already ended
}

// shutDown stops the server cleanly. Its connections are ended first, because mysqld
// sleeps 2 s if any client is connected, and 8 s more if a replica still seems to be.
func (s *server) shutDown() {
	ctx, cancel := context.WithTimeout(s.running, time.Second)
	defer cancel()
	s.db.SetMaxIdleConns(1)
	for ; ctx.Err() == nil; sleep(ctx, hurryEvery) {
		var id int64
		var kills []string
		err := s.each(ctx, "SELECT processlist_id FROM performance_schema.threads WHERE name = 'thread/sql/one_connection' AND processlist_id <> CONNECTION_ID()",
			func() { kills = append(kills, fmt.Sprintf("KILL %d", id)) }, &id)
		if err != nil || len(kills) == 0 {
			break
		}
		_ = s.exec(ctx, kills...) // one may have ended by itself, and the next round finds the rest
	}
	s.db.Close()
	sleep(s.running, hurryEvery)
	_ = s.process.Signal(syscall.SIGTERM) // it fails only if the process has already ended
}

func (s *server) exec(ctx context.Context, statements ...string) error {
	for _, statement := range statements {
		if _, err := s.db.ExecContext(ctx, statement); err != nil {
			return fmt.Errorf("%s: %w", statement, err)
		}
	}
	return nil
}

// each scans every row of a query into columns, and calls visit after each.
func (s *server) each(ctx context.Context, query string, visit func(), columns ...any) error {
	rows, err := s.db.QueryContext(ctx, query)
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		if err := rows.Scan(columns...); err != nil {
			return err
		}
		visit()
	}
	return rows.Err()
}

// enable runs a statement that lets the server write or acknowledge. If no
// answer comes, the statement could still take effect after a later fence, so the server is ended.
func (s *server) enable(ctx context.Context, statement string) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	err := s.exec(ctx, statement)
	if errors.Is(err, context.DeadlineExceeded) {
		s.kill("it did not answer " + statement)
	}
	return err
}

// makeReadOnly waits for running writes for at most a second, so that no lock request stays queued.
const makeReadOnly = "SET SESSION lock_wait_timeout = 1, GLOBAL super_read_only = ON"

// sample is one look at the server.
type sample struct {
	agentapi.Server
	readOnly, offline    bool
	waitsForAcks, acking bool
	// executed is applied, and holds is that and what waits in the relay log.
	executed, holds gtid.Set
	channel
}

// channel is the state of replication. source is empty if none is set up.
type channel struct {
	source, sourceUUID               string
	receiverOn, receiving, applierOn bool
	receiverError, applierError      string
	received                         string
	lagSeconds                       int64
}

func (s *server) look(ctx context.Context) (*sample, error) {
	// The relay log is read first, so that a transaction on its way from there is seen at least once.
	channel, err := s.channel(ctx)
	if err != nil {
		return nil, fmt.Errorf("read replication status: %w", err)
	}
	seen := &sample{channel: channel}
	err = s.db.QueryRowContext(ctx, `SELECT @@server_uuid, @@version, @@global.gtid_executed, @@super_read_only, @@offline_mode,
		@@rpl_semi_sync_source_enabled, @@rpl_semi_sync_source_wait_for_replica_count, @@rpl_semi_sync_replica_enabled`,
	).Scan(&seen.UUID, &seen.Version, &seen.Executed, &seen.readOnly, &seen.offline, &seen.waitsForAcks, &seen.Acks, &seen.acking)
	if err != nil {
		return nil, fmt.Errorf("read server status: %w", err)
	}
	seen.Received, seen.LagSeconds = channel.received, channel.lagSeconds
	if !seen.waitsForAcks {
		seen.Acks = 0
	}
	seen.Following = channel.receiving && channel.applierOn
	if seen.executed, err = gtid.Parse(seen.Executed); err != nil {
		return nil, err
	}
	seen.holds, err = gtid.Parse(seen.Executed, seen.Received)
	return seen, err
}

func (s *server) channel(ctx context.Context) (channel, error) {
	rows, err := s.db.QueryContext(ctx, "SHOW REPLICA STATUS")
	if err != nil {
		return channel{}, err
	}
	defer rows.Close()
	if !rows.Next() {
		return channel{}, rows.Err()
	}
	// The columns differ between versions, so they are picked by name.
	names, err := rows.Columns()
	if err != nil {
		return channel{}, err
	}
	column := make(map[string]*sql.NullString, len(names))
	targets := make([]any, len(names))
	for i, name := range names {
		column[name] = new(sql.NullString)
		targets[i] = column[name]
	}
	if err := rows.Scan(targets...); err != nil {
		return channel{}, err
	}
	lag, _ := strconv.ParseInt(column["Seconds_Behind_Source"].String, 10, 64) // NULL while stopped
	return channel{
		source:        column["Source_Host"].String,
		sourceUUID:    column["Source_UUID"].String,
		receiverOn:    column["Replica_IO_Running"].String != "No",
		receiving:     column["Replica_IO_Running"].String == "Yes",
		applierOn:     column["Replica_SQL_Running"].String == "Yes",
		receiverError: errorCode(column["Last_IO_Errno"].String),
		applierError:  errorCode(column["Last_SQL_Errno"].String),
		received:      column["Retrieved_Gtid_Set"].String,
		lagSeconds:    lag,
	}, nil
}

// errorCode keeps only the number of a replication error. Its text can quote rows, and stays in mysqld's log.
func errorCode(number string) string {
	if number == "0" {
		return ""
	}
	return number
}

// blockers lists clients that hold write locks, or run a write, and have for at least age.
func (s *server) blockers(ctx context.Context, age time.Duration) ([]agentapi.Blocker, error) {
	var blockers []agentapi.Blocker
	var b agentapi.Blocker
	err := s.each(ctx, fmt.Sprintf(`
		SELECT t.processlist_id, t.processlist_user, COALESCE(t.processlist_db, ''),
		       COALESCE(TIMESTAMPDIFF(SECOND, x.trx_started, NOW()), t.processlist_time, 0) AS seconds
		FROM performance_schema.threads t
		LEFT JOIN information_schema.innodb_trx x ON x.trx_mysql_thread_id = t.processlist_id
		WHERE t.name = 'thread/sql/one_connection' AND t.processlist_id <> CONNECTION_ID() AND t.processlist_user IS NOT NULL
		  AND (x.trx_rows_modified > 0 OR x.trx_lock_structs > 0 OR t.thread_id IN (
		       SELECT owner_thread_id FROM performance_schema.metadata_locks
		       WHERE object_type = 'GLOBAL' AND lock_type = 'INTENTION_EXCLUSIVE' AND lock_status = 'GRANTED'))
		HAVING seconds >= %d ORDER BY seconds DESC`, int64(age.Seconds())),
		func() { blockers = append(blockers, b) }, &b.Connection, &b.User, &b.Database, &b.Seconds)
	if err != nil {
		return nil, fmt.Errorf("list open transactions: %w", err)
	}
	return blockers, nil
}
