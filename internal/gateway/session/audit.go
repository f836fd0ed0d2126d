package session

import (
	"encoding/json"
	"errors"
	"io"
	"log/slog"
	"sync"
	"time"

	"github.com/shardwright/shardwright/internal/gateway/sqlscan"
)

// auditRecord is one line of the audit log.
type auditRecord struct {
	// Audit is the version of this format, and tells these lines from others.
	Audit      int       `json:"audit"`
	Time       time.Time `json:"time"`
	Event      string    `json:"event"`
	Connection uint32    `json:"connection"`
	Account    string    `json:"account"`
	Client     string    `json:"client"`
	Database   string    `json:"database"`
	SQL        string    `json:"sql,omitempty"`
	Outcome    string    `json:"outcome"`
	// Code is a MySQL error number. The message is left out, because it can quote a password.
	Code uint16 `json:"code,omitempty"`
}

type auditLog struct {
	mu     sync.Mutex
	to     io.Writer
	failed bool
}

func (a *auditLog) write(record auditRecord) {
	a.mu.Lock()
	defer a.mu.Unlock()
	encoder := json.NewEncoder(a.to)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(record)
	if err != nil && !a.failed {
		slog.Error("cannot write the audit log", "cause", err)
	}
	a.failed = err != nil
}

func (s *session) auditing() bool { return s.server.Cluster.View().Settings.AuditLog }

func (s *session) auditStatement(text string, mode sqlscan.Mode, database string, err error) {
	if s.auditing() {
		s.record(auditRecord{Event: "statement", Account: *s.user.Load(), Database: database, SQL: sqlscan.Redact(text, mode)}, err)
	}
}

func (s *session) auditLogin(user string, err error) {
	if s.auditing() {
		s.record(auditRecord{Event: "login", Account: user, Database: s.database}, err)
	}
}

func (s *session) record(record auditRecord, err error) {
	record.Audit, record.Time, record.Connection, record.Client = 1, time.Now().UTC(), s.id, s.address.String()
	reply := refusal(err)
	if last, ok := errors.AsType[fatal](err); ok {
		reply = last.reply
	}
	switch {
	case err == nil:
		record.Outcome = "ok"
	case reply == nil || reply.Code == codeOutcomeUnknown:
		record.Outcome = "unknown"
	default:
		record.Outcome, record.Code = "error", reply.Code
	}
	s.server.auditLog.write(record)
}
