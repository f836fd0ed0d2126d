package cluster

import (
	"context"
	"crypto/sha256"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"

	"github.com/shardwright/shardwright/internal/metadb"
)

// CREATE and DROP DATABASE take four steps: lock the name on the node, mark the placement
// unsettled, run the statement, and settle the placement by what the node then holds. The
// connection that runs the statement holds the lock, so whoever gets it next knows that no
// earlier statement can still take effect, and may settle in place of a gateway that died.

// LockName is the name of a database's lock on its node.
func LockName(database string) string {
	digest := sha256.Sum256([]byte(database))
	return fmt.Sprintf("shardwright.database.%x", digest[:16])
}

// Placement is a database and its node.
type Placement struct {
	metadb.Database
	Store *Store
}

// Reserve returns where a database is, or where it is to be created.
func (c *Cluster) Reserve(ctx context.Context, name string) (placement Placement, err error) {
	err = c.withMetadata(ctx, func(db *metadb.DB) error {
		placement.Database, err = db.Reserve(ctx, name)
		return err
	})
	if err != nil {
		return placement, err
	}
	if placement.Store = c.View().byIndex[placement.Node]; placement.Store == nil {
		view, err := c.Refresh(ctx)
		if placement.Store = view.byIndex[placement.Node]; placement.Store == nil {
			return placement, errors.Join(metadb.ErrPlacementChanged, err)
		}
	}
	return placement, nil
}

// Unsettle marks a placement whose lock the caller holds, and returns the token for Settle.
func (c *Cluster) Unsettle(ctx context.Context, placement Placement) (token int64, err error) {
	err = c.withMetadata(ctx, func(db *metadb.DB) error {
		token, err = db.Unsettle(ctx, placement.Database)
		return err
	})
	return token, err
}

// Settle records, on the node and then in the metadata database, whether the database exists.
func (c *Cluster) Settle(ctx context.Context, placement Placement, token int64) (exists bool, err error) {
	err = placement.Store.Retry(ctx, func(db *sql.DB) error {
		exists, err = metadb.NewLocal(db).Settle(ctx, placement.Name)
		return err
	})
	if err == nil {
		err = c.withMetadata(ctx, func(db *metadb.DB) error { return db.Settle(ctx, placement.Name, token, exists) })
	}
	return exists, err
}

// abandonedAfter is how many seconds a lock's holder may sit idle. No step that it could be waiting for takes as long.
const abandonedAfter = 60

func (c *Cluster) settleAbandoned(ctx context.Context, database metadb.Database) error {
	view := c.View()
	placement := Placement{Database: database, Store: view.byIndex[database.Node]}
	if placement.Store == nil || placement.Store.accounts.Load() == 0 {
		return nil
	}
	tenure := placement.Store.Peek()
	if tenure == nil {
		return nil
	}
	conn, err := tenure.Control.Conn(ctx)
	if err != nil {
		return err
	}
	// Discarding the connection releases the lock.
	defer func() { _ = conn.Raw(func(any) error { return driver.ErrBadConn }) }()
	lock := LockName(database.Name)
	var locked bool
	if err := conn.QueryRowContext(ctx, "SELECT GET_LOCK(?, 0)", lock).Scan(&locked); err != nil {
		return err
	}
	if !locked {
		return evictIdleHolder(ctx, conn, lock)
	}
	token, err := c.Unsettle(ctx, placement)
	if errors.Is(err, metadb.ErrPlacementChanged) {
		return nil
	}
	if err == nil {
		_, err = c.Settle(ctx, placement, token)
	}
	return err
}

// evictIdleHolder ends the connection of a gateway that froze or lost its machine.
func evictIdleHolder(ctx context.Context, conn *sql.Conn, lock string) error {
	var holder uint64
	err := conn.QueryRowContext(ctx, "SELECT ID FROM information_schema.PROCESSLIST WHERE ID = IS_USED_LOCK(?) AND COMMAND = 'Sleep' AND TIME > ?",
		lock, abandonedAfter).Scan(&holder)
	if errors.Is(err, sql.ErrNoRows) {
		return nil
	}
	if err == nil {
		_, err = conn.ExecContext(ctx, "KILL ?", holder)
	}
	return err
}
