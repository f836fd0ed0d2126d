package agent

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/shardwright/shardwright/internal/agentapi"
	"github.com/shardwright/shardwright/internal/gtid"
	"github.com/shardwright/shardwright/internal/pki"
)

const primaryUUID, otherUUID = "11111111-1111-1111-1111-111111111111", "22222222-2222-2222-2222-222222222222"

var ctx = context.Background()

// boot makes the agent of dn-1 on a volume, with a server that is never called.
func boot(t *testing.T, volume string) *agent {
	a, err := newAgent(Options{Store: "dn", Member: "dn-1", Volume: volume}, &pki.Identity{})
	require.NoError(t, err)
	a.record.Data = agentapi.Intact
	a.server, a.sample = &server{retired: true}, &sample{}
	return a
}

func (a *agent) assignTo(epoch int64, primary string) error {
	_, err := a.assign(ctx, agentapi.Assignment{Term: agentapi.Term{Epoch: epoch, Primary: primary, Voters: 3, Acks: 1}})
	return err
}

func (a *agent) grants(primary string, epoch, sequence int64, release bool) bool {
	a.follower.receivingAt = time.Now()
	reply, _ := a.grant(ctx, agentapi.LeaseRequest{Primary: agentapi.Peer{Name: primary}, Epoch: epoch, Sequence: sequence, Release: release})
	return reply.Granted
}

func TestAnEpochIsRememberedOverARestart(t *testing.T) {
	volume := t.TempDir()
	a := boot(t, volume)
	require.NoError(t, a.assignTo(1, "dn-0"))
	_, err := a.fence(ctx, agentapi.Fence{Epoch: 3})
	require.NoError(t, err)

	a = boot(t, volume)

	require.ErrorContains(t, a.assignTo(2, "dn-2"), "epoch 2 is stale")
	require.NoError(t, a.assignTo(3, "dn-2"))
	_, err = a.fence(ctx, agentapi.Fence{Epoch: 3})
	require.ErrorContains(t, err, "dn-2 is the primary of epoch 3")
}

func TestTwoPrimariesNeverHoldALeaseFromOneMemberAtOnce(t *testing.T) {
	volume := t.TempDir()
	synctest.Test(t, func(t *testing.T) {
		a := boot(t, volume)
		require.NoError(t, a.assignTo(1, "dn-0"))
		require.False(t, a.grants("dn-0", 1, 1, false), "it may have promised another before it restarted")
		time.Sleep(agentapi.Lease + 1)
		require.True(t, a.grants("dn-0", 1, 2, false))

		require.NoError(t, a.assignTo(2, "dn-2"))
		require.False(t, a.grants("dn-0", 1, 3, false), "deposed")
		require.False(t, a.grants("dn-2", 2, 1, false), "the old lease still runs")
		a.grants("dn-0", 1, 1, true)
		require.False(t, a.grants("dn-2", 2, 2, false), "that release was older than the grant")
		a.grants("dn-0", 1, 4, true)
		require.True(t, a.grants("dn-2", 2, 3, false))

		require.False(t, a.currentState().PrimaryLost)
		time.Sleep(agentapi.Lease)
		require.True(t, a.currentState().PrimaryLost)
	})
}

func TestDataWithoutARecordIsLeftAlone(t *testing.T) {
	volume := t.TempDir()
	require.NoError(t, os.Mkdir(filepath.Join(volume, "mysql"), 0o750))

	_, err := newAgent(Options{Volume: volume}, &pki.Identity{})

	require.ErrorContains(t, err, "leaving it untouched")
}

func TestADataDirectoryAppearsOnlyWhole(t *testing.T) {
	source, dir, seed := t.TempDir(), newDataDir(t.TempDir()), filepath.Join(t.TempDir(), "seed")
	require.NoError(t, errors.Join(os.Mkdir(filepath.Join(source, "empty"), 0o750), os.WriteFile(filepath.Join(source, "ibdata1"), []byte("pages"), 0o600)))
	require.NoError(t, dir.replace(seed, func(f *os.File) error { return pack(source, f) }))

	require.Error(t, dir.create(func(staging string) error { return errors.Join(unpack(seed, staging), errors.New("killed")) }))
	require.NoDirExists(t, dir.data)

	require.NoError(t, dir.create(func(staging string) error { return unpack(seed, staging) }))
	content, err := os.ReadFile(filepath.Join(dir.data, "ibdata1"))
	require.NoError(t, err)
	require.Equal(t, "pages", string(content))
	require.DirExists(t, filepath.Join(dir.data, "empty"))
}

func TestOnlyAForeignTransactionThatLastsIsErrant(t *testing.T) {
	term, start := agentapi.Term{ServerUUID: primaryUUID}, time.Now()
	judge := func(f *follower, holds string, after time.Duration) string {
		set, err := gtid.Parse(holds)
		require.NoError(t, err)
		f.heardAt = start.Add(after)
		_, err = f.judge(&sample{holds: set}, term, f.heardAt)
		require.NoError(t, err)
		return f.errant
	}

	ahead := &follower{primaryHolds: primaryUUID + ":1-5"}
	require.Empty(t, judge(ahead, primaryUUID+":1-9", 0))
	require.Empty(t, judge(ahead, primaryUUID+":1-9", time.Minute), "the primary's report is only older")

	rogue := &follower{}
	require.Empty(t, judge(rogue, otherUUID+":1", 0))
	require.Equal(t, otherUUID+":1", judge(rogue, otherUUID+":1", 2*errantAfter))
}

func TestTheBufferPoolFitsInTheMemory(t *testing.T) {
	for memory, want := range map[int64]int64{0: 128, 512: 128, 1024: 256, 2048: 1024, 16384: 10240} {
		require.Equal(t, want*mebibyte, bufferPoolBytes(memory*mebibyte), "%d MiB", memory)
	}
}
