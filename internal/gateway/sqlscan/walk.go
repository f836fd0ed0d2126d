package sqlscan

import (
	"cmp"
	"slices"
	"strings"
)

// maxDepth is more parentheses than a server's stack can parse.
const maxDepth = 2048

// frame is what is known inside one pair of parentheses.
type frame struct {
	// query is true once FROM would begin a list of tables, and not be part of EXTRACT or TRIM.
	query bool
	// columns, tables and commonTables say what a comma separates.
	columns, tables, commonTables bool
	deleting, renaming, altering  bool
	// scope is how many common tables were known at the opening parenthesis.
	scope int
	// defining is the common table whose body is being read. Unless it is recursive, its name there means a real table.
	defining  string
	recursive bool
	// defaultBefore is what UsesDefault was before a DELETE.
	defaultBefore bool
	conditions
}

// walker is the state of a pass over a statement's tokens.
type walker struct {
	frame frame
	outer []frame
	// stored is true if the text is kept by the server, as a view or program.
	// inProgram is true if unqualified names are in that program's database.
	stored, inProgram bool
	// bodyEnd is the position up to which a semicolon does not end the statement.
	bodyEnd int
	// assigning is true if each user variable may be assigned.
	assigning    bool
	commonTables []string
	parameters   int
	unfiltered   bool
	edits        []Edit
}

func (s *scanner) walk() {
	for s.token.kind != tokenEnd && (s.token.key != ";" || s.token.start < s.bodyEnd) {
		before := s.previous
		switch t := s.take(); t.kind {
		case tokenSymbol:
			s.symbol(t, before)
		case tokenWord:
			if !s.keyword(t, before) {
				s.identifier(t, before)
			}
		case tokenName:
			s.identifier(t, before)
		case tokenUserVariable:
			if !s.stored && (s.assigning || s.Kind == Call || s.sees(":=")) {
				s.Variables = s.bounded(s.Variables, strings.ToLower(s.name(t)))
			}
		case tokenSystemVariable:
			name := strings.ToLower(s.text[t.start:t.end])
			s.ReadsInsertID = s.ReadsInsertID || strings.HasSuffix(name, "last_insert_id") || strings.HasSuffix(name, "identity")
			s.MayUseDefault = s.MayUseDefault || strings.HasSuffix(name, "_database")
		}
	}
	s.endFilter()
}

func (s *scanner) bounded(names []string, name string) []string {
	if len(names) >= maxNames {
		s.refuse("the statement names too many databases, variables or common tables")
		return names
	}
	return add(names, name)
}

func (s *scanner) symbol(t, before token) {
	switch t.key {
	case "(":
		s.push(frame{conditions: conditions{grouping: s.beginsCondition(before), using: before.key == "USING"}})
	case ")":
		if last := len(s.outer) - 1; last >= 0 {
			inner := s.frame
			s.frame, s.outer = s.outer[last], s.outer[:last]
			s.closeConditions(inner)
			s.commonTables = s.commonTables[:min(inner.scope, len(s.commonTables))]
			if s.frame.defining != "" && !s.sees("AS") {
				s.commonTables, s.frame.defining = s.bounded(s.commonTables, s.frame.defining), ""
			}
		}
	case ",":
		if s.frame.tables {
			s.tableFactor()
		} else if s.frame.commonTables {
			s.commonTable()
		}
	case ";":
		s.frame, s.outer, s.commonTables = frame{}, nil, nil
	case "?":
		s.parameters++
	case "|":
		s.frame.alternative()
	}
}

func (s *scanner) push(inner frame) {
	if len(s.outer) >= maxDepth {
		s.refuse("the statement nests too deeply")
		return
	}
	inner.scope = len(s.commonTables)
	s.outer, s.frame = append(s.outer, s.frame), inner
}

