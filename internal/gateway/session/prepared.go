package session

import (
	"bytes"
	"encoding/binary"
	"slices"
	"strconv"
	"strings"

	"github.com/shardwright/shardwright/internal/gateway/backend"
	"github.com/shardwright/shardwright/internal/gateway/sqlscan"
	"github.com/shardwright/shardwright/internal/gateway/wire"
)

// maxPrepared is MySQL's default limit for a whole server.
const maxPrepared = 16382

func (s *session) chargePrepared(bytes int) {
	s.preparedBytes += bytes
	s.server.preparedBytes.Add(int64(bytes))
}

// prepared is a statement as its client knows it. Each link prepares it when it first runs there.
type prepared struct {
	sqlscan.Statement
	source   string
	mode     sqlscan.Mode
	database string
	params   int
	// types are those of the last execution. Clients send them only when they change.
	types []byte
	// longDataOn is the link that has parameters for the next execution, and longDataErr is why it does not.
	longDataOn  *link
	longDataErr error
}

// remote is a prepared statement on one link.
type remote struct {
	id     uint32
	text   string
	types  []byte
	cursor bool
}

func unknownStatement(name, command string) error {
	return wire.Errorf(1243, "HY000", "Unknown prepared statement handler (%s) given to %s", name, command)
}

// newPrepared reads a statement, and has check prepare it on its node unless the gateway carries it out itself.
func (s *session) newPrepared(source string, check func(p *prepared, l *link, text string) error) (*prepared, error) {
	if len(s.statements)+len(s.named) >= maxPrepared {
		return nil, wire.Errorf(1461, "42000", "Can't create more than %d prepared statements in one session", maxPrepared)
	}
	limits := s.server.Limits
	if s.preparedBytes+len(source) > limits.SessionPreparedBytes || int(s.server.preparedBytes.Load())+len(source) > limits.PreparedBytes {
		return nil, wire.Errorf(1461, "42000", "The gateway holds too much text of prepared statements; close some")
	}
	p := &prepared{source: source, mode: s.mode, database: s.database}
	p.mode.Multi = false
	sqlscan.Scan(&p.Statement, source, p.mode)
	switch {
	case p.Refusal != "":
		return nil, unsupported(p.Refusal)
	case p.Kind == sqlscan.Use || p.Kind == sqlscan.ShowWarnings || p.Kind > sqlscan.Kill || p.Accounts != nil && p.Accounts.ReturnsRows:
		return nil, wire.Errorf(1295, "HY000", "This command is not supported in the prepared statement protocol yet")
	case p.Kind == sqlscan.Kill && strings.Contains(p.Argument, "?"):
		return nil, unsupported("KILL takes no parameter")
	case p.Kind > sqlscan.Use:
		return p, nil
	}
	return p, s.onItsNode(p, func(l *link, text string) error { return check(p, l, text) })
}

// onItsNode runs do where the statement would run, without running it or binding the transaction.
func (s *session) onItsNode(p *prepared, do sender) error {
	req := &request{Statement: &p.Statement, database: p.database}
	placed, err := s.place(req)
	if err != nil {
		return err
	}
	store, err := s.storeOf(placed.anchor)
	if err != nil {
		return err
	}
	ready := func(l *link) error { return s.ready(l, req, placed) }
	run := func(l *link) error { return do(l, s.render(l, req, p.Text, nil)) }
	if s.tx.anchor != "" {
		return s.aside(store, ready, run)
	}
	l, err := s.attach(store, ready)
	if err != nil {
		return err
	}
	return s.checked(l, run(l))
}

func (s *session) prepare(source string) error {
	for s.lastID++; s.lastID == 0 || s.statements[s.lastID] != nil; {
		s.lastID++
	}
	s.diagnostics = nil
	p, err := s.newPrepared(source, func(p *prepared, l *link, text string) error {
		_, err := s.prepareOn(l, p, text, s.client)
		return err
	})
	if err != nil {
		s.auditStatement(source, s.mode, s.database, err)
		return err
	}
	if p.Kind > sqlscan.Use {
		s.client.WritePacket(wire.Prepared{ID: s.lastID}.Append(nil))
	}
	if s.statements == nil {
		s.statements = map[uint32]*prepared{}
	}
	s.statements[s.lastID] = p
	s.chargePrepared(len(p.source))
	return nil
}

// prepareOn returns the statement on l, where it is prepared again if its text has changed.
func (s *session) prepareOn(l *link, p *prepared, text string, client *wire.Conn) (*remote, error) {
	r := l.statements[p]
	if r != nil && r.text == text {
		return r, nil
	}
	if err := s.sameMeaning(p); err != nil {
		return nil, err
	}
	l.forget(p)
	answer, err := l.Prepare(text, client, s.lastID)
	if err != nil {
		return nil, err
	}
	if l.statements == nil {
		l.statements = map[*prepared]*remote{}
	}
	r = &remote{id: answer.ID, text: text}
	p.params, l.statements[p] = int(answer.Params), r
	return r, nil
}

