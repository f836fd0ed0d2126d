package agent

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/shardwright/shardwright/internal/agentapi"
	"github.com/shardwright/shardwright/internal/gtid"
)

// lead makes the server the primary: it applies all that it received, waits
// for acknowledgements from then on, and opens only while it holds the lease.
func (a *agent) lead(ctx context.Context, s *server, seen *sample, r record) error {
	base, err := gtid.Parse(r.Term.Base)
	if err != nil {
		return err
	}
	if r.Data != agentapi.Intact || seen.UUID != r.Term.ServerUUID || !seen.holds.Contains(base) {
		return errors.Join(errors.New("this is not the data that was chosen as primary"), a.standStill(ctx, s, seen))
	}
	var broken bool
	a.update(func() {
		// Giving up the lease lets the replicas choose another.
		if broken = lasted(&a.follower.failingSince, !seen.applierOn && seen.applierError != "", time.Now()) > brokenAfter && !seen.executed.Contains(seen.holds); broken {
			a.endLease()
		} else {
			a.startLease(s)
		}
	})
	if broken {
		return fmt.Errorf("it cannot apply its relay log (error %s)", seen.applierError)
	}

	if seen.source != "" {
		if err := a.finishApplying(ctx, s, seen); err != nil {
			return err
		}
	}
	if err := requireAcks(ctx, s, seen, r.Term.Acks); err != nil {
		return err
	}

	a.mu.Lock()
	leased, open, closedFor := a.leased(), a.gate.open, time.Since(a.gate.closedAt)
	a.mu.Unlock()
	switch {
	case !leased:
		if !seen.offline && !seen.readOnly {
			a.update(a.gate.close)
			err = s.exec(ctx, "SET GLOBAL offline_mode = ON")
		} else if !seen.readOnly && closedFor > agentapi.Lease {
			err = endWaitingCommits(ctx, s)
		}
		return errors.Join(err, errors.New("waiting for a lease from a majority"))
	case seen.offline || seen.readOnly || !open:
		if err := s.enable(ctx, "SET GLOBAL read_only = OFF, GLOBAL offline_mode = OFF"); err != nil {
			return err
		}
		slog.Info("serving", "epoch", r.Epoch)
		a.update(func() {
			if a.server == s {
				a.gate.reopen()
			}
		})
	}
	if seen.source != "" {
		return s.exec(ctx, "STOP REPLICA", "RESET REPLICA ALL")
	}
	return nil
}

// endWaitingCommits restarts a server whose commits wait for replicas that are gone. Their
// clients were cut off with the lease, and no blank replica can clone a server that has such commits.
func endWaitingCommits(ctx context.Context, s *server) error {
	var name string
	var waiting int
	err := s.db.QueryRowContext(ctx, "SHOW GLOBAL STATUS LIKE 'Rpl_semi_sync_source_wait_sessions'").Scan(&name, &waiting)
	if waiting > 0 {
		s.kill("it has lost its lease, and commits wait for acknowledgements")
	}
	return err
}

// finishApplying leaves the applier idle for good. Stopping it is slow, and can wait until writes are open.
func (a *agent) finishApplying(ctx context.Context, s *server, seen *sample) (err error) {
	if seen.receiverOn {
		if err := s.exec(ctx, "STOP REPLICA IO_THREAD"); err != nil {
			return err
		}
		if seen, err = a.observe(ctx, s); err != nil {
			return err
		}
	}
	if left := seen.holds.Minus(seen.executed); !left.Empty() {
		if !seen.applierOn {
			err = s.exec(ctx, "START REPLICA SQL_THREAD")
		}
		return errors.Join(err, fmt.Errorf("applying %d received transactions before taking writes", left.Count()))
	}
	return abandonPartialTransaction(ctx, s)
}

// abandonPartialTransaction deals with a transaction that the old primary sent
// only in part, and so never had acknowledged. STOP REPLICA would wait a minute for its end.
func abandonPartialTransaction(ctx context.Context, s *server) error {
	var coordinator int64
	err := s.db.QueryRowContext(ctx, `
		SELECT COALESCE(MAX(t.processlist_id), 0) FROM performance_schema.replication_applier_status_by_coordinator c
		JOIN performance_schema.threads t USING (thread_id) WHERE c.processing_transaction <> ''`).Scan(&coordinator)
	if err != nil || coordinator == 0 {
		return err
	}
	return s.exec(ctx, fmt.Sprintf("KILL %d", coordinator))
}

func requireAcks(ctx context.Context, s *server, seen *sample, acks int32) error {
	switch {
	case acks == 0 && seen.waitsForAcks:
		return s.exec(ctx, "SET GLOBAL rpl_semi_sync_source_enabled = OFF")
	case acks != seen.Acks:
		return s.exec(ctx, fmt.Sprintf("SET GLOBAL rpl_semi_sync_source_wait_for_replica_count = %d, GLOBAL rpl_semi_sync_source_enabled = ON", acks))
	}
	return nil
}
