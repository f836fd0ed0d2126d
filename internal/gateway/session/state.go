package session

import (
	"encoding/hex"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/shardwright/shardwright/internal/gateway/sqlscan"
	"github.com/shardwright/shardwright/internal/gateway/wire"
	"github.com/shardwright/shardwright/internal/mysql"
)

// track makes a server report each change to the session with its replies.
const track = "session_track_system_variables = '*', session_track_schema = ON, " +
	"session_track_state_change = ON, session_track_transaction_info = CHARACTERISTICS"

// state is what follows a session from one server to the next.
type state struct {
	// version grows with each change to variables. It is 0 until the first login.
	version uint64
	status  wire.Status
	// system and user hold each variable's value as SQL.
	system, user  map[string]string
	role, charset string
	insertID      uint64
	// insertIDLost is true from a server's failure until the id is known again. Servers hold 0 meanwhile.
	insertIDLost bool
	doubts       []doubt
	// tracksAll is true if the client has asked to hear of more than the default variables.
	tracksAll bool
	unread
}

// unread is what may have changed on the current link since it was last captured.
type unread struct {
	variables []string
	// routineRan is true if a stored program may have set variables whose names are not known.
	routineRan  bool
	insertIDDue bool
	reported    idReport
	// exposed is where a trigger or function could have assigned a variable that was captured before.
	exposed exposure
	// countsRows is true once the client has used FOUND_ROWS or ROW_COUNT, which a capture would disturb.
	countsRows bool
}

// adopt takes the state of a link that is new or was reset as the session's. A variable that is set to itself is reported.
func (s *session) adopt(l *link, variables ...string) error {
	statement := "SET " + track + ", sql_mode = @@sql_mode, collation_connection = @@collation_connection"
	for _, name := range variables {
		statement += ", " + name + " = @@" + name
	}
	ok, err := l.Command(wire.ComQuery, statement)
	if err != nil {
		return err
	}
	s.state.version++
	l.synced, l.insertID = s.state.version, 0
	s.state.status, s.mode.Version = ok.Status&wire.SessionStatus, versionNumber(l.Greeting.Version)
	return s.absorb(l, ok.Changes)
}

// absorb follows the changes that a reply reports.
func (s *session) absorb(l *link, changes []byte) error {
	var collations []wire.Change
	for len(changes) > 0 {
		change, rest, err := wire.NextChange(changes)
		if err != nil {
			return err
		}
		switch changes = rest; change.Kind {
		case wire.ChangedVariable:
			if string(change.Name) == "statement_id" {
				continue
			}
			if strings.HasPrefix(string(change.Name), "collation_") {
				collations = append(collations, change)
			} else {
				s.setVariable(l, string(change.Name), string(change.Value))
			}
		case wire.ChangedCharacteristics:
			if s.tx.restart != string(change.Value) {
				s.tx.restart = string(change.Value)
			}
		case wire.ChangedState:
			s.reply.stateChanged = true
		}
	}
	// Setting a character set forgets its collation, so collations come second.
	for _, change := range collations {
		s.setVariable(l, string(change.Name), string(change.Value))
	}
	return nil
}

// readCollation makes the server report the connection's collation.
func (s *session) readCollation(l *link) {
	err := s.keepWarnings(l)
	if err == nil {
		var ok wire.OK
		if ok, err = l.Command(wire.ComQuery, "SET collation_connection = @@collation_connection"); err == nil {
			err = s.absorb(l, ok.Changes)
		}
	}
	if err != nil {
		s.abandon(stateLost(l.Tenure.Store.Name, "its collation could not be read"))
	}
}

var number = regexp.MustCompile(`^-?[0-9]+(\.[0-9]+)?$`)

func (s *session) setVariable(l *link, name, value string) {
	literal := value
	if !number.MatchString(value) {
		literal = stringLiteral("utf8mb4", value)
	}
	switch name {
	case "sql_mode":
		s.mode.ANSIQuotes, s.mode.NoBackslashEscapes = strings.Contains(value, "ANSI_QUOTES"), strings.Contains(value, "NO_BACKSLASH_ESCAPES")
	case "character_set_client":
		s.state.charset, s.mode.Charset = value, sqlscan.CharsetNamed(value)
	case "collation_connection":
		// At a login, one collation sets all of a session's character sets.
		if s.state.charset == "" {
			s.state.charset, _, _ = strings.Cut(value, "_")
			s.mode.Charset = sqlscan.CharsetNamed(s.state.charset)
		}
	case "character_set_results", "innodb_tmpdir", "innodb_ft_user_stopword_table":
		if value == "" || value == "NULL" {
			literal = "NULL"
		}
	case "character_set_connection", "character_set_server":
		delete(s.state.system, "collation_"+strings.TrimPrefix(name, "character_set_"))
	case "timestamp":
		if s.reply.statement != nil && s.reply.statement.ResetsClock {
			literal = "DEFAULT"
		}
	case "last_insert_id", "identity":
		id, _ := strconv.ParseUint(value, 10, 64)
		s.reportInsertID(idReport{kind: idCertain, id: id})
		return
	case "insert_id", "rand_seed1", "rand_seed2", "character_set_database", "collation_database", "session_track_system_variables",
		"session_track_schema", "session_track_state_change", "session_track_transaction_info":
		// These are used up by the next statement, follow the database, or belong to the gateway.
		return
	}
	if s.state.system == nil {
		s.state.system = map[string]string{}
	}
	s.state.system[name] = literal
	s.state.version++
	l.synced = s.state.version
}

// stringLiteral means the same in every sql_mode and character set.
func stringLiteral(charset, value string) string {
	return "_" + charset + " X'" + hex.EncodeToString([]byte(value)) + "'"
}

// restore gives a link the session's state.
func (s *session) restore(l *link) error {
	if l.synced == s.state.version && l.insertID == s.state.insertID && l.role == s.state.role {
		return nil
	}
	for _, statement := range s.restoreStatements(l) {
		if err := l.Exec(statement); unreachable(err) {
			return err
		} else if err != nil {
			return stateLost(l.Tenure.Store.Name, "its settings could not be restored ("+refusal(err).Message+")")
		}
	}
	l.synced, l.insertID, l.role = s.state.version, s.state.insertID, s.state.role
	return nil
}

func (s *session) restoreStatements(l *link) (statements []string) {
	system := []string{"last_insert_id = " + strconv.FormatUint(s.state.insertID, 10)}
	if l.synced == 0 {
		system = append(system, track)
	}
	var user []string
	if l.synced != s.state.version {
		// In this order each character set comes before its collation.
		for _, name := range slices.Sorted(maps.Keys(s.state.system)) {
			system = append(system, mysql.QuoteName(name)+" = "+s.state.system[name])
		}
		for name, value := range s.state.user {
			user = append(user, "@"+s.quoteName(name)+" = "+value)
		}
	}
	statements = append(statements, "SET "+strings.Join(system, ", "))
	if len(user) > 0 {
		statements = append(statements, "SET "+strings.Join(user, ", "))
	}
	if l.role != s.state.role {
		statements = append(statements, s.state.role)
	}
	return statements
}

// quoteName returns a name that the client once gave, as SQL in the session's character set.
func (s *session) quoteName(name string) string {
	encoded, _ := s.mode.Charset.Encode(name)
	return mysql.QuoteName(encoded)
}
