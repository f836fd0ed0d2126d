package sqlscan

import (
	"slices"
	"strings"
)

// Insert is what the beginning of an INSERT or REPLACE says about the columns that it fills.
type Insert struct {
	Table Object
	// columns is nil if values go by position.
	columns []string
	// automatic is true for each value of the first row that is NULL or DEFAULT. It is empty if that row may have been skipped.
	automatic []bool
}

// Column is a column of a table.
type Column struct {
	Name                     string
	AutoIncrement, Invisible bool
}

// ReadInsert reads a statement, or only its beginning if cut is true. It reports false for a form that it does not know.
func ReadInsert(text string, cut bool, mode Mode) (insert Insert, ok bool) {
	c := newCursor(text, mode)
	if !c.accept("INSERT", "REPLACE") {
		return insert, false
	}
	c.skip("LOW_PRIORITY", "DELAYED", "HIGH_PRIORITY")
	ignore := c.accept("IGNORE")
	c.accept("INTO")
	database, table := c.qualified()
	insert.Table = Object{Database: c.name(database), Name: c.name(table)}
	if c.accept("SET") {
		for more := true; more; more = c.accept(",") {
			insert.columns = append(insert.columns, c.name(c.take()))
			if !c.accept("=", ":=") {
				return insert, false
			}
			c.until(",")
		}
		return insert, !cut
	}
	if c.accept("(") {
		for insert.columns = []string{}; !c.accept(")"); c.accept(",") {
			name := c.take()
			if !name.isName() || !c.sees(",", ")") {
				return insert, false
			}
			insert.columns = append(insert.columns, c.name(name))
		}
	}
	if !c.sees("VALUES", "VALUE", "SELECT", "WITH", "TABLE", "(") {
		return insert, false
	}
	if !ignore && c.accept("VALUES", "VALUE") && c.accept("(") {
		for more := true; more; more = c.accept(",") {
			insert.automatic = append(insert.automatic, c.accept("NULL", "DEFAULT") && c.sees(",", ")"))
			c.until(",", ")")
		}
	}
	return insert, true
}

// Generates reports whether the statement certainly leaves the AUTO_INCREMENT column of a table with these columns to the server.
func (i Insert) Generates(table []Column) bool {
	if !slices.ContainsFunc(table, func(c Column) bool { return c.AutoIncrement }) {
		return false
	}
	var given []Column
	if i.columns == nil {
		given = slices.DeleteFunc(slices.Clone(table), func(c Column) bool { return c.Invisible })
	}
	for _, name := range i.columns {
		at := slices.IndexFunc(table, func(c Column) bool { return strings.EqualFold(c.Name, name) })
		if at < 0 {
			// It may be another name for the column, as _rowid is.
			return false
		}
		given = append(given, table[at])
	}
	at := slices.IndexFunc(given, func(c Column) bool { return c.AutoIncrement })
	return at < 0 || at < len(i.automatic) && i.automatic[at]
}
