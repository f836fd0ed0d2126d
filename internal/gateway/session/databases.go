package session

import (
	"context"
	"errors"
	"fmt"
	"log/slog"

	"github.com/shardwright/shardwright/internal/gateway/cluster"
	"github.com/shardwright/shardwright/internal/gateway/sqlscan"
	"github.com/shardwright/shardwright/internal/gateway/wire"
	"github.com/shardwright/shardwright/internal/metadb"
)

// errPlacementChanged makes CREATE or DROP DATABASE look up its node again.
var errPlacementChanged = unavailable(metadb.ErrPlacementChanged)

// changeDatabase is CREATE and DROP DATABASE. Package cluster says why its steps are safe.
func (s *session) changeDatabase(req *request) error {
	switch {
	case metadb.SystemDatabase(req.Name):
		return deniedDatabase(*s.user.Load(), req.Name)
	case metadb.ValidateDatabaseName(req.Name) != nil:
		return wire.Errorf(1102, "42000", "Incorrect database name '%.100s'", req.Name)
	}
	err := s.beginClusterChange()
	if err != nil {
		return err
	}
	const tries = 20
	for range tries {
		var placement cluster.Placement
		err = s.waitFor(func(ctx context.Context) (err error) {
			placement, err = s.server.Cluster.Reserve(ctx, req.Name)
			return err
		})
		if err == nil {
			err = s.aside(placement.Store, nil, func(l *link) error { return s.changeDatabaseOn(l, req, placement) })
		}
		if !errors.Is(err, errPlacementChanged) {
			break
		}
	}
	// A gateway that misses a new database asks for it, but one with a dropped database's route would use it.
	if _, refreshErr := s.server.Cluster.Refresh(s.server.ctx); refreshErr == nil && req.Kind == sqlscan.DropDatabase {
		s.server.Peers.Refresh(s.server.ctx)
	}
	return err
}

// beginClusterChange ends the transaction, as MySQL does before a statement about databases or accounts.
func (s *session) beginClusterChange() error {
	if s.tx.tablesLocked || s.tx.serverLocked {
		return errTablesLocked
	}
	return s.commitFirst()
}

// waitFor runs a step on the metadata database, before the client's statement has been sent.
func (s *session) waitFor(step func(context.Context) error) error {
	ctx, done, err := s.wait()
	if err != nil {
		return err
	}
	defer done()
	switch err := step(ctx); {
	case err == nil:
		return nil
	case errors.Is(err, metadb.ErrPlacementChanged):
		return errPlacementChanged
	default:
		return gaveUp(ctx, err)
	}
}

func (s *session) changeDatabaseOn(l *link, req *request, placement cluster.Placement) error {
	lock := cluster.LockName(req.Name)
	locked, err := l.Query(fmt.Sprintf("SELECT CAST(GET_LOCK('%s', %.0f) AS BINARY) LIMIT 1", lock, s.server.Limits.HoldTime.Seconds()), 64)
	if err != nil {
		return err
	}
	if len(locked.Rows) != 1 || locked.Rows[0][0].Text != "1" {
		return unavailable(errors.New("another session is still creating or dropping database '" + req.Name + "'"))
	}
	defer func() {
		if !l.Closed() && l.Exec("DO RELEASE_LOCK('"+lock+"')") != nil {
			l.Abort()
		}
	}()
	var token int64
	err = s.waitFor(func(ctx context.Context) (err error) {
		token, err = s.server.Cluster.Unsettle(ctx, placement)
		return err
	})
	if err != nil {
		return err
	}
	if err = s.checked(l, s.sendQuery(l, req.Text)); err == nil {
		s.dropped(l, req)
		if s.keepWarnings(l) != nil {
			l.Abort()
		}
	} else if refusal(err) == nil {
		// The statement may still be running. Whoever gets the lock next settles it.
		return err
	}
	ctx, cancel := context.WithTimeout(s.server.ctx, s.server.Limits.HoldTime)
	defer cancel()
	if _, settleErr := s.server.Cluster.Settle(ctx, placement, token); settleErr != nil {
		slog.Warn("a placement stays unsettled for now", "database", req.Name, "cause", settleErr)
	}
	return err
}

func (s *session) dropped(l *link, req *request) {
	if req.Kind != sqlscan.DropDatabase {
		return
	}
	if l.database == req.Name {
		l.database = ""
	}
	if s.database == req.Name {
		s.setDatabase("")
	}
}
