package session

import (
	"errors"
	"slices"
	"strings"

	"github.com/shardwright/shardwright/internal/accounts"
	"github.com/shardwright/shardwright/internal/gateway/cluster"
	"github.com/shardwright/shardwright/internal/gateway/sqlscan"
	"github.com/shardwright/shardwright/internal/metadb"
)

// placement is where a statement must run.
type placement struct {
	// anchor is one of the user databases that it uses, all of which are in one group. If it is "", any node will do.
	anchor string
	// setsDefault is true if the link's default must be database, in which "" is none.
	setsDefault bool
	database    string
}

func userDatabase(name string) bool { return name != "" && !metadb.SystemDatabase(name) }

// place decides by names alone, so a statement that works does so wherever its databases move.
// If it uses two groups, place returns a database of the second as well.
func place(stmt *sqlscan.Statement, database string, together func(a, b string) bool) (p placement, other string) {
	for _, name := range stmt.Databases {
		if !userDatabase(name) {
			continue
		}
		if p.anchor == "" {
			p.anchor = name
		} else if !together(p.anchor, name) {
			return p, name
		}
	}
	usesDefault := stmt.UsesDefault || stmt.MayUseDefault && len(stmt.Databases) == 0
	p.setsDefault, p.database = usesDefault || p.anchor != "", database
	switch {
	case !userDatabase(database):
	case p.anchor == "" && usesDefault:
		p.anchor = database
	case p.anchor == "" || together(p.anchor, database):
	case usesDefault:
		return p, database
	default:
		// Without the default, a name that was not noticed fails whether or not the two share a node today.
		p.database = neutralDatabase
	}
	if stmt.DeletesByAlias && !stmt.UsesDefault && p.anchor != "" {
		p.database = p.anchor
	}
	return p, ""
}

func (s *session) place(req *request) (placement, error) {
	if slices.Contains(req.Databases, accounts.MetadataSchema) {
		return placement{}, deniedDatabase(*s.user.Load(), accounts.MetadataSchema)
	}
	p, other := place(req.Statement, req.database, s.server.Cluster.View().Together)
	if other != "" {
		return p, s.refuseSpan(req, spanning("statement", p.anchor, other))
	}
	return p, nil
}

// owner returns the store of a database, or nil if there is no such user database.
func (s *session) owner(database string) (*cluster.Store, error) {
	if !userDatabase(database) {
		return nil, nil
	}
	if store := s.server.Cluster.View().Owner(database); store != nil {
		return store, nil
	}
	// Another gateway may just have created it. If the metadata store is down, none has.
	view, _ := s.server.Cluster.Refresh(s.server.ctx)
	store := view.Owner(database)
	if store == nil && view.Partial {
		return nil, unavailable(errors.New("the metadata store is down, and no storage node that answers has database '" + database + "'"))
	}
	return store, nil
}

// groupOwner is the owner of anchor, or if that does not exist, of another of its group that the statement uses.
func (s *session) groupOwner(req *request, anchor string) (*cluster.Store, error) {
	store, err := s.owner(anchor)
	if store != nil || err != nil || anchor == "" {
		return store, err
	}
	view := s.server.Cluster.View()
	for _, name := range append([]string{req.database}, req.Databases...) {
		if store := view.Owner(name); store != nil && view.Together(anchor, name) {
			return store, nil
		}
	}
	return nil, nil
}

// storeOf is owner, except that an unknown database goes to some node, which words the error.
func (s *session) storeOf(database string) (*cluster.Store, error) {
	store, err := s.owner(database)
	if store != nil || err != nil {
		return store, err
	}
	return s.home(s.server.Cluster.View())
}

// home is where a statement goes that any node can run. It prefers the last
// one used, whose server has the warnings and row counts of the last statement.
func (s *session) home(view *cluster.View) (*cluster.Store, error) {
	if s.entered != nil {
		return s.entered, nil
	}
	if s.current != nil && s.current.Tenure.Serving() && !s.current.Tenure.Store.Removed() {
		return s.current.Tenure.Store, nil
	}
	if store := view.Owner(s.database); store != nil {
		return store, nil
	}
	return anyStore(view, s.id)
}

// anyStore spreads sessions without a database over the nodes that are serving.
func anyStore(view *cluster.View, seed uint32) (*cluster.Store, error) {
	n := len(view.Stores)
	if n == 0 {
		return nil, unavailable(errors.New("the cluster has no storage node"))
	}
	for i := range n {
		if store := view.Stores[(int(seed)+i)%n]; store.Peek() != nil {
			return store, nil
		}
	}
	return view.Stores[0], nil
}

func (s *session) setDatabase(name string) {
	if strings.EqualFold(name, neutralDatabase) {
		name = neutralDatabase
	}
	s.database, s.mode.Default = name, name
}
