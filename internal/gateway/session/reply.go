package session

import (
	"strconv"

	"github.com/shardwright/shardwright/internal/gateway/backend"
	"github.com/shardwright/shardwright/internal/gateway/sqlscan"
	"github.com/shardwright/shardwright/internal/gateway/wire"
)

// reply is what is known about the answer to the running statement.
type reply struct {
	statement *sqlscan.Statement
	from      *link
	// more is true if another statement of the same command follows.
	more         bool
	insertID     uint64
	warnings     uint16
	stateChanged bool
	// serverError is the error, if the current link sent it and so can show it again.
	serverError *wire.Error
	// addRows go at the end of the result. inColumns is true while the EOF after its columns is still to come.
	addRows   [][]wire.Value
	inColumns bool
	changes   []byte
}

// relay sends what was written to l, and passes the answer to the client.
func (s *session) relay(l *link, shape backend.Shape) error {
	s.reply.from = l
	err := l.Relay(shape, s.client, s)
	l.usedAt = clock()
	return err
}

// Conclude implements backend.Receiver.
func (s *session) Conclude(ok wire.OK) error {
	if l := s.reply.from; l == s.current && s.entered != nil {
		s.state.status = ok.Status & wire.SessionStatus
		if err := s.absorb(l, ok.Changes); err != nil {
			return err
		}
	}
	if s.reply.warnings = ok.Warnings; ok.InsertID != 0 {
		s.reply.insertID = ok.InsertID
	}
	if !s.reply.inColumns {
		for _, row := range s.reply.addRows {
			s.client.WritePacket(wire.AppendRow(nil, row))
		}
	}
	s.reply.inColumns = false
	s.send(ok)
	return nil
}

func (s *session) sendOK() { s.send(wire.OK{Header: wire.HeaderOK}) }

func (s *session) send(ok wire.OK) {
	ok.Status = ok.Status&^wire.SessionStatus | s.state.status
	if s.reply.more {
		ok.Status |= wire.MoreResults
	}
	if s.credentials.Capabilities&wire.SessionTrack != 0 && len(ok.Changes) > 0 {
		ok.Changes = s.visibleChanges(ok.Changes)
	}
	s.packet = ok.Append(s.packet[:0], s.credentials.Capabilities)
	s.client.WritePacket(s.packet)
}

// visibleChanges keeps those that a server reports by default.
func (s *session) visibleChanges(changes []byte) []byte {
	visible := s.reply.changes[:0]
	for len(changes) > 0 {
		change, rest, _ := wire.NextChange(changes)
		keep := change.Kind == wire.ChangedGTIDs
		switch changes = rest; change.Kind {
		case wire.ChangedVariable:
			switch string(change.Name) {
			case "time_zone", "autocommit", "character_set_client", "character_set_results", "character_set_connection":
				keep = true
			default:
				keep = s.state.tracksAll && string(change.Name) != "statement_id"
			}
		case wire.ChangedSchema:
			stmt := s.reply.statement
			keep = stmt != nil && (stmt.Kind == sqlscan.Use || stmt.Kind == sqlscan.DropDatabase && stmt.Name == s.database)
		}
		if keep {
			visible = append(visible, change.Raw...)
		}
	}
	s.reply.changes = visible
	return visible
}

// keepWarnings saves the warnings of a statement whose server will not get the client's SHOW WARNINGS.
func (s *session) keepWarnings(l *link) error {
	s.diagnostics = [][]wire.Value{}
	if s.reply.warnings == 0 {
		return nil
	}
	result, err := l.Query("SHOW WARNINGS", maxGathered)
	s.diagnostics = append(s.diagnostics, result.Rows...)
	if refusal(err) != nil {
		return nil
	}
	return err
}

func condition(level string, reply *wire.Error) []wire.Value {
	return []wire.Value{{Text: level}, {Text: strconv.Itoa(int(reply.Code))}, {Text: reply.Message}}
}

// showKeptWarnings answers SHOW WARNINGS or SHOW ERRORS from what was saved. The server describes the columns, and Conclude adds the rows.
func (s *session) showKeptWarnings(l *link, errorsOnly bool) error {
	for _, row := range s.diagnostics {
		if !errorsOnly || row[0].Text == "Error" {
			s.reply.addRows = append(s.reply.addRows, row)
		}
	}
	s.reply.inColumns = s.credentials.Capabilities&wire.DeprecateEOF == 0
	return s.sendQuery(l, "SHOW WARNINGS LIMIT 0")
}
