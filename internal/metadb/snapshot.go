package metadb

import (
	"context"
	"database/sql"
	"maps"
	"slices"

	"github.com/shardwright/shardwright/internal/accounts"
)

// Snapshot is all that a gateway follows, as of one version. It is never modified.
type Snapshot struct {
	Version  int64
	Settings Settings
	Nodes    []Node
	// Placement gives each database's node.
	Placement       map[string]int
	AccountsVersion int64
	Accounts        []accounts.Entry
}

// Load returns the current snapshot. It reads only what has changed since previous, which may be nil.
func (d *DB) Load(ctx context.Context, previous *Snapshot) (*Snapshot, error) {
	tx, err := d.db.BeginTx(ctx, &sql.TxOptions{Isolation: sql.LevelRepeatableRead, ReadOnly: true})
	if err != nil {
		return nil, wrap("read the metadata", err)
	}
	defer tx.Rollback()
	next := &Snapshot{}
	var schema, count int
	err = tx.QueryRowContext(ctx, `SELECT schema_version, version, accounts_version,
		(SELECT COUNT(*) FROM shardwright.placements) FROM shardwright.cluster`).Scan(&schema, &next.Version, &next.AccountsVersion, &count)
	if err != nil {
		return nil, wrap("read the metadata", err)
	}
	if err := checkSchema(schema); err != nil {
		return nil, err
	}
	// A version that went back comes from a restore.
	if previous == nil || previous.Version > next.Version {
		previous = &Snapshot{}
	}
	if next.Settings, err = readSettings(ctx, tx); err != nil {
		return nil, err
	}
	if next.Nodes, err = readNodes(ctx, tx); err != nil {
		return nil, err
	}
	if next.Placement, err = readPlacement(ctx, tx, previous); err != nil {
		return nil, err
	}
	// A dropped database leaves no row, and shows only in the count.
	if len(next.Placement) != count {
		if next.Placement, err = readPlacement(ctx, tx, &Snapshot{}); err != nil {
			return nil, err
		}
	}
	next.Accounts = previous.Accounts
	if next.AccountsVersion != previous.AccountsVersion {
		changed, err := readAccountLog(ctx, tx, previous.AccountsVersion)
		if err != nil {
			return nil, err
		}
		next.Accounts = mergeEntries(previous.Accounts, changed)
	}
	return next, nil
}

func readPlacement(ctx context.Context, tx *sql.Tx, previous *Snapshot) (map[string]int, error) {
	changed, err := readDatabases(ctx, tx, "version > ?", previous.Version)
	if err != nil || len(changed) == 0 {
		return previous.Placement, err
	}
	placement := make(map[string]int, len(previous.Placement)+len(changed))
	maps.Copy(placement, previous.Placement)
	for _, database := range changed {
		placement[database.Name] = database.Node
	}
	return placement, nil
}

func mergeEntries(log, changed []accounts.Entry) []accounts.Entry {
	replaced := make(map[string]bool, len(changed))
	for _, entry := range changed {
		replaced[entry.Name] = true
	}
	return append(slices.DeleteFunc(slices.Clone(log), func(e accounts.Entry) bool { return replaced[e.Name] }), changed...)
}
