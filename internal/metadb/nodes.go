package metadb

import (
	"context"
	"database/sql"
	"fmt"
	"strings"
)

// Node is a registered storage node.
type Node struct {
	Index int    `json:"index"`
	Store string `json:"store"`
}

// NodeInUseError means that a node cannot go while it holds databases.
type NodeInUseError struct{ Databases []string }

func (e *NodeInUseError) Error() string {
	const shown = 10
	names := strings.Join(e.Databases[:min(shown, len(e.Databases))], ", ")
	if more := len(e.Databases) - shown; more > 0 {
		names += fmt.Sprintf(" and %d more", more)
	}
	return "the node still holds these databases: " + names
}

// RegisterNode makes a store available for new databases.
func (d *DB) RegisterNode(ctx context.Context, epoch int64, node Node) error {
	return d.changeAt(ctx, epoch, func(c *change) error {
		nodes, err := readNodes(ctx, c.tx)
		if err != nil {
			return err
		}
		for _, known := range nodes {
			if known == node {
				return nil
			}
			if known.Index == node.Index || known.Store == node.Store {
				return fmt.Errorf("cannot register %s as node %d: %s is registered as node %d", node.Store, node.Index, known.Store, known.Index)
			}
		}
		return wrap("register "+node.Store, c.exec(ctx, "INSERT INTO shardwright.nodes VALUES (?, ?)", node.Index, node.Store))
	})
}

// UnregisterNode removes a node that holds no database, counting those that are still being created.
func (d *DB) UnregisterNode(ctx context.Context, epoch int64, index int) error {
	return d.changeAt(ctx, epoch, func(c *change) error {
		held, err := list(ctx, c.tx, scanString, "SELECT name FROM shardwright.placements WHERE node = ? ORDER BY name", index)
		if err != nil {
			return wrap("list the node's databases", err)
		}
		if len(held) > 0 {
			return &NodeInUseError{Databases: held}
		}
		return wrap("unregister the node", c.exec(ctx, "DELETE FROM shardwright.nodes WHERE idx = ?", index))
	})
}

// Nodes returns the registered nodes by index.
func (d *DB) Nodes(ctx context.Context) ([]Node, error) { return readNodes(ctx, d.db) }

func readNodes(ctx context.Context, q querier) ([]Node, error) {
	nodes, err := list(ctx, q, func(r *sql.Rows, n *Node) error { return r.Scan(&n.Index, &n.Store) },
		"SELECT idx, store FROM shardwright.nodes ORDER BY idx")
	return nodes, wrap("list storage nodes", err)
}
