package metadb

import (
	"context"
	"crypto/rand"
	"database/sql"
	"database/sql/driver"
	"errors"
	mathrand "math/rand/v2"
	"slices"
)

// MaxSlot is the highest slot, and so the most gateways that a cluster can have.
const MaxSlot = 511

// Gateway is a running gateway.
type Gateway struct {
	Name string
	// Version is the metadata version that is in effect on it and on every node that it can reach.
	Version int64
	// Slot is unique among running gateways, and is part of their connection ids.
	Slot int
	// Address is where other gateways reach it.
	Address string
}

// Gateways returns the gateways that are connected to the metadata store. Just
// after that store's failover, some may not have reconnected yet.
func (d *DB) Gateways(ctx context.Context) ([]Gateway, error) {
	gateways, err := list(ctx, d.db, func(r *sql.Rows, g *Gateway) error { return r.Scan(&g.Name, &g.Version, &g.Slot, &g.Address) },
		"SELECT name, version, slot, address FROM shardwright.gateways WHERE IS_USED_LOCK(lock_name) IS NOT NULL ORDER BY name")
	return gateways, wrap("list gateways", err)
}

// AbsentGateways returns the names of rows whose gateway is no longer connected.
func (d *DB) AbsentGateways(ctx context.Context) ([]string, error) {
	names, err := list(ctx, d.db, scanString, "SELECT name FROM shardwright.gateways WHERE IS_USED_LOCK(lock_name) IS NULL")
	return names, wrap("list absent gateways", err)
}

// RemoveGateway deletes a gateway's row. A gateway that still runs registers again.
func (d *DB) RemoveGateway(ctx context.Context, name string) error {
	_, err := d.db.ExecContext(ctx, "DELETE FROM shardwright.gateways WHERE name = ?", name)
	return wrap("remove gateway "+name, err)
}

// Registration is a gateway's presence. It lasts as long as one connection,
// which holds a named lock, so staying registered writes nothing to the binlog.
type Registration struct {
	Gateway
	conn *sql.Conn
	lock string
}

// Register records a gateway. It keeps gateway.Slot if that is free.
func (d *DB) Register(ctx context.Context, gateway Gateway) (*Registration, error) {
	conn, err := d.db.Conn(ctx)
	if err != nil {
		return nil, wrap("register the gateway", err)
	}
	r := &Registration{Gateway: gateway, conn: conn, lock: "shardwright.gateway." + rand.Text()}
	// The timeout ends the presence of a gateway that froze or lost its machine.
	if _, err = conn.ExecContext(ctx, "SET SESSION wait_timeout = 5, @held = GET_LOCK(?, 0)", r.lock); err == nil {
		err = d.change(ctx, func(c *change) error { return r.insert(ctx, c.tx) })
	}
	if err != nil {
		r.Close()
		return nil, wrap("register the gateway", err)
	}
	return r, nil
}

func (r *Registration) insert(ctx context.Context, tx *sql.Tx) error {
	taken, err := list(ctx, tx, func(r *sql.Rows, slot *int) error { return r.Scan(slot) },
		"SELECT slot FROM shardwright.gateways WHERE name <> ?", r.Name)
	if err != nil {
		return err
	}
	if len(taken) >= MaxSlot {
		return errors.New("every gateway slot is taken")
	}
	// A random slot is unlikely to be that of a gateway whose connection ids clients still remember.
	for r.Slot == 0 || slices.Contains(taken, r.Slot) {
		r.Slot = 1 + mathrand.IntN(MaxSlot)
	}
	_, err = tx.ExecContext(ctx, "REPLACE INTO shardwright.gateways VALUES (?, ?, ?, ?, ?)", r.Name, r.Slot, r.Address, r.lock, r.Version)
	return err
}

// Poll returns the metadata version, and keeps the registration alive. It fails once the row is gone.
func (r *Registration) Poll(ctx context.Context) (version int64, err error) {
	err = r.conn.QueryRowContext(ctx, "SELECT c.version FROM shardwright.cluster c, shardwright.gateways g WHERE g.name = ? AND g.lock_name = ?",
		r.Name, r.lock).Scan(&version)
	return version, wrap("poll the metadata version", err)
}

// Acknowledge records that version is in effect.
func (r *Registration) Acknowledge(ctx context.Context, version int64) error {
	_, err := r.conn.ExecContext(ctx, "UPDATE shardwright.gateways SET version = ? WHERE name = ?", version, r.Name)
	if err == nil {
		r.Version = version
	}
	return wrap("acknowledge the metadata version", err)
}

// Close ends the presence, by discarding the connection that holds the lock.
func (r *Registration) Close() {
	_ = r.conn.Raw(func(any) error { return driver.ErrBadConn })
	_ = r.conn.Close()
}
