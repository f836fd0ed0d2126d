package session

import (
	"context"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/shardwright/shardwright/internal/gateway/sqlscan"
	"github.com/shardwright/shardwright/internal/gateway/wire"
)

const (
	// maxVariables and maxVariableBytes bound the user variables that a session carries.
	maxVariables     = 1000
	maxVariableBytes = 4 << 20
)

// note records what a statement that ran on l may have left there.
func (s *session) note(l *link, req *request, anchor string, failed bool) {
	u := &s.state.unread
	for _, name := range req.Variables {
		if len(u.variables) <= maxVariables && !slices.Contains(u.variables, name) {
			u.variables = append(u.variables, name)
		}
	}
	u.countsRows = u.countsRows || req.CountsRows
	u.insertIDDue = u.insertIDDue || req.Kind == sqlscan.Other
	s.noteInsertID(l, req, failed)
	u.routineRan = u.routineRan || req.Kind == sqlscan.Call
	// These kinds of statement change the session only through a stored program.
	if s.reply.stateChanged && (req.Kind == sqlscan.Call || req.Kind == sqlscan.Other && len(req.Opens)+len(req.Closes) == 0 ||
		req.Kind == sqlscan.Select && req.CallsStored && len(req.Variables) == 0) {
		l.opaque, u.routineRan = true, true
	}
	if len(s.state.user) > 0 {
		u.exposed.add(req.Statement, anchor)
	}
	l.exposed.add(req.Statement, anchor)
	l.note(req, failed)
	if req.Kind == sqlscan.SetRole && !failed {
		s.state.role = strings.Clone(req.Text)
		l.role = s.state.role
	}
}

// note records what a statement may have left that stays with the link.
func (l *leftovers) note(req *request, failed bool) {
	l.mayLock = l.mayLock || req.Kind == sqlscan.Call || req.CallsStored && !req.NamesObjects
	for _, lock := range req.Locks {
		if len(l.locks) < maxVariables {
			l.locks = append(l.locks, lock)
		} else {
			l.opaque = true
		}
	}
	if failed {
		return
	}
	for _, lock := range req.Unlocks {
		if i := slices.Index(l.locks, lock); i >= 0 {
			l.locks = slices.Delete(l.locks, i, i+1)
		}
	}
	if req.UnlocksAll && len(req.Locks) == 0 {
		l.locks = nil
	}
	for _, object := range req.Opens {
		if object = qualify(object, req.database); !slices.Contains(l.objects, object) {
			l.objects = append(l.objects, object)
		}
	}
	for _, object := range req.Closes {
		l.objects = slices.DeleteFunc(l.objects, func(open sqlscan.Object) bool { return open == qualify(object, req.database) })
	}
}

func qualify(object sqlscan.Object, database string) sqlscan.Object {
	if object.Database == "" {
		object.Database = database
	}
	object.Name = strings.Clone(object.Name)
	return object
}

// capture reads from the current link what its replies did not report. If the
// server is gone, the session goes on unless user variables went with it.
func (s *session) capture() error {
	l, u := s.current, &s.state.unread
	if l == nil || len(u.variables) == 0 && !u.routineRan && !u.insertIDDue && len(u.exposed.databases) == 0 || s.read(l) {
		return nil
	}
	if len(u.variables) > 0 || u.routineRan {
		return stateLost(l.Tenure.Store.Name, "its user variables could not be read or are too large to carry")
	}
	if u.reported.kind != idUnchanged {
		s.state.insertID, s.state.insertIDLost = 0, u.reported.kind != idCertain
	}
	if u.reported.kind == idCertain {
		s.state.insertID = u.reported.id
	}
	if u.reported.kind == idIfGenerated || len(u.exposed.databases) > 0 {
		s.state.doubts = append(s.state.doubts, doubt{store: l.Tenure.Store, variables: u.exposed, insert: u.reported})
	}
	*u = unread{countsRows: u.countsRows}
	return nil
}

func (s *session) read(l *link) bool {
	names := s.state.variables
	if len(s.state.exposed.databases) > 0 {
		names = slices.Compact(slices.Sorted(slices.Values(slices.AppendSeq(slices.Clone(names), maps.Keys(s.state.user)))))
	}
	if s.state.routineRan {
		var err error
		if names, err = s.variableNames(l); err != nil {
			return false
		}
	}
	if len(names) > maxVariables {
		return false
	}
	// The casts keep character_set_results from converting anything. The bare variable gives the type.
	query := "SELECT CAST(LAST_INSERT_ID() AS BINARY)"
	for _, name := range names {
		v := "@" + s.quoteName(name)
		query += ", " + v + ", CAST(" + v + " AS BINARY), CAST(COLLATION(" + v + ") AS BINARY)"
	}
	result, err := salvage(l, query+" LIMIT 1", 2*maxVariableBytes)
	if err != nil {
		return false
	}
	row := result.Rows[0]
	if s.state.user == nil && len(names) > 0 {
		s.state.user = map[string]string{}
	}
	for i, name := range names {
		s.state.user[name] = literal(result.Columns[1+3*i], row[2+3*i], row[3+3*i].Text)
		s.state.version++
	}
	size := 0
	for _, value := range s.state.user {
		size += len(value)
	}
	if len(s.state.user) > maxVariables || size > 2*maxVariableBytes {
		s.state.user, s.state.routineRan = nil, true
		return false
	}
	s.state.insertID, _ = strconv.ParseUint(row[0].Text, 10, 64)
	s.state.insertIDLost = s.state.insertIDLost && s.state.insertID == 0
	s.state.unread = unread{countsRows: s.state.countsRows}
	l.synced, l.insertID = s.state.version, s.state.insertID
	return true
}

// variableNames lists all of a link's user variables, which takes a privilege that clients may lack.
func (s *session) variableNames(l *link) ([]string, error) {
	if l.Closed() {
		return nil, wire.ErrMalformed
	}
	ctx, cancel := context.WithTimeout(l.Tenure.Alive, salvageTime)
	defer cancel()
	rows, err := l.Tenure.Control.QueryContext(ctx,
		"SELECT LOWER(VARIABLE_NAME) FROM performance_schema.user_variables_by_thread WHERE THREAD_ID = PS_THREAD_ID(?)", l.Greeting.ConnectionID)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	var names []string
	for rows.Next() {
		var name string
		if err := rows.Scan(&name); err != nil {
			return nil, err
		}
		names = append(names, name)
	}
	return names, rows.Err()
}

// literal returns SQL that gives a user variable the same value, type and collation.
func literal(column wire.Column, value wire.Value, collation string) string {
	switch {
	case value.Null:
		return "NULL"
	case column.Type == wire.TypeLongLong && column.Unsigned:
		return "CAST(" + value.Text + " AS UNSIGNED)"
	case column.Type == wire.TypeLongLong:
		return value.Text
	case column.Type == wire.TypeDecimal && !strings.Contains(value.Text, "."):
		return "CAST(" + value.Text + " AS DECIMAL(65))"
	case column.Type == wire.TypeDecimal, column.Type == wire.TypeDouble && strings.Contains(value.Text, "e"):
		return value.Text
	case column.Type == wire.TypeDouble:
		return value.Text + "e0"
	}
	charset, _, _ := strings.Cut(collation, "_")
	return stringLiteral(charset, value.Text) + " COLLATE `" + collation + "`"
}