// keyword acts on a word that changes what the following names are, and reports whether it was one.
func (s *scanner) keyword(t, before token) bool {
	f := &s.frame
	switch t.key {
	case "SELECT":
		s.endBlock(*f)
		*f = frame{query: true, columns: true, scope: f.scope}
	case "FROM":
		if f.query {
			f.columns = false
			s.objects()
		}
	case "JOIN", "STRAIGHT_JOIN":
		if f.tables && before.key != "FOR" {
			f.outerJoin = f.outerJoin || before.key == "LEFT" || before.key == "RIGHT" || before.key == "OUTER"
			s.tableFactor()
		}
	case "ON":
		f.clause = t.key
	case "WHERE", "HAVING", "LIMIT", "WINDOW", "UNION", "EXCEPT", "INTERSECT", "ORDER", "GROUP", "SET", "INTO":
		// FOR ORDER BY and FOR GROUP BY belong to an index hint.
		if before.key != "FOR" {
			f.columns, f.tables, f.clause = false, false, t.key
		}
		if t.key == "INTO" && s.token.kind == tokenUserVariable {
			s.assigning = true
		} else if t.key == "SET" && s.inProgram {
			s.nested(t.key)
		}
	case "UPDATE":
		s.Upserts = s.Upserts || before.key == "KEY"
		if f.tables = false; !slices.Contains([]string{"FOR", "KEY", "ON"}, before.key) {
			s.writes()
			s.skip("LOW_PRIORITY", "IGNORE")
			s.objects()
		}
	case "DELETE":
		if before.key != "ON" {
			s.writes()
			s.skip("LOW_PRIORITY", "QUICK", "IGNORE")
			f.query, f.deleting, f.defaultBefore = true, true, s.UsesDefault
			s.DeletesByAlias = s.DeletesByAlias || !s.sees("FROM")
		}
	case "OF":
		f.tables = false
	case "USING":
		if f.deleting && !s.sees("(") {
			// What followed FROM were aliases.
			s.UsesDefault, s.DeletesByAlias = f.defaultBefore, true
			s.objects()
		}
	case "INSERT", "REPLACE":
		if !s.sees("(") {
			s.Inserts = !s.stored
			s.skip("LOW_PRIORITY", "DELAYED", "HIGH_PRIORITY", "IGNORE", "INTO")
			s.optionalObject()
		}
	case "TABLE", "CALL":
		s.skip("IF", "NOT", "EXISTS")
		s.optionalObject()
		s.HidesSQL = s.HidesSQL || t.key == "CALL" && isDynamicRunner(s.value(s.previous))
	case "INFILE":
		s.assigning, s.SetsInsertID = true, true
	case "TRUNCATE", "LIKE":
		if s.inProgram && (t.key == "TRUNCATE" || before.isName()) && s.seesQualified() && !f.query {
			s.object()
		}
	case "REFERENCES":
		// An unqualified parent is in the child's database.
		if database, _ := s.qualified(); database.isName() {
			s.useDatabase(s.name(database))
		}
	case "TO":
		if f.renaming {
			s.object()
		}
	case "RENAME":
		if s.inProgram {
			s.nested(t.key)
		}
		if !f.renaming && !s.sees("COLUMN", "INDEX", "KEY") {
			s.accept("TO", "AS", "=")
			s.optionalObject()
		}
	case "CREATE", "ALTER", "DROP", "GRANT", "REVOKE", "KILL":
		if s.inProgram {
			s.nested(t.key)
		}
	case "WITH":
		f.recursive = s.accept("RECURSIVE")
		s.commonTable()
	case "OR", "XOR", "CASE":
		f.alternative()
	case "BINARY":
		if len(s.Lookups) == 0 || !s.beginsCondition(before) || !s.token.isName() {
			return false
		}
		s.identifier(s.take(), before)
	case "SQL_CALC_FOUND_ROWS":
		s.CountsRows = true
	default:
		return false
	}
	return true
}

func (s *scanner) writes() {
	s.frame.commonTables = false
	if s.Kind == Select {
		s.Kind = Other
	}
}

func (s *scanner) seesQualified() bool {
	ahead := s.cursor
	return ahead.take().isName() && ahead.sees(".")
}

func (s *scanner) commonTable() {
	ahead := s.cursor
	if name := ahead.take(); name.isName() && ahead.sees("AS", "(") {
		s.frame.commonTables, s.frame.defining = true, s.name(s.take())
		if s.frame.recursive {
			s.commonTables = s.bounded(s.commonTables, s.frame.defining)
		}
	}
}

// objects reads the first of a list of tables. walk finds the others after commas and joins.
func (s *scanner) objects() {
	s.frame.tables = true
	s.tableFactor()
}

func (s *scanner) tableFactor() {
	s.skip("IF", "EXISTS")
	if s.accept("{") {
		s.accept("OJ")
	}
	for s.accept("(") {
		s.push(frame{tables: true})
	}
	if !s.sees("LATERAL", "JSON_TABLE") && !s.accept("DUAL") {
		s.optionalObject()
	}
}

// optionalObject reads a name unless a query stands in its place.
func (s *scanner) optionalObject() {
	if s.sees("SELECT", "WITH", "VALUES", "TABLE", "AS") {
		s.frame.tables = false
	} else if s.token.isName() {
		s.object()
	}
}

// object reads the name of a table, view or routine.
func (s *scanner) object() Object {
	if !s.token.isName() {
		return Object{}
	}
	database, name := s.qualified()
	object := Object{Name: s.value(name)}
	start := name.start
	s.NamesObjects = true
	switch {
	case database.isName():
		object.Database, start = s.name(database), database.start
		s.useDatabase(object.Database)
	case s.inProgram || len(s.commonTables) > 0 && slices.Contains(s.commonTables, s.name(name)):
		return object
	default:
		s.UsesDefault = true
	}
	if database := cmp.Or(object.Database, s.mode.Default); strings.EqualFold(database, "information_schema") || database == "performance_schema" || database == "sys" {
		s.systemTable(Object{Database: database, Name: object.Name}, Span{start, name.end})
	} else if database == "mysql" && perNode[object.Name] {
		s.refuse("mysql." + object.Name + " differs from node to node; use SHOW GRANTS or information_schema")
	} else if s.frame.query {
		s.frame.doubtful = true
	}
	return object
}

func (s *scanner) useDatabase(name string) { s.Databases = s.bounded(s.Databases, name) }
