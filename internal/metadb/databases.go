package metadb

import (
	"context"
	"database/sql"
	"errors"
)

// Database is a user database and the node that holds it.
type Database struct {
	Name string
	Node int
}

// ErrNoNode means that no storage node takes new databases.
var ErrNoNode = errors.New("no storage node takes new databases")

// ErrPlacementChanged means that another gateway has created or dropped the database meanwhile.
var ErrPlacementChanged = errors.New("the database's placement has changed")

// Databases returns all placements by name, including those of databases that are being created or dropped.
func (d *DB) Databases(ctx context.Context) ([]Database, error) {
	return readDatabases(ctx, d.db, "TRUE")
}

// Unsettled returns the placements whose CREATE or DROP DATABASE has begun and not ended.
func (d *DB) Unsettled(ctx context.Context) ([]Database, error) {
	return readDatabases(ctx, d.db, "pending = TRUE")
}

func readDatabases(ctx context.Context, q querier, where string, args ...any) ([]Database, error) {
	databases, err := list(ctx, q, func(r *sql.Rows, d *Database) error { return r.Scan(&d.Name, &d.Node) },
		"SELECT name, node FROM shardwright.placements WHERE "+where+" ORDER BY name", args...)
	return databases, wrap("list databases", err)
}

// Reserve returns the database's placement, and records an unsettled one if
// there is none. The record comes before the database, so no node ever holds
// a database that the metadata does not list.
func (d *DB) Reserve(ctx context.Context, name string) (Database, error) {
	placed := Database{Name: name}
	err := d.change(ctx, func(c *change) error {
		err := c.tx.QueryRowContext(ctx, "SELECT node FROM shardwright.placements WHERE name = ?", name).Scan(&placed.Node)
		if !errors.Is(err, sql.ErrNoRows) {
			return err
		}
		if placed.Node, err = chooseNode(ctx, c.tx, name); err != nil {
			return err
		}
		return c.exec(ctx, "INSERT INTO shardwright.placements VALUES (?, ?, TRUE, ?)", name, placed.Node, c.version)
	})
	return placed, wrap("place the database", err)
}

// chooseNode returns the node of the database's group, or else the one with the fewest databases.
func chooseNode(ctx context.Context, tx *sql.Tx, name string) (node int, err error) {
	settings, err := readSettings(ctx, tx)
	if err != nil {
		return 0, err
	}
	if group := GroupOf(settings.Colocate, name); group >= 0 {
		databases, err := readDatabases(ctx, tx, "TRUE")
		if err != nil {
			return 0, err
		}
		for _, database := range databases {
			if settings.Colocate[group].Has(database.Name) {
				return database.Node, nil
			}
		}
	}
	err = tx.QueryRowContext(ctx, `SELECT idx FROM shardwright.nodes WHERE ? <= 0 OR idx < ?
		ORDER BY (SELECT COUNT(*) FROM shardwright.placements WHERE node = idx), idx LIMIT 1`,
		settings.DrainFrom, settings.DrainFrom).Scan(&node)
	if errors.Is(err, sql.ErrNoRows) {
		return 0, ErrNoNode
	}
	return node, err
}

// Unsettle marks a placement before its database is created or dropped. Only the latest token can Settle it.
func (d *DB) Unsettle(ctx context.Context, database Database) (token int64, err error) {
	err = d.change(ctx, func(c *change) error {
		token = c.version
		err := c.exec(ctx, "UPDATE shardwright.placements SET pending = TRUE, version = ? WHERE name = ? AND node = ?",
			token, database.Name, database.Node)
		if err == nil && !c.modified {
			return ErrPlacementChanged
		}
		return err
	})
	return token, wrap("mark the database's placement", err)
}

// Settle makes a placement agree with what the node was found to hold.
func (d *DB) Settle(ctx context.Context, name string, token int64, exists bool) error {
	query := "DELETE FROM shardwright.placements WHERE name = ? AND version = ?"
	if exists {
		query = "UPDATE shardwright.placements SET pending = FALSE WHERE name = ? AND version = ?"
	}
	return wrap("settle the database's placement", d.change(ctx, func(c *change) error { return c.exec(ctx, query, name, token) }))
}
