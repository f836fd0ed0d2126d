package session

import (
	"context"
	"database/sql"
	"fmt"
	"slices"

	"github.com/shardwright/shardwright/internal/gateway/cluster"
	"github.com/shardwright/shardwright/internal/gateway/sqlscan"
	"github.com/shardwright/shardwright/internal/gateway/wire"
)

// maxConsulting keeps the sessions of a failed server from all querying its successor at once.
const maxConsulting = 4

// doubt is state that may have gone with a server. The definitions on its successor can rule that out.
type doubt struct {
	store            *cluster.Store
	variables, locks exposure
	insert           idReport
}

// settle clears the doubts that matter to a statement on l, or ends the session.
// The others wait, so that a node that is down does not hold up work on the rest.
func (s *session) settle(l *link, req *request) error {
	for i := len(s.state.doubts) - 1; i >= 0; i-- {
		d := s.state.doubts[i]
		needsID := d.insert.kind == idIfGenerated && (req.ReadsInsertID || req.Kind == sqlscan.Call)
		if d.store != l.Tenure.Store && !d.store.Removed() && len(d.variables.databases) == 0 && !needsID {
			continue
		}
		if err := s.ruleOutPrograms(d); err != nil {
			return err
		}
		generated, err := s.wasGenerated(d.insert)
		if err != nil {
			return err
		}
		if s.state.doubts = slices.Delete(s.state.doubts, i, i+1); generated {
			s.state.insertID, s.state.insertIDLost = d.insert.id, false
			if err := s.restore(l); err != nil {
				return err
			}
		}
	}
	return nil
}

// ruleOutPrograms ends the session if a trigger or function may have left state on the server that failed.
func (s *session) ruleOutPrograms(d doubt) error {
	text, err := s.reachableText(d.locks, d.store)
	if err != nil {
		return err
	}
	if mentions(text, "", "get_lock") {
		return stateLost(d.store.Name, "a trigger or function may have held a lock from GET_LOCK")
	}
	if text, err = s.reachableText(d.variables, d.store); err != nil {
		return err
	}
	for name := range s.state.user {
		if mentions(text, "@", name) {
			return stateLost(d.store.Name, "a trigger or function may have changed its user variables")
		}
	}
	return nil
}

// consult holds the statement while ask, which must be safe to repeat, runs on a store's primary.
func (s *session) consult(store *cluster.Store, ask func(context.Context, *sql.DB) error) error {
	ctx, done, err := s.wait()
	if err != nil {
		return err
	}
	defer done()
	err = store.Retry(ctx, func(db *sql.DB) error {
		if err := s.server.consulting.Acquire(ctx, 1); err != nil {
			return err
		}
		defer s.server.consulting.Release(1)
		return ask(ctx, db)
	})
	if err != nil {
		return gaveUp(ctx, fmt.Errorf("cannot check the session's state on %s: %w", store.Name, err))
	}
	return nil
}

// beforeDefinition reads the state that settle would judge by definitions, which the statement may change.
func (s *session) beforeDefinition(l *link, req *request) error {
	pending := s.state.reported.kind == idIfGenerated || len(s.state.exposed.databases) > 0
	if pending && req.Kind == sqlscan.Definition && l == s.current && !req.ReadsCount && !s.read(l) && l.Closed() {
		return wire.ErrMalformed
	}
	return nil
}
