package session

import (
	"encoding/json"
	"errors"
	"slices"
	"strconv"
	"strings"

	"github.com/shardwright/shardwright/internal/accounts"
	"github.com/shardwright/shardwright/internal/gateway/backend"
	"github.com/shardwright/shardwright/internal/gateway/cluster"
	"github.com/shardwright/shardwright/internal/gateway/sqlscan"
	"github.com/shardwright/shardwright/internal/gateway/wire"
	"github.com/shardwright/shardwright/internal/mysql"
)

// A look-up in information_schema goes to one node if its conditions name only databases there.
// Otherwise the gateway reads the table from each node with the client's rights, and puts those
// rows in its place in the statement, so that MySQL still does the joining, grouping and sorting.

// maxGathered is how many bytes of rows one statement may gather.
const maxGathered = 8 << 20

// noLimit overrides the session's sql_select_limit.
const noLimit = " LIMIT 18446744073709551615"

var errGatherTooLarge = unsupported("this look-up reads more than 8 MiB of information_schema from the nodes; " +
	"name its databases, as in WHERE TABLE_SCHEMA = 'name'")

// planLookups returns the store for a statement, which is nil for any, and the edits that give it all
// the rows it may read. fixed is where the statement must run, and a free one may run anywhere.
func (s *session) planLookups(req *request, fixed *cluster.Store, free bool) (*cluster.Store, []sqlscan.Edit, error) {
	if fixed == nil && !free {
		fixed = s.entered
	}
	databases, filtered := s.filter(req)
	var stores []*cluster.Store
	for _, database := range databases {
		store, err := s.owner(database)
		if err != nil {
			return nil, nil, err
		}
		if store != nil && !slices.Contains(stores, store) {
			stores = append(stores, store)
		}
	}
	switch {
	case filtered && len(stores) == 0:
		return fixed, nil, nil
	case filtered && len(stores) == 1 && (fixed == nil || fixed == stores[0]):
		return stores[0], nil, nil
	}
	view, _ := s.server.Cluster.Refresh(s.server.ctx)
	if !filtered {
		if stores = view.Stores; view.Partial {
			return nil, nil, unavailable(errors.New("the metadata store and a storage node are down, so the answer would be partial"))
		}
	}
	g := gatherer{session: s, view: view, stores: stores, databases: databases, budget: maxGathered}
	var edits []sqlscan.Edit
	for _, lookup := range req.Lookups {
		table, err := g.table(lookup)
		if err != nil {
			return nil, nil, err
		}
		if lookup.Alias != "" {
			table += " AS " + mysql.QuoteName(lookup.Alias)
		}
		edits = append(edits, sqlscan.Edit{Span: lookup.Span, With: " " + table + " "})
	}
	return fixed, edits, nil
}

// filter returns the only databases whose rows the statement can read, if those are known.
func (s *session) filter(req *request) (databases []string, known bool) {
	for _, operand := range req.Filter {
		name, ok := operand.Name, true
		switch {
		case operand.Default:
			name = req.database
		case operand.Parameter > 0 && req.parameter == nil:
			ok = false
		case operand.Parameter > 0:
			if name, ok = req.parameter(operand.Parameter - 1); ok {
				name, ok = s.mode.Charset.Decode(name)
			}
		}
		if !ok {
			return nil, false
		}
		databases = append(databases, name)
	}
	return databases, databases != nil
}

type gatherer struct {
	*session
	view      *cluster.View
	stores    []*cluster.Store
	databases []string
	budget    int
}

// table returns a derived table with the lookup's rows from all nodes.
func (g *gatherer) table(lookup sqlscan.Lookup) (string, error) {
	var processes []Process
	if lookup.Table == sqlscan.ProcessList {
		others, err := g.server.Peers.Processes(g.server.ctx)
		if err != nil {
			return "", unavailable(err)
		}
		processes = append(g.server.Processes(), others...)
	}
	var columns []inlineColumn
	var all [][]wire.Value
	for i, store := range g.stores {
		var rows [][]wire.Value
		// Reading has no effect, so it is tried again if the primary changes.
		err := g.aside(store, func(l *link) (err error) {
			if columns == nil {
				if columns, err = describe(l, lookup); err != nil {
					return err
				}
			}
			rows, err = g.read(l, lookup, columns)
			return err
		}, func(*link) error { return nil })
		if err != nil {
			return "", err
		}
		if lookup.Table == sqlscan.ProcessList {
			rows = asSessions(rows, store.Name, processes)
		} else {
			rows = g.owned(rows, slices.IndexFunc(columns, func(c inlineColumn) bool { return c.name == lookup.DatabaseColumn }), store, i == 0)
		}
		all = append(all, rows...)
	}
	return inlineTable(columns, all), nil
}

