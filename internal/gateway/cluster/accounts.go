package cluster

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/shardwright/shardwright/internal/metadb"
)

func (s *Store) hasAccounts(view *View) bool { return s.accounts.Load() >= view.AccountsVersion }

// needsAccounts is also true for each new primary, since a store that was removed and made again has none.
// Statements do not wait for that check, which would lengthen every switchover.
func (t *Tenure) needsAccounts(view *View) bool {
	return view.AccountsVersion > 0 && !t.checked.Load() || !t.Store.hasAccounts(view)
}

// applyAccounts tries once to give the server the view's accounts.
func (t *Tenure) applyAccounts(ctx context.Context, view *View) error {
	s := t.Store
	select {
	case s.applying <- struct{}{}:
		defer func() { <-s.applying }()
	case <-ctx.Done():
		return fmt.Errorf("%s does not have the latest accounts: %w", s.Name, context.Cause(ctx))
	}
	if !t.needsAccounts(view) {
		return nil
	}
	if err := metadb.NewLocal(t.Control).ApplyAccounts(ctx, view.Snapshot); err != nil {
		return fmt.Errorf("%s: %w", s.Name, err)
	}
	s.accounts.Store(max(s.accounts.Load(), view.AccountsVersion))
	t.checked.Store(true)
	return nil
}

// spreadAccounts applies the view's accounts to every node that has a primary. The others get them before their first statement.
func (c *Cluster) spreadAccounts(ctx context.Context, view *View) error {
	errs := make([]error, len(view.Stores))
	var wg sync.WaitGroup
	for i, store := range view.Stores {
		if tenure := store.Peek(); tenure != nil && tenure.needsAccounts(view) {
			wg.Go(func() { errs[i] = tenure.applyAccounts(ctx, view) })
		}
	}
	wg.Wait()
	return errors.Join(errs...)
}

// ChangeAccounts is metadb.ChangeAccounts on the metadata store's primary, which the caller has entered.
func (c *Cluster) ChangeAccounts(ctx context.Context, tenure *Tenure, undeclared []string, run func() ([]string, error)) error {
	if err := metadb.New(tenure.Control).ChangeAccounts(ctx, undeclared, run); err != nil {
		return err
	}
	// The change is committed. A node that misses it here takes no statement until it has it.
	if view, err := c.Refresh(ctx); err == nil {
		ctx, cancel := context.WithTimeout(ctx, stepTimeout)
		defer cancel()
		_ = c.spreadAccounts(ctx, view)
	}
	return nil
}
