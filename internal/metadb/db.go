// Package metadb is the cluster's metadata database: storage nodes, the
// placement of databases, accounts, settings and gateways.
package metadb

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
)

// ErrStaleEpoch means that a later operation has claimed the cluster.
var ErrStaleEpoch = errors.New("a later operation has claimed the metadata database")

// DB reads and writes the metadata database.
type DB struct{ db *sql.DB }

// New wraps a pool that is connected to the metadata store's primary as the
// system account. The pool must allow at least two connections.
func New(db *sql.DB) *DB { return &DB{db: db} }

// Claim raises the operation epoch. Writes that carry a lower one fail from then on.
func (d *DB) Claim(ctx context.Context, epoch int64) error {
	return d.change(ctx, func(c *change) error {
		if epoch < c.epoch {
			return ErrStaleEpoch
		}
		_, err := c.tx.ExecContext(ctx, "UPDATE shardwright.cluster SET epoch = ?", epoch)
		return err
	})
}

// Epoch returns the highest epoch claimed.
func (d *DB) Epoch(ctx context.Context) (epoch int64, err error) {
	err = d.db.QueryRowContext(ctx, "SELECT epoch FROM shardwright.cluster").Scan(&epoch)
	return epoch, wrap("read the epoch", err)
}

// Version returns a number that grows with each change that gateways must follow.
func (d *DB) Version(ctx context.Context) (version int64, err error) {
	err = d.db.QueryRowContext(ctx, "SELECT version FROM shardwright.cluster").Scan(&version)
	return version, wrap("read the metadata version", err)
}

// change is a transaction that holds the cluster row, and so excludes every other change.
type change struct {
	tx    *sql.Tx
	epoch int64
	// version is what the metadata version becomes if anything is modified.
	version  int64
	modified bool
}

func (c *change) exec(ctx context.Context, query string, args ...any) error {
	result, err := c.tx.ExecContext(ctx, query, args...)
	if err != nil {
		return err
	}
	n, err := result.RowsAffected()
	c.modified = c.modified || n > 0
	return err
}

func (d *DB) change(ctx context.Context, do func(*change) error) error {
	return transact(ctx, d.db, func(tx *sql.Tx) error { return changeIn(ctx, tx, do) })
}

func changeIn(ctx context.Context, tx *sql.Tx, do func(*change) error) error {
	c := &change{tx: tx}
	if err := tx.QueryRowContext(ctx, "SELECT epoch, version + 1 FROM shardwright.cluster FOR UPDATE").Scan(&c.epoch, &c.version); err != nil {
		return wrap("lock the metadata database", err)
	}
	if err := do(c); err != nil || !c.modified {
		return err
	}
	_, err := tx.ExecContext(ctx, "UPDATE shardwright.cluster SET version = ?", c.version)
	return err
}

// changeAt is a change by the operation that claimed epoch.
func (d *DB) changeAt(ctx context.Context, epoch int64, do func(*change) error) error {
	return d.change(ctx, func(c *change) error {
		if epoch < c.epoch {
			return ErrStaleEpoch
		}
		return do(c)
	})
}

// transact runs do in a transaction that the server ends by itself if this
// process freezes or its machine is lost. Otherwise its locks would stay for hours.
func transact(ctx context.Context, db *sql.DB, do func(*sql.Tx) error) error {
	conn, err := db.Conn(ctx)
	if err != nil {
		return err
	}
	defer conn.Close()
	if _, err := conn.ExecContext(ctx, "SET SESSION wait_timeout = 20"); err != nil {
		return err
	}
	// If this fails, the pool at worst finds the connection closed later.
	defer func() { _, _ = conn.ExecContext(ctx, "SET SESSION wait_timeout = DEFAULT") }()
	tx, err := conn.BeginTx(ctx, &sql.TxOptions{Isolation: sql.LevelReadCommitted})
	if err != nil {
		return err
	}
	defer tx.Rollback()
	if err := do(tx); err != nil {
		return err
	}
	return tx.Commit()
}

type querier interface {
	QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error)
	QueryRowContext(ctx context.Context, query string, args ...any) *sql.Row
}

func list[T any](ctx context.Context, q querier, scan func(*sql.Rows, *T) error, query string, args ...any) ([]T, error) {
	rows, err := q.QueryContext(ctx, query, args...)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	var items []T
	for rows.Next() {
		var item T
		if err := scan(rows, &item); err != nil {
			return nil, err
		}
		items = append(items, item)
	}
	return items, rows.Err()
}

func scanString(rows *sql.Rows, s *string) error { return rows.Scan(s) }

func wrap(action string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", action, err)
}