// owned keeps the rows of databases that the store owns, which leaves out the copies that a move makes.
func (g *gatherer) owned(rows [][]wire.Value, column int, store *cluster.Store, first bool) [][]wire.Value {
	return slices.DeleteFunc(rows, func(row []wire.Value) bool {
		name := row[column].Text
		if userDatabase(name) {
			return g.view.Owner(name) != store
		}
		return !first || name == accounts.MetadataSchema
	})
}

func utf8Bytes(expression string) string {
	return "CAST(CONVERT(" + expression + " USING utf8mb4) AS BINARY)"
}

func describe(l *link, lookup sqlscan.Lookup) ([]inlineColumn, error) {
	result, err := l.Query("SELECT "+utf8Bytes("COLUMN_NAME")+", "+utf8Bytes("DATA_TYPE")+", "+utf8Bytes("COLUMN_TYPE")+", "+utf8Bytes("COLLATION_NAME")+
		" FROM information_schema.COLUMNS WHERE TABLE_SCHEMA = 'information_schema' AND TABLE_NAME = '"+lookup.Table+"' ORDER BY ORDINAL_POSITION"+noLimit, maxGathered)
	if err != nil {
		return nil, err
	}
	if len(result.Rows) == 0 {
		return nil, wire.Errorf(1109, "42S02", "Unknown table '%s' in information_schema", lookup.Table)
	}
	var columns []inlineColumn
	for _, row := range result.Rows {
		name, kind, definition, collation := row[0].Text, row[1].Text, row[2].Text, row[3]
		// Some columns declare less room than their values take.
		if kind == "enum" || kind == "set" || kind == "char" || kind == "varchar" && !strings.HasSuffix(definition, "(64)") || kind == "varbinary" {
			definition = "LONGTEXT"
		}
		if !collation.Null {
			charset, _, _ := strings.Cut(collation.Text, "_")
			definition += " CHARACTER SET " + charset + " COLLATE " + collation.Text
		}
		columns = append(columns, inlineColumn{name, definition})
	}
	return columns, nil
}

func (g *gatherer) read(l *link, lookup sqlscan.Lookup, columns []inlineColumn) ([][]wire.Value, error) {
	var values, names []string
	for _, column := range columns {
		values = append(values, utf8Bytes(mysql.QuoteName(column.name)))
	}
	query := "SELECT " + strings.Join(values, ", ") + " FROM information_schema." + lookup.Table
	for _, database := range g.databases {
		names = append(names, stringLiteral("utf8mb4", database))
	}
	if names != nil {
		query += " WHERE " + lookup.DatabaseColumn + " IN (" + strings.Join(names, ", ") + ")"
	}
	result, err := l.Query(query+noLimit, g.budget)
	if errors.Is(err, backend.ErrResultTooLarge) {
		return nil, errGatherTooLarge
	}
	for _, row := range result.Rows {
		for _, value := range row {
			g.budget -= len(value.Text) + 1
		}
	}
	return result.Rows, err
}

// gatherGrants returns a query that answers SHOW GRANTS, whose grants on tables and routines are spread over the nodes.
func (s *session) gatherGrants(text string) (string, error) {
	var heading string
	var all [][]wire.Value
	seen := map[string]bool{}
	for _, store := range s.server.Cluster.View().Stores {
		var result backend.Result
		err := s.aside(store, func(l *link) (err error) {
			result, err = l.Query(text, maxGathered)
			return err
		}, func(*link) error { return nil })
		if err != nil {
			return "", err
		}
		heading = result.Columns[0].Name
		for _, row := range result.Rows {
			if row[0].Text, _ = s.mode.Charset.Decode(row[0].Text); !seen[row[0].Text] {
				seen[row[0].Text], all = true, append(all, row)
			}
		}
	}
	return "SELECT line AS " + s.mode.Quote(heading) + " FROM " + inlineTable([]inlineColumn{{"line", "LONGTEXT"}}, all) + " AS g" + noLimit, nil
}

type inlineColumn struct{ name, definition string }

// inlineTable returns a table expression that holds rows.
func inlineTable(columns []inlineColumn, rows [][]wire.Value) string {
	document := make([][]*string, len(rows))
	for i, row := range rows {
		document[i] = make([]*string, len(row))
		for j := range row {
			if !row[j].Null {
				document[i][j] = &row[j].Text
			}
		}
	}
	encoded, _ := json.Marshal(document) // strings always encode
	definitions := make([]string, len(columns))
	for i, column := range columns {
		definitions[i] = mysql.QuoteName(column.name) + " " + column.definition + " PATH '$[" + strconv.Itoa(i) + "]'"
	}
	return "JSON_TABLE(" + stringLiteral("utf8mb4", string(encoded)) + ", '$[*]' COLUMNS (" + strings.Join(definitions, ", ") + "))"
}
