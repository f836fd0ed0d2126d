package metadb

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"

	"github.com/shardwright/shardwright/internal/mysql"
)

// exactNames makes case and trailing spaces count. Each table says so, because an agent may have created the schema.
const exactNames = " CHARACTER SET utf8mb4 COLLATE utf8mb4_0900_bin"

// nodeSchema is what a storage node knows about itself. The metadata store has it too.
var nodeSchema = []string{
	`CREATE DATABASE IF NOT EXISTS shardwright` + exactNames,
	`CREATE TABLE IF NOT EXISTS shardwright.node_databases (name VARCHAR(64) PRIMARY KEY)` + exactNames,
	`CREATE TABLE IF NOT EXISTS shardwright.node (
		id TINYINT PRIMARY KEY, format INT NOT NULL,
		accounts_written BIGINT NOT NULL, accounts_loaded BIGINT NOT NULL)`,
	`INSERT IGNORE INTO shardwright.node VALUES (1, 1, 0, 0)`,
}

// migrations[i] takes the schema from version i to i+1. DDL commits by itself,
// so each statement must be safe to repeat and to race.
var migrations = [][]string{
	slices.Concat(nodeSchema, []string{
		`CREATE TABLE IF NOT EXISTS shardwright.nodes (idx INT PRIMARY KEY, store VARCHAR(253) NOT NULL UNIQUE)` + exactNames,
		`CREATE TABLE IF NOT EXISTS shardwright.placements (
			name VARCHAR(64) PRIMARY KEY, node INT NOT NULL, pending BOOL NOT NULL, version BIGINT NOT NULL,
			KEY (node), KEY (pending), KEY (version))` + exactNames,
		`CREATE TABLE IF NOT EXISTS shardwright.gateways (
			name VARCHAR(253) PRIMARY KEY, slot INT NOT NULL UNIQUE, address VARCHAR(300) NOT NULL,
			lock_name VARCHAR(64) NOT NULL, version BIGINT NOT NULL)` + exactNames,
		`CREATE TABLE IF NOT EXISTS shardwright.account_log (
			name VARCHAR(32) PRIMARY KEY, version BIGINT NOT NULL, cleared BIGINT NOT NULL, state LONGTEXT, KEY (version))` + exactNames,
		`CREATE TABLE IF NOT EXISTS shardwright.declared_accounts (
			name VARCHAR(32) PRIMARY KEY, declaration LONGTEXT NOT NULL, retain_until BIGINT)` + exactNames,
		`CREATE TABLE IF NOT EXISTS shardwright.account_lock (id TINYINT PRIMARY KEY)`,
		`INSERT IGNORE INTO shardwright.account_lock VALUES (1)`,
		`CREATE TABLE IF NOT EXISTS shardwright.cluster (
			id TINYINT PRIMARY KEY, schema_version INT NOT NULL, epoch BIGINT NOT NULL, version BIGINT NOT NULL,
			accounts_version BIGINT NOT NULL, accounts_unlogged BOOL NOT NULL, settings LONGTEXT NOT NULL)` + exactNames,
		`INSERT IGNORE INTO shardwright.cluster VALUES (1, 1, 0, 1, 0, FALSE, '{}')`,
	}),
}

// Migrate creates the schema or brings it up to date.
func (d *DB) Migrate(ctx context.Context) error {
	var version int
	err := d.db.QueryRowContext(ctx, "SELECT schema_version FROM shardwright.cluster").Scan(&version)
	if err != nil && !missing(err) {
		return wrap("read the metadata schema's version", err)
	}
	if err := checkSchema(version); err != nil {
		return err
	}
	for ; version < len(migrations); version++ {
		if err := execAll(ctx, d.db, migrations[version]); err != nil {
			return fmt.Errorf("migrate the metadata schema to version %d: %w", version+1, err)
		}
		if _, err := d.db.ExecContext(ctx, "UPDATE shardwright.cluster SET schema_version = GREATEST(schema_version, ?)", version+1); err != nil {
			return wrap("record the metadata schema's version", err)
		}
	}
	return nil
}

func checkSchema(version int) error {
	if version > len(migrations) {
		return fmt.Errorf("the metadata schema has version %d, and this program knows only up to %d", version, len(migrations))
	}
	return nil
}

// missing reports whether err says that a schema, its table or its one row is not there yet.
func missing(err error) bool {
	const unknownDatabase, unknownTable = 1049, 1146
	number := mysql.ErrorNumber(err)
	return number == unknownDatabase || number == unknownTable || errors.Is(err, sql.ErrNoRows)
}

func execAll(ctx context.Context, db *sql.DB, statements []string) error {
	for _, statement := range statements {
		if _, err := db.ExecContext(ctx, statement); err != nil {
			return err
		}
	}
	return nil
}
