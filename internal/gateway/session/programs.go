package session

import (
	"context"
	"database/sql"
	"regexp"
	"slices"
	"strings"

	"github.com/shardwright/shardwright/internal/gateway/cluster"
	"github.com/shardwright/shardwright/internal/gateway/sqlscan"
)

// maxExposed is how many databases an exposure lists before it stands for all of a node's.
const maxExposed = 32

// exposure is where, and by what kinds of statement, a session may have run triggers and functions.
type exposure struct {
	databases    []string
	wrote, calls bool
}

func (e *exposure) add(stmt *sqlscan.Statement, database string) {
	if database == "" || stmt.Kind == sqlscan.Show || !stmt.NamesObjects && !stmt.CallsStored {
		return
	}
	e.wrote, e.calls = e.wrote || stmt.Kind == sqlscan.Other, e.calls || stmt.CallsStored
	if len(e.databases) <= maxExposed && !slices.Contains(e.databases, database) {
		e.databases = append(e.databases, database)
	}
}

// program is a trigger, function, procedure or view, with its body in lower case.
type program struct{ kind, body string }

// reachableText returns the text of the programs that the session could have run on a store. Their databases may have moved since.
func (s *session) reachableText(e exposure, ranOn *cluster.Store) (string, error) {
	if len(e.databases) == 0 {
		return "", nil
	}
	view, byOwner := s.server.Cluster.View(), map[*cluster.Store][]any{}
	for name := range view.Placement {
		owner := view.Owner(name)
		unlisted := len(e.databases) > maxExposed && (owner == ranOn || ranOn.Removed())
		if owner != nil && (unlisted || slices.ContainsFunc(e.databases, func(used string) bool { return view.Together(used, name) })) {
			byOwner[owner] = append(byOwner[owner], name)
		}
	}
	var all []program
	for owner, names := range byOwner {
		var programs []program
		err := s.consult(owner, func(ctx context.Context, db *sql.DB) (err error) {
			programs, err = readPrograms(ctx, db, names)
			return err
		})
		if err != nil {
			return "", err
		}
		all = append(all, programs...)
	}
	return e.reachable(all), nil
}

func readPrograms(ctx context.Context, db *sql.DB, names []any) ([]program, error) {
	var programs []program
	for _, query := range []string{
		"SELECT 'TRIGGER', ACTION_STATEMENT FROM information_schema.TRIGGERS WHERE TRIGGER_SCHEMA",
		"SELECT ROUTINE_TYPE, IFNULL(ROUTINE_DEFINITION, '') FROM information_schema.ROUTINES WHERE ROUTINE_SCHEMA",
		"SELECT DISTINCT 'VIEW', '' FROM information_schema.VIEWS WHERE TABLE_SCHEMA",
	} {
		err := eachPair(ctx, db, query+" IN (?"+strings.Repeat(", ?", len(names)-1)+")", names, func(kind, body string) {
			programs = append(programs, program{kind, strings.ToLower(body)})
		})
		if err != nil {
			return nil, err
		}
	}
	return programs, nil
}

func eachPair(ctx context.Context, db *sql.DB, query string, args []any, do func(a, b string)) error {
	rows, err := db.QueryContext(ctx, query, args...)
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		var a, b string
		if err := rows.Scan(&a, &b); err != nil {
			return err
		}
		do(a, b)
	}
	return rows.Err()
}

// reachable returns the text of all the programs that the session's statements could have run.
func (e *exposure) reachable(programs []program) string {
	var text strings.Builder
	include := func(kind string) {
		for _, p := range programs {
			if p.kind == kind {
				text.WriteString(p.body + "\n")
			}
		}
	}
	if e.wrote {
		include("TRIGGER")
	}
	if text.Len() > 0 || e.calls || slices.ContainsFunc(programs, func(p program) bool { return p.kind == "VIEW" }) {
		include("FUNCTION")
	}
	// A function can write, and so fire a trigger.
	if !e.wrote && text.Len() > 0 {
		include("TRIGGER")
	}
	if mentions(text.String(), "", "call") {
		include("PROCEDURE")
	}
	return text.String()
}

var plainName = regexp.MustCompile(`^[a-z0-9_$.]+$`)

// mentions reports whether text, which is in lower case, may hold name after prefix. Strings and comments count too.
func mentions(text, prefix, name string) bool {
	if name = strings.ToLower(name); !plainName.MatchString(name) {
		// It has more than one spelling.
		return text != "" && strings.Contains(text, prefix)
	}
	before := `(^|[^a-z_])`
	if prefix != "" {
		before = regexp.QuoteMeta(prefix) + "[`'\"]?"
	}
	return strings.Contains(text, name) && regexp.MustCompile(before+regexp.QuoteMeta(name)+`([^a-z0-9_]|$)`).MatchString(text)
}
