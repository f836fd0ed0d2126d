package session

import (
	"errors"
	"strconv"
	"strings"

	"github.com/shardwright/shardwright/internal/accounts"
	"github.com/shardwright/shardwright/internal/gateway/backend"
	"github.com/shardwright/shardwright/internal/gateway/sqlscan"
	"github.com/shardwright/shardwright/internal/gateway/wire"
)

// request is one execution of a statement.
type request struct {
	*sqlscan.Statement
	// database is the default. A prepared statement keeps the one that it was prepared under.
	database string
	// parameter returns a parameter that is a string. It may be nil.
	parameter func(index int) (string, bool)
}

// sender sends a statement's text, in whatever form the client used, and relays the answer.
type sender func(l *link, text string) error

// query runs the statements of a COM_QUERY one by one, each on its own node, up to the first error.
func (s *session) query(text string) error {
	for {
		mode := s.mode
		first, rest := sqlscan.Scan(&s.statement, text, mode)
		s.reply = reply{more: rest != "", changes: s.reply.changes}
		req := request{Statement: &s.statement, database: s.database}
		err := s.perform(&req, s.sendQuery)
		s.auditStatement(first, mode, req.database, err)
		if err != nil || rest == "" {
			return err
		}
		s.leaveIfDone()
		text = rest
	}
}

func (s *session) sendQuery(l *link, text string) error {
	l.Wire().WriteCommand(wire.ComQuery, text)
	return s.relay(l, backend.Results)
}

// perform runs a statement on a node, or carries it out if it is one of the gateway's.
func (s *session) perform(req *request, send sender) error {
	switch {
	case s.server.Cluster.View().Settings.Locked && req.Kind != sqlscan.Rollback:
		return errLocked
	case req.Refusal != "":
		return unsupported(req.Refusal)
	case req.Kind != sqlscan.ShowWarnings:
		s.diagnostics = nil
	}
	s.state.tracksAll = s.state.tracksAll || req.TracksVariables
	switch s.reply.statement = req.Statement; req.Kind {
	case sqlscan.Use:
		return s.use(req.Name)
	case sqlscan.CreateDatabase, sqlscan.DropDatabase:
		return s.changeDatabase(req)
	case sqlscan.ChangeAccounts:
		return s.changeAccounts(req)
	case sqlscan.Kill:
		return s.killStatement(req)
	case sqlscan.Prepare:
		return s.prepareNamed(req)
	case sqlscan.Execute:
		return s.executeNamed(req)
	case sqlscan.Deallocate:
		return s.deallocate(req.Name)
	}
	return s.run(req, send)
}

// run sends a statement to the node that it belongs on.
func (s *session) run(req *request, send sender) error {
	p, err := s.place(req)
	if err != nil {
		return err
	}
	// A look-up takes no part in the transaction, so it may look anywhere.
	lookup := req.Kind == sqlscan.Show || req.Kind == sqlscan.Select && p.anchor == "" && len(req.Lookups) > 0 && len(req.Variables) == 0
	lockStore, err := s.lockStore(req, p)
	if err != nil {
		return err
	}
	// Nor does a named lock, which is taken on its own node whatever the transaction's is.
	if lookup = lookup || lockStore != nil && s.tx.active() && lockStore != s.entered && len(req.Variables) == 0; !lookup {
		if err := s.admit(req, p.anchor); err != nil {
			return err
		}
	}
	store, err := s.groupOwner(req, p.anchor)
	if err != nil {
		return err
	}
	if store == nil {
		// A database that does not exist binds no transaction.
		p.anchor = ""
	}
	if lockStore != nil {
		if store = lockStore; !lookup && s.tx.anchor != "" && store != s.entered {
			return unsupported("this named lock is on another node than the transaction, so its result cannot go into a variable")
		}
	}
	text, edits := req.Text, []sqlscan.Edit(nil)
	switch {
	case len(req.Lookups) > 0:
		store, edits, err = s.planLookups(req, store, lookup)
	case req.Kind == sqlscan.ShowGrants:
		text, err = s.gatherGrants(text)
	case req.Kind == sqlscan.ShowWarnings && s.diagnostics != nil:
		errorsOnly := req.ErrorsOnly
		send = func(l *link, _ string) error { return s.showKeptWarnings(l, errorsOnly) }
	}
	if err == nil && store == nil {
		store, err = s.home(s.server.Cluster.View())
	}
	if err != nil {
		return err
	}
	ready := func(l *link) error {
		if req.ReadsCount && s.counted != nil && s.counted != l {
			return unsupported("FOUND_ROWS() and ROW_COUNT() are unknown, because the previous statement ran on another server")
		}
		if err := s.ready(l, req, p); err != nil {
			return err
		}
		if err := s.beforeDefinition(l, req); err != nil {
			return err
		}
		return s.requireInsertID(l, req)
	}
	if lookup && s.tx.active() && store != s.entered {
		return s.aside(store, ready, func(l *link) error {
			err := send(l, s.render(l, req, text, edits))
			if l.note(req, err != nil); err != nil {
				return err
			}
			return s.keepWarnings(l)
		})
	}
	l, err := s.attach(store, ready)
	if err != nil {
		return err
	}
	return s.finish(l, req, p, send(l, s.render(l, req, text, edits)))
}

