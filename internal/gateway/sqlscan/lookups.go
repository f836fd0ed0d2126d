package sqlscan

import "strings"

// ProcessList is the lookup table whose rows are connections and not parts of databases.
const ProcessList = "PROCESSLIST"

// Lookup is a reference to a table of information_schema whose rows are spread over the nodes.
type Lookup struct {
	Span
	// Table is in upper case, and DatabaseColumn says which database a row belongs to.
	Table, DatabaseColumn string
	// Alias is the name by which the statement knows the table, or "" if it gives one itself.
	Alias string
}

// Operand is a database name in a condition: a literal, a parameter or DATABASE().
type Operand struct {
	Name    string
	Default bool
	// Parameter counts from 1.
	Parameter int
}

var databaseColumns = func() map[string]string {
	columns := map[string]string{ProcessList: ""}
	for column, tables := range map[string]string{
		"TABLE_SCHEMA": `COLUMNS COLUMNS_EXTENSIONS COLUMN_PRIVILEGES KEY_COLUMN_USAGE PARTITIONS ROLE_COLUMN_GRANTS ROLE_TABLE_GRANTS
			STATISTICS ST_GEOMETRY_COLUMNS TABLES TABLES_EXTENSIONS TABLE_CONSTRAINTS TABLE_PRIVILEGES VIEWS VIEW_ROUTINE_USAGE`,
		"CONSTRAINT_SCHEMA": "CHECK_CONSTRAINTS REFERENTIAL_CONSTRAINTS TABLE_CONSTRAINTS_EXTENSIONS",
		"SCHEMA_NAME":       "COLUMN_STATISTICS SCHEMATA SCHEMATA_EXTENSIONS",
		"ROUTINE_SCHEMA":    "ROUTINES ROLE_ROUTINE_GRANTS",
		"SPECIFIC_SCHEMA":   "PARAMETERS",
		"EVENT_SCHEMA":      "EVENTS",
		"TRIGGER_SCHEMA":    "TRIGGERS",
		"VIEW_SCHEMA":       "VIEW_TABLE_USAGE",
	} {
		for table := range set(tables) {
			columns[table] = column
		}
	}
	return columns
}()

// perNode holds the tables of the schema mysql that know only their own node's databases.
var perNode = set("tables_priv columns_priv procs_priv innodb_table_stats innodb_index_stats")

// afterTable holds the words that can follow a table and are not its alias.
var afterTable = set(`WHERE JOIN INNER LEFT RIGHT CROSS NATURAL STRAIGHT_JOIN ON USING GROUP ORDER HAVING LIMIT WINDOW
	UNION EXCEPT INTERSECT FOR LOCK INTO SET`)

func (s *scanner) systemTable(table Object, span Span) {
	name := strings.ToUpper(table.Name)
	informationSchema := strings.EqualFold(table.Database, "information_schema")
	column, spread := databaseColumns[name]
	switch {
	case informationSchema && spread || table.Database == "performance_schema" && name == ProcessList:
		if s.stored {
			return
		}
		if !s.frame.query && !s.frame.tables {
			if s.Kind == Select {
				s.refuse("read information_schema." + name + " with SELECT, so that all nodes can be asked")
			}
			return
		}
		lookup := Lookup{Span: span, Table: name, DatabaseColumn: column}
		if !s.token.isName() || afterTable[s.token.key] {
			lookup.Alias = table.Name
		}
		s.Lookups = append(s.Lookups, lookup)
		s.frame.lookups++
		s.unfiltered = s.unfiltered || name == ProcessList
		if len(s.Lookups) > 64 {
			s.refuse("the statement reads information_schema more than 64 times")
		}
	default:
		s.NodeLocal = true
	}
}

// conditions counts, for one query block, the lookups and the conditions that tie each to
// known databases. When in doubt it counts too few, and all nodes are asked.
type conditions struct {
	lookups, constraints int
	// doubtful is true if an OR could let other rows through, or a condition could be about another table's column.
	doubtful bool
	// outerJoin is true until WHERE has a constraint, since one in ON keeps no row out of an outer join.
	outerJoin bool
	// clause is the latest of ON, WHERE and the words that end them.
	clause string
	// grouping is true in parentheses around conditions, and using in those of a join's USING.
	grouping, using bool
}

// alternative notes an OR or the like. Outside a condition it lets no row through.
func (c *conditions) alternative() {
	c.doubtful = c.doubtful || c.grouping || c.clause == "ON" || c.clause == "WHERE"
}

func (c *conditions) constrain(n int) {
	c.constraints += n
	c.outerJoin = c.outerJoin && (n == 0 || c.clause != "WHERE")
}

func (s *scanner) beginsCondition(before token) bool {
	switch before.key {
	case "WHERE", "ON":
		return true
	case "AND":
		return s.frame.grouping || s.frame.clause == "ON" || s.frame.clause == "WHERE"
	case "(":
		return s.frame.grouping
	}
	return false
}

func (s *scanner) closeConditions(inner frame) {
	switch {
	case inner.query:
		s.endBlock(inner)
	case inner.tables:
		s.unfiltered = s.unfiltered || inner.lookups > 0
	case (inner.grouping || inner.using) && !inner.doubtful && s.endsCondition(&s.cursor):
		s.frame.constrain(inner.constraints)
	}
}

func (s *scanner) endsCondition(c *cursor) bool {
	return c.done() || c.sees(")", ",", "AND") || afterTable[c.token.key]
}

func (s *scanner) endBlock(block frame) {
	if block.lookups > 0 && (block.doubtful || block.outerJoin || block.constraints < block.lookups) {
		s.unfiltered = true
	}
}

func (s *scanner) endFilter() {
	if s.endBlock(s.frame); s.unfiltered || len(s.outer) > 0 {
		s.Filter = nil
	}
}

func (s *scanner) isDatabaseColumn(t token) bool {
	name := strings.ToUpper(s.value(t))
	return t.isName() && (name == "SCHEMA_NAME" || strings.HasSuffix(name, "_SCHEMA"))
}

// condition looks at what follows a column, without consuming it.
func (s *scanner) condition(column, before token) {
	if !s.isDatabaseColumn(column) {
		return
	}
	if s.frame.using {
		s.frame.constraints = 1
		return
	}
	if !s.beginsCondition(before) {
		return
	}
	ahead, parameters := s.cursor, s.parameters
	var operands []Operand
	operator := ahead.take().key
	list := operator == "IN" && ahead.accept("(")
	if !list && operator != "=" && operator != "LIKE" {
		return
	}
	for more := true; more; more = list && ahead.accept(",") {
		ahead.accept("BINARY")
		if name, ok := ahead.literal(); ok {
			name, ok = s.mode.Charset.Decode(name)
			if !ok || operator == "LIKE" && strings.ContainsAny(name, `%_\`) {
				return
			}
			operands = append(operands, Operand{Name: name})
		} else if operator == "LIKE" {
			return
		} else if ahead.accept("?") {
			parameters++
			operands = append(operands, Operand{Parameter: parameters})
		} else if ahead.accept("DATABASE", "SCHEMA") && ahead.emptyParentheses() {
			operands = append(operands, Operand{Default: true})
		} else if _, other := ahead.qualified(); list || !s.isDatabaseColumn(other) {
			return
		}
	}
	if (!list || ahead.accept(")")) && s.endsCondition(&ahead) {
		s.frame.constrain(1)
		s.Filter = append(s.Filter, operands...)
	}
}
