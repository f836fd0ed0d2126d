package sqlscan

import (
	"slices"
	"strings"
)

func (s *scanner) show() {
	s.Kind = Show
	s.take()
	s.accept("EXTENDED")
	full := s.accept("FULL")
	switch what := s.take().key; what {
	case "DATABASES", "SCHEMAS":
		s.showDatabases()
	case "PROCESSLIST":
		info := "LEFT(INFO, 100)"
		if full {
			info = "INFO"
		}
		s.replacement = "SELECT ID AS Id, USER AS User, HOST AS Host, DB AS db, COMMAND AS Command, TIME AS Time, STATE AS State, " +
			info + " AS Info FROM information_schema.PROCESSLIST ORDER BY 1" + s.until()
	case "TABLES", "TRIGGERS", "EVENTS", "TABLE", "OPEN":
		s.accept("STATUS", "TABLES")
		s.UsesDefault = !s.fromDatabase() && what != "OPEN"
		if !s.sees("LIKE", "WHERE") && (s.UsesDefault && s.mode.Default == "mysql" || slices.Contains(s.Databases, "mysql")) {
			s.showNothing(what, full)
		}
	case "COLUMNS", "FIELDS", "INDEX", "INDEXES", "KEYS":
		s.accept("FROM", "IN")
		if s.object(); s.sees("FROM", "IN") {
			s.Databases, s.UsesDefault = nil, false
			s.fromDatabase()
		}
	case "CREATE":
		if s.accept("DATABASE", "SCHEMA") {
			s.skip("IF", "NOT", "EXISTS")
			s.useDatabase(s.name(s.take()))
		} else if s.take().key != "USER" {
			s.object()
		}
	case "PROCEDURE", "FUNCTION":
		if s.accept("STATUS") {
			s.showRoutines(what)
		} else if s.accept("CODE") {
			s.object()
		}
	case "GRANTS":
		s.Kind = ShowGrants
	case "WARNINGS", "ERRORS":
		if s.done() {
			s.Kind, s.ErrorsOnly = ShowWarnings, what == "ERRORS"
		}
	}
}

// showNothing makes the schema mysql look empty. mysqldump --all-databases
// dumps nothing unless it sees that schema, whose contents no client may load.
func (s *scanner) showNothing(what string, full bool) {
	switch {
	case what == "EVENTS":
		s.replacement = "SHOW EVENTS FROM information_schema"
	case what == "TABLES" && full:
		s.replacement = "SHOW FULL TABLES FROM mysql WHERE FALSE"
	case what == "TABLES":
		s.replacement = "SHOW TABLES FROM mysql WHERE FALSE"
	}
}

func (s *scanner) fromDatabase() bool {
	if !s.accept("FROM", "IN") {
		return false
	}
	s.useDatabase(s.name(s.take()))
	return true
}

// showFilter turns the LIKE or WHERE of a SHOW into a WHERE.
func (s *scanner) showFilter(column string) string {
	if s.sees("LIKE") {
		return "WHERE " + column + " " + s.until()
	}
	return s.until()
}

func (s *scanner) showDatabases() {
	heading := "Database"
	if ahead := s.cursor; ahead.accept("LIKE") {
		pattern, _ := ahead.literal()
		heading += " (" + pattern + ")"
	}
	s.replacement = "SELECT `Database` AS " + s.mode.Quote(heading) +
		" FROM (SELECT SCHEMA_NAME AS `Database` FROM information_schema.SCHEMATA) AS d " + s.showFilter("`Database`") + " ORDER BY 1"
}

func (s *scanner) showRoutines(kind string) {
	// mysqldump and drivers ask for one database in this form.
	if ahead := s.cursor; ahead.accept("WHERE") && strings.EqualFold(ahead.value(ahead.take()), "db") && ahead.accept("=") {
		if name := ahead.take(); name.kind == tokenString && (ahead.done() || ahead.sees("AND")) {
			if ahead.until("OR", "XOR", "|"); ahead.done() {
				s.useDatabase(s.name(name))
				return
			}
		}
	}
	language := ""
	if s.mode.Version >= 80100 {
		language = "EXTERNAL_LANGUAGE AS Language, "
	}
	s.replacement = "SELECT * FROM (SELECT ROUTINE_SCHEMA AS Db, ROUTINE_NAME AS Name, ROUTINE_TYPE AS Type, " + language +
		"DEFINER AS Definer, LAST_ALTERED AS Modified, CREATED AS Created, SECURITY_TYPE AS Security_type, ROUTINE_COMMENT AS Comment, " +
		"CHARACTER_SET_CLIENT AS character_set_client, COLLATION_CONNECTION AS collation_connection, DATABASE_COLLATION AS `Database Collation` " +
		"FROM information_schema.ROUTINES WHERE ROUTINE_TYPE = '" + kind + "') AS r " + s.showFilter("Name") + " ORDER BY 1, 2"
}
