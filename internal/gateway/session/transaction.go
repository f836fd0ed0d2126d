package session

import (
	"github.com/shardwright/shardwright/internal/gateway/sqlscan"
	"github.com/shardwright/shardwright/internal/gateway/wire"
)

// transaction is an open transaction, or the time under LOCK TABLES or a server's read lock.
// Until it touches a database it belongs to no node, and begins again wherever it first does.
type transaction struct {
	open, tablesLocked, serverLocked bool
	// implied is true if, with autocommit off, it has a savepoint or a refused write, which a server does not count as a beginning.
	implied bool
	// anchor is a database of the one group that it has touched.
	anchor string
	// on is the link on which it was begun.
	on *link
	// restart is the SQL that begins it again, as the server reports it. That includes SET TRANSACTION for the next one.
	restart    string
	savepoints []string
	// spoiled is the error of a write that was refused for spanning groups. The rest must not commit without it.
	spoiled *wire.Error
}

func (t *transaction) active() bool { return t.open || t.tablesLocked || t.serverLocked }

// maxSavepoints is how many a transaction may set before it touches a database.
const maxSavepoints = 1024

// follow takes note of a statement that ran on l, whose status is up to date.
func (t *transaction) follow(l *link, stmt *sqlscan.Statement, anchor string, failed bool) {
	ends := !failed && (commits(stmt) || stmt.Kind == sqlscan.Rollback)
	t.implied = l.Status&(wire.Autocommit|wire.InTransaction) == 0 && !ends && (t.implied || stmt.Kind == sqlscan.Savepoint && !failed)
	t.open, t.on = l.Status&wire.InTransaction != 0 || t.implied, l
	ended := !t.open
	if t.anchor == "" && stmt.Kind != sqlscan.Show {
		t.anchor = anchor
	}
	switch kind := stmt.Kind; {
	case failed:
	case kind == sqlscan.Begin:
		t.tablesLocked, ended = false, true
	case kind == sqlscan.Commit || kind == sqlscan.Rollback:
		ended = true
	case kind == sqlscan.LockTables:
		t.tablesLocked, t.anchor = true, anchor
	case kind == sqlscan.LockServer:
		t.serverLocked = true
	case kind == sqlscan.UnlockTables:
		t.tablesLocked, t.serverLocked = false, false
	case kind == sqlscan.Savepoint && t.anchor == "":
		t.savepoints = append(t.savepoints, stmt.Text)
	}
	if !ended {
		return
	}
	t.savepoints, t.spoiled = nil, nil
	if !t.tablesLocked && !t.serverLocked {
		t.anchor = ""
	}
	// A reply that ends in a plain EOF packet does not report that SET TRANSACTION is used up.
	if !t.open && anchor != "" {
		t.restart = ""
	}
}

// moveTransaction begins on l a transaction that has touched nothing on another link.
func (s *session) moveTransaction(l *link) error {
	t := &s.tx
	if t.on == l || !t.active() && t.restart == "" {
		return nil
	}
	if old := t.on; old != nil && !old.Closed() {
		if old.Exec("ROLLBACK") != nil || t.serverLocked && old.Exec("UNLOCK TABLES") != nil {
			old.Abort()
		}
	}
	t.on = l
	var statements []string
	if t.serverLocked {
		statements = append(statements, "FLUSH TABLES WITH READ LOCK")
	}
	for rest := t.restart; rest != ""; {
		var first string
		first, rest = sqlscan.Scan(new(sqlscan.Statement), rest, sqlscan.Mode{Multi: true})
		statements = append(statements, first)
	}
	for _, statement := range append(statements, t.savepoints...) {
		if err := l.Exec(statement); unreachable(err) {
			return err
		} else if err != nil {
			return stateLost(l.Tenure.Store.Name, "its transaction could not be begun again")
		}
	}
	return nil
}

func (s *session) refuseSpan(req *request, reply *wire.Error) error {
	t := &s.tx
	if req.Kind == sqlscan.Select || req.Kind == sqlscan.Show {
		return reply
	}
	if !t.open && s.state.status&wire.Autocommit == 0 && !commits(req.Statement) {
		t.open, t.implied = true, true
	}
	if t.open && t.spoiled == nil {
		t.spoiled = reply
	}
	return reply
}

// commits reports whether MySQL commits the open transaction when it runs the statement.
func commits(stmt *sqlscan.Statement) bool {
	switch stmt.Kind {
	case sqlscan.Commit, sqlscan.Begin, sqlscan.Definition, sqlscan.LockTables, sqlscan.LockServer, sqlscan.UnlockTables:
		return true
	}
	return stmt.MayCommit
}

// admit checks a statement against the open transaction, and ends that if the statement would.
func (s *session) admit(req *request, anchor string) error {
	t := &s.tx
	switch {
	case t.spoiled != nil && commits(req.Statement):
		return s.commitFirst()
	case req.Kind == sqlscan.Savepoint && len(t.savepoints) >= maxSavepoints:
		return unsupported("too many savepoints before the transaction's first table")
	case t.anchor == "" || anchor == "" || s.server.Cluster.View().Together(t.anchor, anchor):
		return nil
	case req.Kind == sqlscan.LockTables && !t.serverLocked:
		if err := s.commitFirst(); err != nil || !t.tablesLocked {
			return err
		}
		return s.end(sqlscan.UnlockTables, "UNLOCK TABLES")
	case req.Kind == sqlscan.Definition && !t.tablesLocked && !t.serverLocked:
		return s.commitFirst()
	}
	return s.refuseSpan(req, spanning("transaction", t.anchor, anchor))
}

// commitFirst is the implicit commit of a statement that runs on another server.
func (s *session) commitFirst() error {
	spoiled := s.tx.spoiled
	switch {
	case !s.tx.open:
		return nil
	case spoiled == nil:
		return s.end(sqlscan.Commit, "COMMIT AND NO CHAIN NO RELEASE")
	}
	if err := s.end(sqlscan.Rollback, "ROLLBACK AND NO CHAIN NO RELEASE"); err != nil {
		return err
	}
	return wire.Errorf(spoiled.Code, spoiled.State, "The transaction was rolled back, because a write in it was refused. %s", spoiled.Message)
}

func (s *session) end(kind sqlscan.Kind, sql string) error {
	store, err := s.home(s.server.Cluster.View())
	if err != nil {
		return err
	}
	l, err := s.attach(store, nil)
	if err != nil {
		return err
	}
	if err := s.checked(l, l.Exec(sql)); err != nil {
		return err
	}
	s.state.status, s.tx.restart = l.Status&wire.SessionStatus, ""
	s.tx.follow(l, &sqlscan.Statement{Kind: kind}, "", false)
	s.leaveIfDone()
	return nil
}
