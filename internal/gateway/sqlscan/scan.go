package sqlscan

import "strings"

// maxNames bounds each list that a statement's text can grow.
const maxNames = 4096

// scanner reads one statement: first its opening words, then the rest by walk.
type scanner struct {
	cursor
	*Statement
	walker
	// replacement, if set, is scanned and sent in place of the statement.
	replacement string
}

// Scan reads the first statement of text into stmt. It returns that statement as
// the client wrote it, and the rest, which is empty unless mode.Multi is set.
func Scan(stmt *Statement, text string, mode Mode) (first, rest string) {
	*stmt = Statement{}
	s := scanner{cursor: newCursor(text, mode), Statement: stmt}
	s.classify()
	s.walk()
	first = text
	if s.token.key == ";" {
		after := strings.TrimRight(text[s.token.end:], "; \t\r\n")
		if mode.Multi && after != "" {
			first, rest = text[:s.token.start], strings.TrimLeft(after, " \t\r\n")
		} else if newCursor(after, mode).token.kind != tokenEnd {
			// Backends take one statement at a time, so this is a syntax error there.
			*stmt = Statement{Text: text, Kind: Show, HighestVersion: s.highestVersion}
			return text, ""
		}
	}
	stmt.Text, stmt.HighestVersion = first, s.highestVersion
	if s.unreadable {
		s.refuse("names outside ASCII need the character set utf8mb4, utf8mb3 or latin1")
	}
	if len(s.edits) > 0 {
		s.replacement = Apply(first, s.edits)
	}
	if s.replacement != "" && stmt.Refusal == "" {
		mode.Multi = false
		tracks := stmt.TracksVariables
		Scan(stmt, s.replacement, mode)
		stmt.TracksVariables = tracks
		stmt.HighestVersion = max(stmt.HighestVersion, s.highestVersion)
	}
	return first, rest
}

func (s *scanner) refuse(reason string) {
	if s.Refusal == "" {
		s.Refusal = reason
	}
}

// classify consumes the opening words that walk would not understand.
func (s *scanner) classify() {
	switch s.token.key {
	case "SELECT", "(", "TABLE", "VALUES", "DO", "WITH":
		s.Kind = Select
	case "INSERT", "UPDATE", "DELETE", "REPLACE":
	case "CREATE", "ALTER", "DROP":
		s.definition()
	case "CALL":
		s.Kind = Call
	case "SET":
		s.set()
	case "SHOW":
		s.show()
	case "GRANT", "REVOKE":
		s.grant()
	case "EXPLAIN", "DESCRIBE", "DESC":
		s.explain()
	case "BEGIN", "START", "COMMIT", "ROLLBACK", "SAVEPOINT", "RELEASE", "LOCK", "UNLOCK", "FLUSH", "XA":
		s.transaction()
	case "USE", "KILL", "PREPARE", "EXECUTE", "DEALLOCATE", "HANDLER":
		s.session()
	case "RENAME", "TRUNCATE", "ANALYZE", "OPTIMIZE", "REPAIR", "CHECK", "CHECKSUM":
		s.maintenance()
	case "GET", "SIGNAL", "HELP", "":
		s.Kind = Set
		s.assigning = true
	default:
		s.MayUseDefault = true
	}
}

func (s *scanner) explain() {
	s.take()
	s.Kind = Select
	if s.token.isName() && !s.sees("SELECT", "INSERT", "UPDATE", "DELETE", "REPLACE", "TABLE", "WITH", "VALUES", "ANALYZE", "FORMAT", "FOR", "INTO") {
		s.Kind = Show
		s.object()
	}
}

func (s *scanner) transaction() {
	switch s.take().key {
	case "BEGIN":
		s.Kind = Begin
	case "START":
		if s.accept("TRANSACTION") {
			s.Kind = Begin
		}
	case "COMMIT":
		s.Kind = Commit
	case "ROLLBACK":
		s.Kind = Rollback
		if s.skip("WORK"); s.sees("TO") {
			s.Kind = Savepoint
		}
	case "SAVEPOINT", "RELEASE":
		s.Kind = Savepoint
	case "LOCK":
		if s.accept("TABLE", "TABLES") {
			s.Kind = LockTables
			s.objects()
		}
	case "UNLOCK":
		if s.accept("TABLE", "TABLES") {
			s.Kind = UnlockTables
		}
	case "FLUSH":
		s.flush()
	case "XA":
		s.refuse("XA transactions are not supported: a prepared one would stay behind on one node")
	}
}

func (s *scanner) flush() {
	s.Kind = Definition
	s.skip("LOCAL", "NO_WRITE_TO_BINLOG")
	switch {
	case s.accept("PRIVILEGES") && s.done():
		// Scripts run it after GRANT out of habit. It needs RELOAD, which also resets replication.
		s.replacement = "DO 0"
	case !s.accept("TABLE", "TABLES"):
	case s.sees("WITH"):
		s.Kind = LockServer
	case !s.done():
		ahead := s.cursor
		if ahead.until("WITH", "FOR"); !ahead.done() {
			s.Kind = LockTables
		}
		s.objects()
	}
}

func (s *scanner) maintenance() {
	s.Kind = Definition
	verb := s.take().key
	if verb == "RENAME" && s.sees("USER") {
		s.refuse("RENAME USER is not supported: create the new account and drop the old one")
		return
	}
	if verb == "CHECKSUM" {
		s.Kind = Select
	}
	s.skip("LOCAL", "NO_WRITE_TO_BINLOG")
	s.accept("TABLE", "TABLES")
	if verb == "ANALYZE" {
		// The list may be followed by a list of columns.
		for s.object(); s.accept(","); {
			s.object()
		}
		s.until()
		return
	}
	s.frame.renaming = verb == "RENAME"
	s.objects()
}

// named makes the statement one of kind if only a name is left. Otherwise the server will report a syntax error.
func (s *scanner) named(kind Kind) {
	if s.token.isName() {
		if name := s.name(s.take()); s.done() {
			s.Kind, s.Name = kind, name
		}
	}
}

func (s *scanner) session() {
	switch s.take().key {
	case "USE":
		s.named(Use)
	case "KILL":
		s.Kind, s.QueryOnly = Kill, s.sees("QUERY")
		s.accept("QUERY", "CONNECTION")
		s.Argument = s.until()
	case "PREPARE":
		name := s.take()
		if !name.isName() || !s.accept("FROM") {
			return
		}
		source := s.take()
		if !s.done() || source.kind != tokenString && source.kind != tokenUserVariable {
			return
		}
		s.Kind, s.Name = Prepare, s.name(name)
		if source.kind == tokenString {
			s.Source = s.value(source)
		} else {
			s.Argument = s.text[source.start:source.end]
		}
	case "EXECUTE":
		if s.token.isName() {
			s.Kind, s.Name, s.assigning = Execute, s.name(s.take()), true
		}
	case "DEALLOCATE":
		if s.accept("PREPARE") {
			s.named(Deallocate)
		}
	case "HANDLER":
		s.Kind = Select
		handler := s.object()
		handler.Handler = true
		if s.accept("OPEN") {
			if s.skip("AS"); !s.done() || handler.Database != "" {
				s.refuse("HANDLER takes only a table of the default database, without an alias")
			}
			s.Opens = append(s.Opens, handler)
		} else if s.accept("CLOSE") {
			s.Closes = append(s.Closes, handler)
		}
	}
}
