package agent

import (
	"archive/tar"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/klauspost/compress/zstd"

	"github.com/shardwright/shardwright/internal/agentapi"
)

// A seed is a freshly initialised data directory as tar and zstd, without
// anything that identifies a server. Initialising takes seconds of CPU and
// unpacking a fraction of that, so one member does it for the whole cluster.

const (
	// seedSearch is how long a member looks for the one that makes the seed before it makes its own.
	seedSearch = 3 * time.Second
	seedWait   = time.Minute
)

func (a *agent) seedPath(build string) string {
	return filepath.Join(a.Volume, "seed-"+build+".tar.zst")
}

// plant fills dir with an empty database.
func (a *agent) plant(ctx context.Context, dir, build string) error {
	seed := a.seedPath(build)
	if _, err := os.Stat(seed); err != nil && !a.fetchSeed(ctx, build) {
		return a.initialise(ctx, dir, seed)
	}
	if err := unpack(seed, dir); err != nil {
		return errors.Join(fmt.Errorf("unpack %s: %w", seed, err), os.Remove(seed))
	}
	return nil
}

func (a *agent) initialise(ctx context.Context, dir, seed string) error {
	// Nothing is synced here because dataDir.create syncs it all at the end.
	out, err := exec.CommandContext(ctx, "mysqld", "--no-defaults", "--initialize-insecure", "--datadir="+dir, "--tmpdir="+a.Scratch,
		"--character-set-server=utf8mb4", "--lower-case-table-names=0", "--secure-file-priv=NULL",
		"--innodb-flush-method=nosync", "--innodb-doublewrite=OFF", "--performance-schema=OFF",
		"--auto-generate-certs=OFF", "--sha256-password-auto-generate-rsa-keys=OFF", "--caching-sha2-password-auto-generate-rsa-keys=OFF",
	).CombinedOutput()
	if err != nil {
		return fmt.Errorf("initialise mysqld: %w: %s", err, out)
	}
	if err := os.Remove(filepath.Join(dir, "auto.cnf")); err != nil {
		return err
	}
	// The redo log of a cleanly stopped server holds nothing, and mysqld makes a new one.
	redo := filepath.Join(dir, "#innodb_redo")
	if err := errors.Join(os.RemoveAll(redo), os.Mkdir(redo, 0o750)); err != nil {
		return err
	}
	defer a.refresh()
	return a.dir.replace(seed, func(f *os.File) error { return pack(dir, f) })
}

func (a *agent) fetchSeed(ctx context.Context, build string) bool {
	maker := a.SeedStore + "-0"
	if maker == a.Member {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, seedWait)
	defer cancel()
	var err error
	for start := time.Now(); time.Since(start) < seedSearch && ctx.Err() == nil; sleep(ctx, 50*time.Millisecond) {
		var seed io.ReadCloser
		if seed, err = a.peers.Seed(ctx, lookUp(ctx, maker, a.SeedStore), build); err == nil {
			err = errors.Join(a.dir.replace(a.seedPath(build), func(f *os.File) error {
				_, err := io.Copy(f, seed)
				return err
			}), seed.Close())
		}
		if err == nil {
			return true
		}
		if _, refused := errors.AsType[*agentapi.RefusedError](err); refused {
			break
		}
	}
	slog.Info("initialising without a seed", "cause", err)
	return false
}

// openSeed returns the seed of a build, waiting if this member is still making it.
func (a *agent) openSeed(ctx context.Context, build string) (seed *os.File, err error) {
	a.await(ctx, seedWait, func() bool {
		seed, err = os.OpenInRoot(a.Volume, filepath.Base(a.seedPath(build)))
		return err == nil || a.server != nil || a.program.build != "" && a.program.build != build
	})
	return seed, err
}

// lookUp finds a member through its store's headless Service. IP is empty if it cannot.
func lookUp(ctx context.Context, member, store string) agentapi.Peer {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	peer := agentapi.Peer{Name: member}
	if ips, err := net.DefaultResolver.LookupHost(ctx, member+"."+store); err == nil {
		peer.IP = ips[0]
	}
	return peer
}

func pack(dir string, to io.Writer) error {
	compressed, err := zstd.NewWriter(to, zstd.WithEncoderLevel(zstd.SpeedFastest))
	if err != nil {
		return err
	}
	archive := tar.NewWriter(compressed)
	return errors.Join(archive.AddFS(os.DirFS(dir)), archive.Close(), compressed.Close())
}

func unpack(seed, dir string) error {
	f, err := os.Open(seed)
	if err != nil {
		return err
	}
	defer f.Close()
	compressed, err := zstd.NewReader(f)
	if err != nil {
		return err
	}
	defer compressed.Close()
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	for archive := tar.NewReader(compressed); ; {
		entry, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err == nil {
			err = extract(root, entry, archive)
		}
		if err != nil {
			return err
		}
	}
}

func extract(root *os.Root, entry *tar.Header, content io.Reader) error {
	if entry.Typeflag == tar.TypeDir {
		return root.MkdirAll(entry.Name, 0o750)
	}
	f, err := root.OpenFile(entry.Name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o640)
	if err != nil {
		return err
	}
	_, err = io.CopyN(f, content, entry.Size)
	return errors.Join(err, f.Close())
}
