package session

import (
	"slices"

	"github.com/shardwright/shardwright/internal/gateway/cluster"
)

// lockStore returns the node for a statement that only works on named locks, and nil for any other.
// Sessions exclude each other only if they meet on one node: that of their default database, or else the first.
func (s *session) lockStore(req *request, p placement) (*cluster.Store, error) {
	if !req.NamedLocks || req.NamesObjects || len(req.Databases) > 0 {
		return nil, nil
	}
	// A lock is released where it was taken, whatever the default database is by now.
	var holders []*link
	for _, l := range s.links {
		if slices.ContainsFunc(req.Unlocks, func(name string) bool { return slices.Contains(l.locks, name) }) {
			return l.Tenure.Store, nil
		}
		if len(l.locks) > 0 && (req.UnlocksAll || len(req.Unlocks) > 0) {
			holders = append(holders, l)
		}
	}
	switch {
	case len(holders) > 1:
		return nil, unsupported("the session holds named locks on several nodes; release each by the name as GET_LOCK was given it")
	case len(holders) == 1:
		return holders[0].Tenure.Store, nil
	}
	store, err := s.owner(p.anchor)
	if stores := s.server.Cluster.View().Stores; store == nil && len(stores) > 0 {
		store = stores[0]
	}
	return store, err
}
