//go:build mysql

package metadb_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"sync"
	"testing"

	driver "github.com/go-sql-driver/mysql"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shardwright/shardwright/internal/metadb"
	"github.com/shardwright/shardwright/internal/mysqltest"
)

var (
	server *mysqltest.Server
	admin  = metadb.Account{Name: "admin", Password: "first"}
)

func TestMain(m *testing.M) {
	fleet, err := mysqltest.NewFleet("")
	if err != nil {
		log.Fatal(err)
	}
	code := 1
	if servers, err := fleet.Start(1); err != nil {
		fmt.Println(err)
	} else {
		server = servers[0]
		code = m.Run()
	}
	fleet.Close()
	os.Exit(code)
}

func exec(t *testing.T, query string) {
	t.Helper()
	_, err := server.DB.Exec(query)
	require.NoError(t, err)
}

// fresh returns an empty metadata database, which several callers have raced to create, with two nodes at epoch 1.
func fresh(t *testing.T) (context.Context, *metadb.DB) {
	t.Helper()
	ctx, db := t.Context(), metadb.New(server.DB)
	exec(t, "DROP DATABASE IF EXISTS shardwright")
	exec(t, "DROP USER IF EXISTS admin, app")
	var wg sync.WaitGroup
	for range 3 {
		wg.Go(func() { assert.NoError(t, db.Migrate(ctx)) })
	}
	wg.Wait()
	require.NoError(t, db.Claim(ctx, 1))
	for i := range 2 {
		require.NoError(t, db.RegisterNode(ctx, 1, metadb.Node{Index: i, Store: fmt.Sprint("dn-", i)}))
	}
	return ctx, db
}

func version(t *testing.T, db *metadb.DB) int64 {
	t.Helper()
	v, err := db.Version(t.Context())
	require.NoError(t, err)
	return v
}

func TestWritesRepeatWithoutEffectAndFailWhenStale(t *testing.T) {
	ctx, db := fresh(t)
	writes := []func(epoch int64) error{
		func(epoch int64) error { return db.RegisterNode(ctx, epoch, metadb.Node{Index: 2, Store: "dn-2"}) },
		func(epoch int64) error { return db.UnregisterNode(ctx, epoch, 1) },
		func(epoch int64) error { return db.SetSettings(ctx, epoch, metadb.Settings{Locked: true}) },
		func(epoch int64) error {
			return db.SyncAccounts(ctx, epoch, admin, []metadb.Account{{Name: "app", Password: "x", Grants: []metadb.Grant{{Database: "a", Privileges: []string{"ALL"}}}}})
		},
	}
	require.NoError(t, db.Claim(ctx, 2))
	require.ErrorIs(t, db.Claim(ctx, 1), metadb.ErrStaleEpoch)
	for i, write := range writes {
		before := version(t, db)
		require.ErrorIs(t, write(1), metadb.ErrStaleEpoch, i)
		require.Equal(t, before, version(t, db), i)
		require.NoError(t, errors.Join(write(2), write(2)), i)
		require.Equal(t, before+1, version(t, db), i)
	}
	require.ErrorContains(t, db.RegisterNode(ctx, 2, metadb.Node{Index: 0, Store: "other"}), "dn-0 is registered as node 0")

	exec(t, "UPDATE shardwright.cluster SET schema_version = 99")
	require.ErrorContains(t, db.Migrate(ctx), "version 99")
}

