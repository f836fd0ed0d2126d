package sqlscan

import "strings"

// identifier reads a name outside the place of a table: a column, or a function.
func (s *scanner) identifier(t, before token) {
	var qualifier token
	for s.accept(".") {
		if !s.token.isName() {
			return
		}
		qualifier, t = t, s.take()
	}
	switch {
	case !s.sees("("):
		if len(s.Lookups) > 0 {
			s.condition(t, before)
		}
	case qualifier.isName():
		s.useDatabase(s.name(qualifier))
		s.MayUseDefault, s.CallsStored = true, true
	case !s.stored:
		s.call(t, before)
	}
}

func (s *scanner) call(t, before token) {
	switch t.key {
	case "CONNECTION_ID", "DATABASE", "SCHEMA":
		// In a table's definition, a call is kept for later sessions.
		if (s.Kind != Definition || s.frame.query) && s.emptyParentheses() {
			first := before.key == "SELECT" || before.key == "," || before.key == "DISTINCT"
			last := s.done() || s.sees(",", ")", "FROM", "LIMIT", "UNION", "WHERE", "ORDER")
			s.Calls = append(s.Calls, SessionCall{
				Span: Span{t.start, s.previous.end}, ConnectionID: t.key == "CONNECTION_ID", Column: s.frame.columns && first && last,
			})
		}
	case "GET_LOCK", "RELEASE_LOCK", "RELEASE_ALL_LOCKS", "IS_FREE_LOCK", "IS_USED_LOCK":
		// Sessions of one database must meet on one node to exclude each other.
		s.NamedLocks, s.MayUseDefault = true, true
		switch t.key {
		case "GET_LOCK":
			s.Locks = s.bounded(s.Locks, s.firstArgument())
		case "RELEASE_LOCK":
			s.Unlocks = s.bounded(s.Unlocks, s.firstArgument())
		case "RELEASE_ALL_LOCKS":
			s.UnlocksAll = true
		}
	case "LAST_INSERT_ID":
		if s.emptyParentheses() {
			s.ReadsInsertID = true
		} else {
			s.SetsInsertID = true
		}
	case "FOUND_ROWS", "ROW_COUNT":
		s.CountsRows, s.ReadsCount = true, true
	case "PS_THREAD_ID":
		s.NodeLocal = true
	default:
		if !builtin[t.key] {
			s.MayUseDefault, s.CallsStored = true, true
		}
	}
}

// firstArgument returns a call's first argument as written, or its beginning if it is long.
func (s *scanner) firstArgument() string {
	ahead := s.cursor
	ahead.text = ahead.text[:min(len(ahead.text), ahead.pos+512)]
	ahead.take()
	return ahead.until(",", ")")
}

// builtin holds common words that a parenthesis follows and that are no stored function. Leaving one
// out is safe: a statement that names no table then counts as using the default database.
var builtin = set(`ABS ALL AND ANY AS ASCII AVG BENCHMARK BETWEEN BIN BINARY BY CAST CEIL CEILING CHAR CHARSET CHAR_LENGTH COALESCE
	COLLATION COLUMNS CONCAT CONCAT_WS CONV CONVERT CONVERT_TZ COUNT CRC32 CURDATE CURRENT_DATE CURRENT_ROLE CURRENT_TIME
	CURRENT_TIMESTAMP CURRENT_USER CURTIME DATE DATEDIFF DATETIME DATE_ADD DATE_FORMAT DATE_SUB DAY DECIMAL DISTINCT DO ELSE
	EXISTS EXTRACT FIELD FIND_IN_SET FLOOR FORMAT FROM_BASE64 FROM_UNIXTIME GREATEST GROUP_CONCAT HEX IF IFNULL IN INSTR
	INTERVAL ISNULL JSON_ARRAY JSON_EXTRACT JSON_OBJECT JSON_TABLE JSON_UNQUOTE LEAST LEFT LENGTH LOCATE LOWER LPAD LTRIM MAX MD5
	MIN MOD MONTH NOT NOW NULLIF ON OVER POW QUOTE RAND REPEAT REVERSE RIGHT ROUND ROW RPAD RTRIM SESSION_USER SHA1 SHA2 SLEEP
	SUBSTR SUBSTRING SUBSTRING_INDEX SUM SYSDATE SYSTEM_USER THEN TIME TIMEDIFF TIMESTAMP TIMESTAMPDIFF TO_BASE64 TRIM UNHEX
	UNIX_TIMESTAMP UPPER USER UTC_DATE UTC_TIME UTC_TIMESTAMP UUID UUID_SHORT VALUE VALUES VARCHAR VERSION WHEN YEAR`)

func set(words string) map[string]bool {
	members := map[string]bool{}
	for _, word := range strings.Fields(words) {
		members[word] = true
	}
	return members
}
