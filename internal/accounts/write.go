package accounts

import (
	"context"
	"database/sql"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/shardwright/shardwright/internal/mysql"
)

// Write brings a server's grant tables from version since to the end of the
// log. The server uses the new rows after FLUSH PRIVILEGES.
func Write(ctx context.Context, tx *sql.Tx, log []Entry, since int64) error {
	for _, entry := range log {
		if entry.Version <= since {
			continue
		}
		if err := write(ctx, tx, entry, since); err != nil {
			return fmt.Errorf("write account %q: %w", entry.Name, err)
		}
	}
	return nil
}

func write(ctx context.Context, tx *sql.Tx, entry Entry, since int64) error {
	if entry.State != nil && entry.State.Format > Format {
		return fmt.Errorf("its record has format %d, and this program reads up to %d", entry.State.Format, Format)
	}
	if entry.Cleared > since {
		for _, table := range objectTables {
			if _, err := tx.ExecContext(ctx, "DELETE FROM mysql."+table+" WHERE Host = '%' AND User = ?", entry.Name); err != nil {
				return err
			}
		}
	}
	for _, table := range clusterTables {
		remove := fmt.Sprintf("DELETE FROM mysql.%s WHERE %s = '%%' AND %s = ?", table.name, table.host, table.user)
		if _, err := tx.ExecContext(ctx, remove, entry.Name); err != nil {
			return err
		}
		if entry.State == nil {
			continue
		}
		for _, row := range entry.State.Tables[table.name] {
			if err := table.insert(ctx, tx, row); err != nil {
				return err
			}
		}
	}
	return nil
}

func (t grantTable) insert(ctx context.Context, tx *sql.Tx, row Row) error {
	var names []string
	var values []any
	for _, column := range slices.Sorted(maps.Keys(row)) {
		names = append(names, mysql.QuoteName(column))
		values = append(values, row[column])
	}
	_, err := tx.ExecContext(ctx, fmt.Sprintf("INSERT %s INTO mysql.%s (%s) VALUES (?%s)",
		inUTC, t.name, strings.Join(names, ", "), strings.Repeat(", ?", len(names)-1)), values...)
	return err
}

// Diff returns the entries that take log to current, all with the given version.
// cleared names accounts that have lost their grants on tables and routines.
func Diff(log []Entry, current map[string]*State, cleared []string, version int64) []Entry {
	logged := make(map[string]Entry, len(log))
	for name := range current {
		logged[name] = Entry{Name: name}
	}
	for _, entry := range log {
		logged[entry.Name] = entry
	}
	var changes []Entry
	for _, name := range slices.Sorted(maps.Keys(logged)) {
		entry, state := logged[name], current[name]
		clear := slices.Contains(cleared, name)
		if !clear && entry.State.Equal(state) {
			continue
		}
		entry.Version, entry.State = version, state
		if clear || state == nil {
			entry.Cleared = version
		}
		changes = append(changes, entry)
	}
	return changes
}

// DropObjectGrants removes all grants on the tables and routines of a database.
func DropObjectGrants(ctx context.Context, db *sql.DB, database string) error {
	var removed int64
	for _, table := range objectTables {
		result, err := db.ExecContext(ctx, "DELETE FROM mysql."+table+" WHERE Db = ?", database)
		if err != nil {
			return err
		}
		n, _ := result.RowsAffected() // this driver always knows
		removed += n
	}
	if removed == 0 {
		return nil
	}
	_, err := db.ExecContext(ctx, "FLUSH PRIVILEGES")
	return err
}