// preparesEventsSince is the version from which dynamic SQL can define an event, whose body can lift a database's READ ONLY.
const preparesEventsSince = 90000

var errHiddenSQL = unsupported("on MySQL 9 and later, a stored program can PREPARE only a literal that defines no event, " +
	"and sys.execute_prepared_stmt cannot be called: other dynamic SQL could lift the READ ONLY with which the cluster fences databases")

// ready prepares a link for a statement.
func (s *session) ready(l *link, req *request, p placement) error {
	if req.HighestVersion > 0 {
		// During an upgrade, two servers can disagree on what a versioned comment holds.
		scanned, version := s.mode.Version, versionNumber(l.Greeting.Version)
		if s.mode.Version = version; version != scanned && req.HighestVersion > min(version, scanned) {
			return unavailable(errors.New("its versioned comments were read for another server version; send it again"))
		}
	}
	if req.HidesSQL && versionNumber(l.Greeting.Version) >= preparesEventsSince {
		return errHiddenSQL
	}
	if err := s.settle(l, req); err != nil {
		return err
	}
	if !p.setsDefault {
		return nil
	}
	if req.UsesDefault && req.database == "" && l.database != "" {
		return errNoDatabase
	}
	err := s.useDatabase(l, p.database)
	if refusal(err) != nil && !req.UsesDefault {
		// The default database is not on this server, and the statement can do without it.
		return s.useDatabase(l, neutralDatabase)
	}
	return err
}

// render returns the text for l, in which the functions that describe the session give the session's answer.
func (s *session) render(l *link, req *request, text string, edits []sqlscan.Edit) string {
	for _, call := range req.Calls {
		var value string
		switch {
		case call.ConnectionID && !req.NodeLocal:
			value = "CAST(" + strconv.FormatUint(uint64(s.id), 10) + " AS UNSIGNED)"
		case call.ConnectionID || l.database == req.database:
			continue
		case req.database == "":
			value = "CAST(NULL AS CHAR)"
		default:
			value = "CONCAT(" + stringLiteral("utf8mb3", req.database) + ")"
		}
		if call.Column {
			value += " AS " + s.mode.Quote(text[call.Start:call.End])
		}
		edits = append(edits, sqlscan.Edit{Span: call.Span, With: " " + value + " "})
	}
	return sqlscan.Apply(text, edits)
}

// finish follows what a statement did to the session.
func (s *session) finish(l *link, req *request, p placement, err error) error {
	if err = s.checked(l, err); err != nil {
		if s.reply.serverError = refusal(err); s.reply.serverError == nil {
			return err
		}
		// An error has no status, and may have begun or ended a transaction. A ping has, and keeps the warnings.
		if s.tx.active() || s.state.status&wire.Autocommit == 0 || req.Kind == sqlscan.Call {
			ok, pingErr := l.Command(wire.ComPing, "")
			if pingErr != nil || s.absorb(l, ok.Changes) != nil {
				l.Abort()
				return fatal{s.reply.serverError}
			}
			s.state.status = ok.Status & wire.SessionStatus
		}
	}
	s.tx.follow(l, req.Statement, p.anchor, err != nil)
	s.note(l, req, p.anchor, err != nil)
	// A ping has no text, and leaves the counts alone.
	if req.Text != "" {
		s.counted = l
	}
	if req.HidesCollation && err == nil {
		s.readCollation(l)
	}
	// Reading variables as they are set lets them outlive a server that dies.
	if req.Kind == sqlscan.Set && len(req.Variables) > 0 && err == nil && s.reply.warnings == 0 && !s.state.countsRows {
		s.read(l)
	}
	return err
}

func (s *session) initDB(name string) error {
	decoded, ok := s.mode.Charset.Decode(name)
	req := request{Statement: &sqlscan.Statement{Kind: sqlscan.Use, Name: decoded}, database: s.database}
	if !ok {
		req.Refusal = "names outside ASCII need the character set utf8mb4, utf8mb3 or latin1"
	}
	err := s.perform(&req, nil)
	s.auditStatement("USE `"+strings.ReplaceAll(name, "`", "``")+"`", s.mode, req.database, err)
	return err
}

func (s *session) use(name string) error {
	if name == accounts.MetadataSchema {
		return deniedDatabase(*s.user.Load(), name)
	}
	store, err := s.storeOf(name)
	if err != nil {
		return err
	}
	// USE has no effect that could be repeated by mistake, so it is part of getting a link ready.
	var ok wire.OK
	ready := func(l *link) (err error) {
		ok, err = s.initDatabase(l, name)
		return err
	}
	answer := func(*link) error {
		s.setDatabase(name)
		s.send(ok)
		return nil
	}
	if s.tx.active() {
		return s.aside(store, ready, answer)
	}
	l, err := s.attach(store, ready)
	if err != nil {
		return err
	}
	return answer(l)
}
