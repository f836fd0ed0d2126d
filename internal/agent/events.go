package agent

import (
	"context"
	"fmt"
	"log/slog"
	"strings"
	"time"

	"github.com/shardwright/shardwright/internal/mysql"
)

// On a replica MySQL marks every scheduled event as disabled there, and forgets
// whether it was enabled. So the primary keeps that in a table, which replicates.

const (
	eventsEvery = time.Second
	// The table exists only on a store that has had an enabled event.
	createEventsTable = `CREATE TABLE IF NOT EXISTS shardwright.enabled_events (
		db VARBINARY(256) NOT NULL, name VARBINARY(256) NOT NULL, PRIMARY KEY (db, name)) COMMENT 'format 1'`
	errNoSuchTable, errNoSuchDatabase = 1146, 1049
)

type eventName struct{ database, name string }

type event struct {
	eventName
	definer, status string
}

// keepEvents enables what the last primary had enabled, and from then on records what this one has.
func (a *agent) keepEvents(ctx context.Context, s *server) {
	for resumed := false; ctx.Err() == nil; sleep(ctx, eventsEvery) {
		if !a.await(ctx, time.Minute, func() bool { return a.serving() && !a.gate.held }) {
			continue
		}
		var err error
		if resumed {
			err = recordEvents(ctx, s)
		} else {
			err = resumeEvents(ctx, s)
			resumed = err == nil
		}
		if err != nil && ctx.Err() == nil {
			slog.Warn("cannot keep track of scheduled events", "error", err)
		}
	}
}

func resumeEvents(ctx context.Context, s *server) error {
	events, recorded, err := readEvents(ctx, s)
	for _, e := range events {
		if err == nil && recorded[e.eventName] && e.disabledAsReplica() {
			// Without a definer, the event would run as the system account from now on.
			at := strings.LastIndex(e.definer, "@")
			err = s.exec(ctx, fmt.Sprintf("ALTER DEFINER = %s@%s EVENT %s.%s ENABLE",
				mysql.QuoteString(e.definer[:at]), mysql.QuoteString(e.definer[at+1:]), mysql.QuoteName(e.database), mysql.QuoteName(e.name)))
		}
	}
	return err
}

// disabledAsReplica is true for SLAVESIDE_DISABLED in 8.0 and REPLICA_SIDE_DISABLED later.
func (e event) disabledAsReplica() bool { return strings.HasSuffix(e.status, "SIDE_DISABLED") }

func recordEvents(ctx context.Context, s *server) error {
	events, stale, err := readEvents(ctx, s)
	if err != nil {
		return err
	}
	var statements []string
	for _, e := range events {
		if e.status == "ENABLED" && !stale[e.eventName] {
			statements = append(statements, "INSERT IGNORE INTO shardwright.enabled_events VALUES "+e.row())
		}
		// One that has yet to be resumed stays as the last primary had it.
		if e.status != "DISABLED" {
			delete(stale, e.eventName)
		}
	}
	if stale == nil && len(statements) > 0 {
		statements = append([]string{"CREATE DATABASE IF NOT EXISTS shardwright", createEventsTable}, statements...)
	}
	for name := range stale {
		statements = append(statements, "DELETE FROM shardwright.enabled_events WHERE (db, name) = "+name.row())
	}
	return s.exec(ctx, statements...)
}

func (e eventName) row() string {
	return "(" + mysql.QuoteString(e.database) + ", " + mysql.QuoteString(e.name) + ")"
}

// readEvents returns the server's events and those recorded as enabled, which is nil if there is no table.
func readEvents(ctx context.Context, s *server) (events []event, recorded map[eventName]bool, err error) {
	var e event
	err = s.each(ctx, "SELECT event_schema, event_name, definer, status FROM information_schema.events",
		func() { events = append(events, e) }, &e.database, &e.name, &e.definer, &e.status)
	if err != nil {
		return nil, nil, err
	}
	recorded = map[eventName]bool{}
	err = s.each(ctx, "SELECT db, name FROM shardwright.enabled_events", func() { recorded[e.eventName] = true }, &e.database, &e.name)
	if number := mysql.ErrorNumber(err); number == errNoSuchTable || number == errNoSuchDatabase {
		return events, nil, nil
	}
	return events, recorded, err
}
