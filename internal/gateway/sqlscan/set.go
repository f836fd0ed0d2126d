package sqlscan

import "strings"

// ignoredAssignment stands in for the lines with which a dump would skip the binlog, forge its history or change the server.
const ignoredAssignment = "SIGNAL SQLSTATE '01000' SET MESSAGE_TEXT = " +
	"'sql_log_bin, gtid_purged and innodb_stats_auto_recalc belong to the cluster; the assignment is ignored'"

func (s *scanner) set() {
	s.Kind, s.assigning = Set, true
	s.take()
	switch {
	case s.sees("PASSWORD"):
		s.setPassword()
	case s.accept("DEFAULT"):
		s.Kind, s.Accounts = ChangeAccounts, &AccountChange{}
		s.accountList("ROLE", "TO", ",")
	case s.sees("ROLE"):
		s.Kind = SetRole
	default:
		s.assignments()
	}
}

func (s *scanner) assignments() {
	ahead := s.cursor
	var kept []string
	dropped := false
	for more := true; more; more = ahead.accept(",") {
		target := ahead
		assignment := ahead.until(",")
		switch name := target.variableName(); name {
		case "sql_log_bin", "gtid_purged", "innodb_stats_auto_recalc":
			dropped = true
			continue
		case "session_track_system_variables", "session_track_schema":
			// Some drivers set these at login. The gateway has the server report all of that already.
			dropped, s.TracksVariables = true, true
			continue
		case "session_track_state_change", "session_track_transaction_info":
			s.refuse(name + " cannot be set: the gateway follows the session with it")
		case "timestamp":
			s.ResetsClock = target.accept("=", ":=") && (target.sees("DEFAULT") || target.value(target.token) == "0")
		case "names":
			target.until("COLLATE", ",")
			s.HidesCollation = s.HidesCollation || target.sees("COLLATE")
		case "character", "charset", "char":
			s.HidesCollation = true
		case "autocommit":
			s.MayCommit = true
		}
		kept = append(kept, assignment)
	}
	if s.TracksVariables && len(kept) == 0 {
		s.replacement = "DO 0"
	} else if dropped && len(kept) == 0 {
		s.replacement = ignoredAssignment
	} else if dropped {
		s.replacement = "SET " + strings.Join(kept, ", ")
	}
}

// variableName consumes the target of an assignment, and returns it in lower case if it is a system variable.
func (c *cursor) variableName() string {
	c.accept("SESSION", "LOCAL", "GLOBAL")
	t := c.take()
	if t.kind != tokenSystemVariable && !t.isName() {
		return ""
	}
	name := c.text[t.start:t.end]
	return strings.ToLower(strings.Trim(name[strings.LastIndexAny(name, "@.")+1:], "`\""))
}
