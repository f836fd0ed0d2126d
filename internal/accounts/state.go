// Package accounts copies MySQL accounts between servers as rows of the grant
// tables, so that MySQL alone gives account statements their meaning.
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

// Admin is the account that owns the cluster's databases.
const Admin = "admin"

// Format is the version of State's JSON form.
const Format = 1

// Reserved reports whether name belongs to MySQL or to the cluster's own machinery.
func Reserved(name string) bool {
	name = strings.ToLower(strings.TrimSpace(name))
	return name == "" || name == "root" || name == mysql.SystemUser ||
		strings.HasPrefix(name, mysql.SystemUser+"_") || strings.HasPrefix(name, "mysql.")
}

// Row is a row of a grant table by column. NULL columns are left out.
type Row map[string]string

// State is an account's password hashes, roles, and global and database privileges.
type State struct {
	Format int              `json:"format"`
	Tables map[string][]Row `json:"tables"`
}

// Equal reports whether two states hold the same rows. A nil state is a dropped account.
func (s *State) Equal(other *State) bool {
	if s == nil || other == nil {
		return s == other
	}
	return maps.EqualFunc(s.Tables, other.Tables, func(a, b []Row) bool {
		return slices.EqualFunc(a, b, maps.Equal)
	})
}

// Hash is the account's current password hash, or "" if it has none or does not exist.
func (s *State) Hash() string {
	if s == nil {
		return ""
	}
	return s.Tables["user"][0]["authentication_string"]
}

// Entry is the latest change to one account in the log.
type Entry struct {
	Name    string
	Version int64
	// Cleared is the version at which the account last lost all its grants on tables and routines.
	Cleared int64
	// State is nil once the account is dropped.
	State *State
}

// grantTable names the columns that say which account a row belongs to.
type grantTable struct{ name, user, host, order string }

var clusterTables = []grantTable{
	{"user", "User", "Host", "Host"},
	{"db", "User", "Host", "Db"},
	{"global_grants", "USER", "HOST", "PRIV"},
	{"role_edges", "TO_USER", "TO_HOST", "FROM_USER"},
	{"default_roles", "USER", "HOST", "DEFAULT_ROLE_USER"},
}

// objectTables hold grants that live only on the node that has the object.
var objectTables = []string{"tables_priv", "columns_priv", "procs_priv"}

// inUTC keeps TIMESTAMP columns equal between servers in different time zones.
const inUTC = "/*+ SET_VAR(time_zone = '+00:00') */"

// Read returns every account of a server that is not reserved, by name.
func Read(ctx context.Context, tx *sql.Tx) (map[string]*State, error) {
	states := map[string]*State{}
	for _, table := range clusterTables {
		rows, err := table.read(ctx, tx)
		if err != nil {
			return nil, fmt.Errorf("read mysql.%s: %w", table.name, err)
		}
		for _, row := range rows {
			name := row[table.user]
			if table.name == "user" && !Reserved(name) {
				states[name] = &State{Format: Format, Tables: map[string][]Row{}}
			}
			if state := states[name]; state != nil {
				state.Tables[table.name] = append(state.Tables[table.name], row)
			}
		}
	}
	return states, nil
}

func (t grantTable) read(ctx context.Context, tx *sql.Tx) ([]Row, error) {
	columns, err := t.columns(ctx, tx)
	if err != nil {
		return nil, err
	}
	casts := make([]string, len(columns))
	values := make([]sql.NullString, len(columns))
	targets := make([]any, len(columns))
	for i, column := range columns {
		casts[i] = "CAST(" + mysql.QuoteName(column) + " AS CHAR)"
		targets[i] = &values[i]
	}
	rows, err := tx.QueryContext(ctx, fmt.Sprintf("SELECT %s %s FROM mysql.%s WHERE %s = '%%' ORDER BY %s",
		inUTC, strings.Join(casts, ", "), t.name, t.host, t.order))
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	var result []Row
	for rows.Next() {
		if err := rows.Scan(targets...); err != nil {
			return nil, err
		}
		row := Row{}
		for i, value := range values {
			if value.Valid {
				row[columns[i]] = value.String
			}
		}
		result = append(result, row)
	}
	return result, rows.Err()
}

func (t grantTable) columns(ctx context.Context, tx *sql.Tx) ([]string, error) {
	rows, err := tx.QueryContext(ctx, "SELECT * FROM mysql."+t.name+" LIMIT 0")
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	if err := rows.Err(); err != nil {
		return nil, err
	}
	return rows.Columns()
}
