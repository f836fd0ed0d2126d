package session

import (
	"context"
	"database/sql"
	"slices"
	"strings"

	"github.com/shardwright/shardwright/internal/gateway/sqlscan"
	"github.com/shardwright/shardwright/internal/gateway/wire"
)

// keptOfInsert is how much of an INSERT is kept. Only its columns and first row matter.
const keptOfInsert = 4 << 10

var errInsertIDLost = unsupported("the last insert id was lost when the session's server failed")

// idReport is what replies have said of LAST_INSERT_ID() since it was last read.
type idReport struct {
	kind reportKind
	id   uint64
	// The INSERT that reported id. It is read only if the server dies.
	text, database string
	cut            bool
	mode           sqlscan.Mode
}

type reportKind uint8

const (
	idUnchanged reportKind = iota
	idCertain
	// idIfGenerated is for an INSERT, which also reports an id that its row gave, and then leaves LAST_INSERT_ID() alone.
	idIfGenerated
	idUnknown
)

func (s *session) noteInsertID(l *link, req *request, failed bool) {
	id := s.reply.insertID
	switch {
	case id == 0 && req.Kind != sqlscan.Call && !req.SetsInsertID && (!failed || !req.Inserts):
		return
	case id == 0 || req.Kind != sqlscan.Other || req.Upserts || req.Inserts == req.SetsInsertID || len(l.objects) > 0:
		s.reportInsertID(idReport{kind: idUnknown})
	case req.SetsInsertID:
		s.reportInsertID(idReport{kind: idCertain, id: id})
	default:
		report := idReport{kind: idIfGenerated, id: id, text: req.Text, database: req.database, mode: s.mode}
		if report.cut = len(req.Text) > keptOfInsert; report.cut {
			report.text = strings.Clone(req.Text[:keptOfInsert])
		}
		s.reportInsertID(report)
	}
}

func (s *session) reportInsertID(report idReport) {
	s.state.reported, s.state.insertIDDue = report, true
	s.state.insertIDLost = s.state.insertIDLost && report.kind != idCertain
	for i := range s.state.doubts {
		s.state.doubts[i].insert = idReport{}
	}
}

// wasGenerated asks the table's node whether the INSERT can only have reported an id that it generated.
func (s *session) wasGenerated(r idReport) (generated bool, err error) {
	insert, ok := sqlscan.ReadInsert(r.text, r.cut, r.mode)
	insert.Table = qualify(insert.Table, r.database)
	owner := s.server.Cluster.View().Owner(insert.Table.Database)
	if r.kind != idIfGenerated || !ok || owner == nil {
		return false, nil
	}
	err = s.consult(owner, func(ctx context.Context, db *sql.DB) (err error) {
		generated, err = generatesID(ctx, db, insert)
		return err
	})
	return generated, err
}

func generatesID(ctx context.Context, db *sql.DB, insert sqlscan.Insert) (bool, error) {
	names := []any{insert.Table.Database, insert.Table.Name}
	var columns []sqlscan.Column
	err := eachPair(ctx, db, "SELECT COLUMN_NAME, IFNULL(EXTRA, '') FROM information_schema.COLUMNS "+
		"WHERE TABLE_SCHEMA = ? AND TABLE_NAME = ? ORDER BY ORDINAL_POSITION", names, func(name, extra string) {
		columns = append(columns, sqlscan.Column{
			Name: name, AutoIncrement: strings.Contains(extra, "auto_increment"), Invisible: strings.Contains(extra, "INVISIBLE"),
		})
	})
	if err != nil || !insert.Generates(columns) {
		return false, err
	}
	// A trigger can give the row its id.
	column, generated := columns[slices.IndexFunc(columns, func(c sqlscan.Column) bool { return c.AutoIncrement })], true
	err = eachPair(ctx, db, "SELECT ACTION_TIMING, ACTION_STATEMENT FROM information_schema.TRIGGERS "+
		"WHERE EVENT_OBJECT_SCHEMA = ? AND EVENT_OBJECT_TABLE = ? AND EVENT_MANIPULATION = 'INSERT'", names, func(timing, body string) {
		generated = generated && (timing != "BEFORE" || !mentions(strings.ToLower(body), "", column.Name))
	})
	return generated && err == nil, err
}

// requireInsertID fails if LAST_INSERT_ID() was lost, and no statement has set it since.
func (s *session) requireInsertID(l *link, req *request) error {
	switch {
	case !req.ReadsInsertID || !s.state.insertIDLost:
		return nil
	case l != s.current || !s.state.insertIDDue:
	case req.ReadsCount:
		// A query on the link would change the count.
		generated, err := s.wasGenerated(s.state.reported)
		if err != nil {
			return err
		}
		s.state.insertIDLost = !generated
	case !s.read(l) && l.Closed():
		return wire.ErrMalformed
	}
	if s.state.insertIDLost {
		return errInsertIDLost
	}
	return nil
}
