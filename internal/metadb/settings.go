package metadb

import (
	"context"
	"encoding/json"
)

// Settings are the parts of a cluster's spec that gateways follow without a restart.
type Settings struct {
	Locked   bool    `json:"locked,omitempty"`
	AuditLog bool    `json:"auditLog,omitempty"`
	Colocate []Group `json:"colocate,omitempty"`
	// MaxConnections limits the clients of each gateway. Zero means the gateway's default.
	MaxConnections int `json:"maxConnections,omitempty"`
	// DrainFrom, if positive, keeps new databases off nodes with this index or a higher one.
	DrainFrom int `json:"drainFrom,omitempty"`
}

// SetSettings replaces the settings. It returns a *ColocationError if the databases of a group lie apart.
func (d *DB) SetSettings(ctx context.Context, epoch int64, settings Settings) error {
	if err := ValidateGroups(settings.Colocate); err != nil {
		return err
	}
	encoded, err := json.Marshal(settings)
	if err != nil {
		return err
	}
	return d.changeAt(ctx, epoch, func(c *change) error {
		if len(settings.Colocate) > 0 {
			databases, err := readDatabases(ctx, c.tx, "TRUE")
			if err != nil {
				return err
			}
			if err := CheckColocation(settings.Colocate, databases); err != nil {
				return err
			}
		}
		return wrap("store the settings", c.exec(ctx, "UPDATE shardwright.cluster SET settings = ?", string(encoded)))
	})
}

// Settings returns the stored settings.
func (d *DB) Settings(ctx context.Context) (Settings, error) { return readSettings(ctx, d.db) }

func readSettings(ctx context.Context, q querier) (settings Settings, err error) {
	var encoded []byte
	if err = q.QueryRowContext(ctx, "SELECT settings FROM shardwright.cluster").Scan(&encoded); err == nil {
		err = json.Unmarshal(encoded, &settings)
	}
	return settings, wrap("read the settings", err)
}