func TestNewDatabasesGoToTheirGroupOrTheEmptiestNode(t *testing.T) {
	ctx, db := fresh(t)
	groups := []metadb.Group{{Name: "shop", Databases: []string{"shop*"}}}
	require.NoError(t, db.SetSettings(ctx, 1, metadb.Settings{Colocate: groups}))
	place := func(names ...string) (nodes []int) {
		for _, name := range names {
			placed, err := db.Reserve(ctx, name)
			require.NoError(t, err)
			nodes = append(nodes, placed.Node)
		}
		return nodes
	}
	require.Equal(t, []int{0, 0, 0, 1, 1, 0}, place("shop1", "shop2", "shop3", "a", "A", "shop1"))
	require.NoError(t, db.SetSettings(ctx, 1, metadb.Settings{DrainFrom: 1}))
	require.Equal(t, []int{0}, place("b"))

	var apart *metadb.ColocationError
	require.ErrorAs(t, db.SetSettings(ctx, 1, metadb.Settings{Colocate: []metadb.Group{{Name: "g", Databases: []string{"a", "b"}}}}), &apart)
	var inUse *metadb.NodeInUseError
	require.ErrorAs(t, db.UnregisterNode(ctx, 1, 1), &inUse)
	require.Equal(t, []string{"A", "a"}, inUse.Databases)
}

func TestANodeIsNeverUnregisteredUnderANewDatabase(t *testing.T) {
	ctx, db := fresh(t)
	for i := range 20 {
		node := metadb.Node{Index: 2 + i, Store: fmt.Sprint("extra-", i)}
		require.NoError(t, db.RegisterNode(ctx, 1, node))
		var placed metadb.Database
		var placeErr, unregisterErr error
		var wg sync.WaitGroup
		wg.Go(func() { placed, placeErr = db.Reserve(ctx, fmt.Sprint("db", i)) })
		wg.Go(func() { unregisterErr = db.UnregisterNode(ctx, 1, node.Index) })
		wg.Wait()
		require.NoError(t, placeErr)
		require.Equal(t, placed.Node == node.Index, unregisterErr != nil)
	}
}

func TestASnapshotFollowsEveryChangeAndAnOldTokenSettlesNothing(t *testing.T) {
	ctx, db := fresh(t)
	a, err := db.Reserve(ctx, "a")
	require.NoError(t, err)
	old, err := db.Unsettle(ctx, a)
	require.NoError(t, err)
	latest, err := db.Unsettle(ctx, a)
	require.NoError(t, err)
	require.NoError(t, db.Settle(ctx, "a", old, false))
	snapshot, err := db.Load(ctx, nil)
	require.NoError(t, err)
	require.Equal(t, map[string]int{"a": 0}, snapshot.Placement)

	_, err = db.Reserve(ctx, "b")
	require.NoError(t, errors.Join(err, db.Settle(ctx, "a", latest, false)))
	snapshot, err = db.Load(ctx, snapshot)
	require.NoError(t, err)
	require.Equal(t, map[string]int{"b": 1}, snapshot.Placement)
	_, err = db.Unsettle(ctx, a)
	require.ErrorIs(t, err, metadb.ErrPlacementChanged)
}

func TestAnInterruptedRotationKeepsTheOldPassword(t *testing.T) {
	ctx, db := fresh(t)
	require.NoError(t, db.SyncAccounts(ctx, 1, admin, nil))
	// This is how far a worker got that was killed.
	exec(t, "UPDATE shardwright.cluster SET accounts_unlogged = TRUE")
	exec(t, "ALTER USER admin IDENTIFIED BY 'second' RETAIN CURRENT PASSWORD")
	require.NoError(t, db.SyncAccounts(ctx, 1, metadb.Account{Name: "admin", Password: "second"}, nil))

	for password, valid := range map[string]bool{"first": true, "second": true, "third": false} {
		connector, err := driver.NewConnector(&driver.Config{User: "admin", Passwd: password, Net: "tcp", Addr: server.Addr, AllowNativePasswords: true})
		require.NoError(t, err)
		conn, err := connector.Connect(ctx)
		require.Equal(t, valid, err == nil, "%s: %v", password, err)
		if valid {
			require.NoError(t, conn.Close())
		}
	}
	var stored string
	require.NoError(t, server.DB.QueryRow("SELECT CONCAT(declaration, state) FROM shardwright.declared_accounts JOIN shardwright.account_log USING (name)").Scan(&stored))
	require.Contains(t, stored, "additional_password")
	require.NotContains(t, stored, "second")
}
