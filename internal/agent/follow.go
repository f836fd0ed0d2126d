package agent

import (
	"context"
	"fmt"
	"time"

	"github.com/shardwright/shardwright/internal/agentapi"
	"github.com/shardwright/shardwright/internal/gtid"
	"github.com/shardwright/shardwright/internal/mysql"
	"github.com/shardwright/shardwright/internal/pki"
)

const (
	// errantAfter outlasts the age of the primary's last report, so a blip is never taken for an errant transaction.
	errantAfter = 2 * time.Second
	brokenAfter = 5 * time.Second
	// abandonedAfter stops a member that was replaced while cut off from acknowledging commits when it returns.
	abandonedAfter = 8 * time.Second
	// fatalReceiverError is the source refusing to send, usually because it has purged the binlogs.
	fatalReceiverError = "13114"
)

// follower is what a replica knows of its primary, and of its own fitness.
type follower struct {
	primaryIP string
	// primaryHolds is from the primary's last lease request, at heardAt.
	primaryHolds string
	heardAt      time.Time
	// receivingAt is when the receiver was last connected, or was last given a fresh start.
	receivingAt time.Time
	// target is what a rebuilt member must apply before it counts.
	target                    *gtid.Set
	errantSince, failingSince time.Time
	errant, needsRebuild      string
}

// follow makes the server a replica of the term's primary, if it can be one.
func (a *agent) follow(ctx context.Context, s *server, seen *sample, r record) error {
	if !r.assigned() || r.Data == agentapi.Blank || r.Data == agentapi.Cloning {
		return a.standStill(ctx, s, seen)
	}
	if r.DonorChannel {
		if err := s.exec(ctx, "RESET REPLICA ALL"); err != nil {
			return err
		}
		a.wake()
		return a.commit(func(r *record) error { r.DonorChannel = false; return nil })
	}
	if err := a.stopWriting(ctx, s, seen); err != nil {
		return err
	}

	var f follower
	var clean, abandoned, rested bool
	var err error
	a.update(func() {
		clean, err = a.follower.judge(seen, r.Term, time.Now())
		f, rested = a.follower, time.Since(a.gate.closedAt) > agentapi.Lease
		abandoned = time.Since(f.heardAt) > abandonedAfter && time.Since(a.promise.expectedAt) > abandonedAfter
	})
	switch {
	case err != nil:
		return err
	case f.needsRebuild != "" || abandoned || f.primaryIP == "":
		return a.standStill(ctx, s, seen)
	case !clean && !seen.follows(r.Term):
		// Joining with extra transactions would go unnoticed by MySQL.
		return a.standStill(ctx, s, seen)
	}
	if err := a.replicate(ctx, s, seen, f.primaryIP, a.votes(a.Member, r.Term)); err != nil {
		return err
	}
	if r.Data == agentapi.CatchingUp && f.target != nil && seen.executed.Contains(*f.target) {
		return a.commit(func(r *record) error {
			if r.Data == agentapi.CatchingUp {
				r.Data = agentapi.Intact
			}
			return nil
		})
	}
	// By now no gateway can still take this member for the primary.
	if seen.offline && seen.Following && rested {
		return s.exec(ctx, "SET GLOBAL offline_mode = OFF")
	}
	return nil
}

// judge decides whether the replica needs a rebuild, and reports whether it holds only the store's history.
func (f *follower) judge(seen *sample, term agentapi.Term, now time.Time) (clean bool, err error) {
	history, err := gtid.Parse(term.Base, f.primaryHolds)
	if err != nil {
		return false, err
	}
	heard := now.Sub(f.heardAt) < time.Second
	if seen.receiving {
		f.receivingAt = now
	}
	if heard && f.target == nil && seen.follows(term) {
		f.target = &history
	}

	extra := seen.holds.Without(term.ServerUUID).Minus(history)
	if extra.Empty() {
		f.errant = ""
	}
	if lasted(&f.errantSince, !extra.Empty() && heard, now) > errantAfter {
		f.errant = extra.String()
	}
	failure := ""
	switch {
	case !seen.applierOn && seen.applierError != "":
		failure = "it cannot apply a transaction (error " + seen.applierError + ")"
	case !seen.receiverOn && seen.receiverError == fatalReceiverError:
		failure = "the primary no longer has the binlogs that it needs"
	}
	switch failing := lasted(&f.failingSince, failure != "", now); {
	case f.errant != "":
		f.needsRebuild = "it holds transactions that the primary does not: " + f.errant
	case failing > brokenAfter:
		f.needsRebuild = failure
	default:
		f.needsRebuild = ""
	}
	return extra.Empty(), nil
}

// lasted returns for how long a condition has held, keeping its start in since.
func lasted(since *time.Time, holds bool, now time.Time) time.Duration {
	if !holds {
		*since = time.Time{}
		return 0
	}
	if since.IsZero() {
		*since = now
	}
	return now.Sub(*since)
}

// replicate points both replication threads at source. Only voters acknowledge.
func (a *agent) replicate(ctx context.Context, s *server, seen *sample, source string, acking bool) error {
	repoint := seen.source != source || seen.acking != acking
	if repoint {
		if err := a.pointAt(ctx, s, seen, source, acking); err != nil {
			return err
		}
	}
	if repoint || !seen.receiverOn {
		if err := s.enable(ctx, "START REPLICA IO_THREAD"); err != nil {
			return err
		}
	}
	if seen.waitsForAcks {
		// This takes a second, so a former primary first starts acknowledging.
		if repoint || !seen.receiving {
			return nil
		}
		if err := s.exec(ctx, "SET GLOBAL rpl_semi_sync_source_enabled = OFF"); err != nil {
			return err
		}
	}
	if !seen.applierOn {
		return s.exec(ctx, "START REPLICA SQL_THREAD")
	}
	return nil
}

func (a *agent) pointAt(ctx context.Context, s *server, seen *sample, source string, acking bool) error {
	change := "CHANGE REPLICATION SOURCE TO SOURCE_HOST = " + mysql.QuoteString(source)
	if seen.source == "" {
		change += fmt.Sprintf(`, SOURCE_PORT = %d, SOURCE_USER = %s, SOURCE_PASSWORD = '', SOURCE_AUTO_POSITION = 1,
			SOURCE_CONNECT_RETRY = 1, SOURCE_RETRY_COUNT = 86400, SOURCE_HEARTBEAT_PERIOD = 1,
			SOURCE_SSL = 1, SOURCE_SSL_CA = %s, SOURCE_SSL_CERT = %s, SOURCE_SSL_KEY = %s`,
			mysql.AdminPort, mysql.QuoteString(a.replicationUser()),
			mysql.QuoteString(a.tlsFile(pki.CAFile)), mysql.QuoteString(a.tlsFile(pki.CertFile)), mysql.QuoteString(a.tlsFile(pki.KeyFile)))
	}
	if seen.receiverOn {
		if err := s.exec(ctx, "STOP REPLICA IO_THREAD"); err != nil {
			return err
		}
	}
	// With both threads stopped, the change would discard the relay log, and with it acknowledged writes.
	if !seen.applierOn && !seen.executed.Contains(seen.holds) {
		if err := s.exec(ctx, "START REPLICA SQL_THREAD"); err != nil {
			return err
		}
	}
	return s.exec(ctx, fmt.Sprintf("SET GLOBAL rpl_semi_sync_replica_enabled = %t", acking), change)
}
