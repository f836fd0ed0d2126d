package ledger

import (
	"context"
	"errors"
	"fmt"
	"time"
)

// Report sums up what the clients were told.
type Report struct {
	Acknowledged, Failed, Unknown int
	// LongestGap is the longest time between two acknowledgements to one client.
	LongestGap            time.Duration
	FirstError, LastError error
}

// Errors is the number of writes that were not acknowledged.
func (r Report) Errors() int { return r.Failed + r.Unknown }

func (r Report) String() string {
	text := fmt.Sprintf("%d acknowledged, %d failed, %d unknown, longest gap %s", r.Acknowledged, r.Failed, r.Unknown, r.LongestGap.Round(time.Millisecond))
	if r.Errors() > 0 {
		text += fmt.Sprintf("; first error: %v; last error: %v", r.FirstError, r.LastError)
	}
	return text
}

// Report covers every write so far.
func (l *Ledger) Report() Report { return l.Since(time.Time{}) }

// Since covers the writes that were sent after start.
func (l *Ledger) Since(start time.Time) Report {
	var r Report
	last := map[int]time.Time{}
	for _, w := range l.history() {
		if w.sent.Before(start) {
			// The gap that spans start counts, or a fault that begins there would show none.
			if w.outcome == acknowledged {
				last[w.client] = w.answered
			}
			continue
		}
		switch w.outcome {
		case acknowledged:
			r.Acknowledged++
			if previous, ok := last[w.client]; ok {
				r.LongestGap = max(r.LongestGap, w.answered.Sub(previous))
			}
			last[w.client] = w.answered
			continue
		case failed:
			r.Failed++
		case unknown:
			r.Unknown++
		}
		if r.FirstError == nil {
			r.FirstError = w.err
		}
		r.LastError = w.err
	}
	return r
}

type row struct {
	key
	server string
}

// Verify stops the clients, and compares the table with what they were told.
func (l *Ledger) Verify(ctx context.Context) error {
	l.Stop()
	rows, err := l.read(ctx)
	if err != nil {
		return fmt.Errorf("read %s: %w", l.table, err)
	}
	if err := audit(l.history(), rows); err != nil {
		return fmt.Errorf("%s: %w", l.table, err)
	}
	return nil
}

func (l *Ledger) read(ctx context.Context) ([]row, error) {
	ctx, cancel := context.WithTimeout(ctx, GatewayTimeout)
	defer cancel()
	result, err := l.db.QueryContext(ctx, "SELECT client, number, server FROM "+l.table+" ORDER BY id")
	if err != nil {
		return nil, err
	}
	defer result.Close()
	var rows []row
	for result.Next() {
		var r row
		if err := result.Scan(&r.client, &r.number, &r.server); err != nil {
			return nil, err
		}
		rows = append(rows, r)
	}
	return rows, result.Err()
}

// audit takes rows in the order in which the servers inserted them.
func audit(writes []write, rows []row) error {
	copies := map[key]int{}
	for _, r := range rows {
		copies[r.key]++
	}
	var faults []error
	acks := map[key]write{}
	for _, w := range writes {
		fault := ""
		switch n := copies[w.key]; {
		case n > 1:
			fault = fmt.Sprintf("was applied %d times", n)
		case n == 0 && w.outcome == acknowledged:
			fault = "was acknowledged and is lost"
		case n == 1 && w.outcome == failed:
			fault = fmt.Sprintf("exists although it was refused (%v)", w.err)
		}
		if fault != "" {
			faults = append(faults, fmt.Errorf("write %d of client %d, sent at %s, %s", w.number, w.client, w.sent.Format(time.StampMilli), fault))
		}
		if w.outcome == acknowledged {
			acks[w.key] = w
		}
	}
	if len(faults) > 0 {
		return fmt.Errorf("%d of %d writes are wrong, first:\n%w", len(faults), len(writes), errors.Join(faults[:min(len(faults), 5)]...))
	}
	return auditTenures(acks, rows)
}

// auditTenures finds a server that took and acknowledged a write after its successor had acknowledged one.
func auditTenures(acks map[key]write, rows []row) error {
	var server string
	var lastSent, lastSentToPredecessor time.Time
	for _, r := range rows {
		w, ok := acks[r.key]
		if !ok {
			continue
		}
		if r.server != server {
			server, lastSentToPredecessor = r.server, lastSent
		}
		if w.answered.Before(lastSentToPredecessor) {
			return fmt.Errorf("two primaries: %s acknowledged a write at %s, and its predecessor one that was sent at %s",
				server, w.answered.Format(time.StampMilli), lastSentToPredecessor.Format(time.StampMilli))
		}
		if w.sent.After(lastSent) {
			lastSent = w.sent
		}
	}
	return nil
}