// sameMeaning fails if a server would now read the statement otherwise than when it was prepared.
func (s *session) sameMeaning(p *prepared) error {
	if s.mode.ANSIQuotes != p.mode.ANSIQuotes && strings.Contains(p.source, `"`) ||
		s.mode.NoBackslashEscapes != p.mode.NoBackslashEscapes && strings.Contains(p.source, `\`) ||
		s.mode.Charset != p.mode.Charset && strings.ContainsFunc(p.source, func(r rune) bool { return r > 0x7f }) {
		return wire.Errorf(1615, "HY000", "Prepared statement needs to be re-prepared: sql_mode or the character set has changed")
	}
	return nil
}

func (l *link) forget(p *prepared) {
	if r := l.statements[p]; r != nil {
		l.setCursor(r, false)
		delete(l.statements, p)
		l.CloseStatement(r.id)
	}
}

func (l *link) setCursor(r *remote, open bool) {
	if open && !r.cursor {
		l.cursors++
	} else if !open && r.cursor {
		l.cursors--
	}
	r.cursor = open
}

func (s *session) statementOf(packet []byte) (*prepared, []byte, error) {
	id, rest, err := wire.ParseID(packet)
	if err != nil {
		return nil, nil, errMalformed
	}
	if s.statements[id] == nil {
		return nil, nil, unknownStatement(strconv.FormatUint(uint64(id), 10), "mysql_stmt_precheck")
	}
	return s.statements[id], rest, nil
}

func (s *session) execute(packet []byte) error {
	p, body, err := s.statementOf(packet)
	if err != nil {
		return err
	}
	if p.longDataOn != nil || p.longDataErr != nil {
		defer s.discardLongData(p)
	}
	execution, err := wire.ParseExecute(body, p.params)
	if err != nil {
		return errMalformed
	}
	if execution.Types != nil && !bytes.Equal(execution.Types, p.types) {
		p.types = slices.Clone(execution.Types)
	}
	req := request{Statement: &p.Statement, database: p.database}
	if p.Filter != nil && p.longDataOn == nil {
		values := execution
		req.parameter = func(index int) (string, bool) { return values.Text(p.types, index) }
	}
	if err = p.longDataErr; err == nil {
		err = s.perform(&req, func(l *link, text string) error { return s.sendExecute(l, p, text, execution) })
	}
	s.auditStatement(p.source, p.mode, p.database, err)
	return err
}

func (s *session) sendExecute(l *link, p *prepared, text string, execution wire.Execute) error {
	before := l.statements[p]
	r, err := s.prepareOn(l, p, text, nil)
	if err != nil {
		return err
	}
	if p.longDataOn != nil && (p.longDataOn != l || r != before) {
		return errLongDataLost
	}
	for _, other := range s.links {
		if stale := other.statements[p]; other != l && stale != nil && stale.cursor {
			other.forget(p)
		}
	}
	if execution.Types == nil && !bytes.Equal(r.types, p.types) {
		execution.Types = p.types
	}
	r.types = p.types
	s.packet = execution.AppendHead(s.packet[:0], r.id)
	l.Wire().Seq = 0
	l.Wire().WriteMessage(s.packet, execution.Values)
	s.endLongData(p)
	err = s.relay(l, backend.Results)
	l.setCursor(r, err == nil && l.Status&wire.CursorExists != 0)
	return err
}

func (s *session) fetch(packet []byte) error {
	p, rows, err := s.statementOf(packet)
	if err != nil {
		return err
	}
	i := slices.IndexFunc(s.links, func(l *link) bool { return l.statements[p] != nil && l.statements[p].cursor })
	if i < 0 {
		return wire.Errorf(1421, "HY000", "The statement (%d) has no open cursor.", binary.LittleEndian.Uint32(packet[1:]))
	}
	// A link with a cursor is never replaced without ending the session.
	return s.aside(s.links[i].Tenure.Store, nil, func(l *link) error {
		r := l.statements[p]
		l.Wire().Seq = 0
		l.Wire().WriteMessage(wire.AppendID(nil, wire.ComStmtFetch, r.id), rows)
		err := s.relay(l, backend.Rows)
		l.setCursor(r, err == nil && l.Status&wire.LastRowSent == 0)
		return err
	})
}

// resetStatement closes the statement where it has a cursor or long data. It is prepared again at its next execution.
func (s *session) resetStatement(packet []byte) error {
	p, _, err := s.statementOf(packet)
	if err != nil {
		return err
	}
	s.discardLongData(p)
	for _, l := range s.links {
		if r := l.statements[p]; r != nil && r.cursor {
			l.forget(p)
		}
	}
	s.sendOK()
	return nil
}

func (s *session) closeStatement(packet []byte) {
	if p, _, err := s.statementOf(packet); err == nil {
		s.endLongData(p)
		for _, l := range s.links {
			l.forget(p)
		}
		s.chargePrepared(-len(p.source))
		delete(s.statements, binary.LittleEndian.Uint32(packet[1:]))
	}
}
