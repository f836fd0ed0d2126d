package sqlscan

import "github.com/shardwright/shardwright/internal/accounts"

// definition reads CREATE, ALTER and DROP.
func (s *scanner) definition() {
	s.Kind = Definition
	verb := s.take().key
	temporary := s.modifiers()
	switch object := s.take().key; object {
	case "DATABASE", "SCHEMA":
		s.database(verb)
	case "USER", "ROLE":
		s.users(verb)
	case "PREPARE":
		s.named(Deallocate)
	case "TABLE", "TABLES":
		if temporary {
			s.Kind = Other
		}
		s.table(verb, temporary)
	case "VIEW":
		s.stored = true
		s.skip("IF", "EXISTS")
		for s.object(); verb == "DROP" && s.accept(","); {
			s.object()
		}
	case "INDEX":
		if s.until("ON"); s.accept("ON") {
			s.object()
		}
	case "PROCEDURE", "FUNCTION", "TRIGGER", "EVENT":
		s.skip("IF", "NOT", "EXISTS")
		s.program(verb, object)
	case "TABLESPACE":
		s.refuse("tablespaces are not supported: they would be shared by databases that move apart")
	default:
		s.MayUseDefault = true
	}
}

// modifiers consumes what may stand between the verb and the kind of object.
func (s *scanner) modifiers() (temporary bool) {
	for {
		switch {
		case s.accept("TEMPORARY"):
			temporary = true
		case s.accept("OR", "REPLACE", "UNIQUE", "FULLTEXT", "SPATIAL"):
		case s.accept("ALGORITHM", "SQL"):
			s.take()
			s.take()
		case s.accept("DEFINER"):
			s.accept("=")
			// Dumps name root as the definer. A client must not get a system account's rights, so it becomes the definer itself.
			if definer := s.account(); !definer.Self && accounts.Reserved(definer.Name) && definer.Start < definer.End {
				s.edits = append(s.edits, Edit{Span: definer.Span, With: " CURRENT_USER "})
			}
		default:
			return temporary
		}
	}
}

func (s *scanner) database(verb string) {
	switch verb {
	case "CREATE":
		optional := s.sees("IF")
		if s.skip("IF", "NOT", "EXISTS"); s.token.isName() {
			s.Kind, s.Name = CreateDatabase, s.name(s.take())
		}
		if optional && s.Name == "mysql" {
			// A dump of all databases has this line.
			s.replacement = "DO 0"
		}
	case "DROP":
		s.skip("IF", "EXISTS")
		s.named(DropDatabase)
	default:
		ahead := s.cursor
		ahead.take()
		// CHARSET and ENCRYPTION can also be the database's name, and then an option follows.
		option := s.sees("DEFAULT", "CHARACTER", "CHAR", "COLLATE", "READ") ||
			s.sees("CHARSET", "ENCRYPTION") && !ahead.sees("DEFAULT", "CHARACTER", "CHAR", "CHARSET", "COLLATE", "ENCRYPTION")
		if option || !s.token.isName() {
			s.UsesDefault = true
		} else {
			s.useDatabase(s.name(s.take()))
		}
		for ; !s.done(); s.take() {
			if s.sees("READ") {
				s.refuse("ALTER DATABASE ... READ ONLY is reserved: the cluster fences databases with it")
			}
		}
	}
}

func (s *scanner) table(verb string, temporary bool) {
	s.skip("IF", "NOT", "EXISTS")
	table := s.object()
	switch verb {
	case "DROP":
		for s.Closes = append(s.Closes, table); s.accept(","); {
			s.Closes = append(s.Closes, s.object())
		}
	case "CREATE":
		if temporary {
			s.Opens = append(s.Opens, table)
		}
		ahead := s.cursor
		if ahead.accept("("); ahead.accept("LIKE") {
			s.cursor = ahead
			s.object()
		}
	}
}

// program reads the head of a stored program, and finds where its body ends.
func (s *scanner) program(verb, kind string) {
	s.object()
	s.stored, s.inProgram = true, true
	if kind == "TRIGGER" && verb == "CREATE" {
		if s.until("ON"); s.accept("ON") {
			s.object()
		}
	}
	switch {
	case verb == "DROP" || verb == "ALTER" && kind != "EVENT":
	case s.mode.Multi:
		s.bodyEnd = lastBlockEnd(s.cursor)
	default:
		s.bodyEnd = len(s.text)
	}
	// A fence depends on this check, so it does not rely on how walk reads the body.
	for c := s.cursor; !c.done() || c.token.kind != tokenEnd && c.token.start < s.bodyEnd; {
		s.HidesSQL = s.HidesSQL || c.sees("PREPARE") && preparesEvent(c) || c.token.isName() && isDynamicRunner(c.value(c.token))
		if c.take().key == "ALTER" && c.sees("DATABASE", "SCHEMA") {
			s.refuse("a stored program cannot hold ALTER DATABASE")
		}
	}
}

// lastBlockEnd returns the position of the END that closes a stored program's body, or 0 if
// the body is a single statement. No statement of a client starts with END and programs do
// not nest, so that is the last END of a block before the next program is defined.
func lastBlockEnd(c cursor) (position int) {
	for c.token.kind != tokenEnd {
		afterSemicolon := c.previous.key == ";"
		if afterSemicolon && definesProgram(c) {
			break
		}
		if t := c.take(); t.key == "END" && (afterSemicolon || c.sees("REPEAT")) {
			position = t.start
		}
	}
	return position
}

func definesProgram(c cursor) bool {
	if !c.sees("CREATE", "ALTER") {
		return false
	}
	s := scanner{cursor: c, Statement: &Statement{}}
	verb := s.take().key
	s.modifiers()
	if verb == "CREATE" {
		return s.sees("PROCEDURE", "FUNCTION", "TRIGGER", "EVENT")
	}
	if !s.accept("EVENT") {
		return false
	}
	s.until("DO")
	return !s.done()
}

// nested reads a statement inside a stored program's body, whose verb was just consumed.
// The server runs such a statement by itself, so one that needs the gateway is refused.
func (s *scanner) nested(verb string) {
	switch {
	case verb == "GRANT" || verb == "REVOKE" || verb == "KILL":
		s.refuse("a stored program cannot hold " + verb + ": it would act on one node only")
	case verb == "SET":
		if s.accept("DEFAULT") && s.sees("ROLE") || s.accept("PASSWORD") && s.sees("FOR") {
			s.refuse("a stored program cannot change accounts: it would act on one node only")
		}
	case s.sees("DATABASE", "SCHEMA", "USER", "ROLE"):
		object := s.take().key
		// ALTER TABLE t DROP user, and the like, name a column.
		if !s.frame.altering {
			s.refuse("a stored program cannot hold " + verb + " " + object + ": it would act on one node only")
		}
	case verb == "ALTER" && s.sees("TABLE"):
		s.frame.altering = true
	case verb == "RENAME" && s.accept("TABLE", "TABLES"):
		s.frame.renaming = true
		s.objects()
	case verb == "DROP" && s.accept("TABLE", "TABLES", "VIEW"):
		s.objects()
	case verb != "RENAME":
		if s.modifiers(); s.accept("VIEW") {
			s.object()
		}
	}
}
