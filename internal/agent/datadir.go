package agent

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

// dataDir is the layout of a member's volume. The data directory is a folder
// of its own, so lost+found does no harm, and it appears only once it is whole.
type dataDir struct {
	volume, data, staging, trash, record string
}

func newDataDir(volume string) *dataDir {
	return &dataDir{
		volume:  volume,
		data:    filepath.Join(volume, "mysql"),
		staging: filepath.Join(volume, "mysql.new"),
		trash:   filepath.Join(volume, "mysql.old"),
		record:  filepath.Join(volume, "member.json"),
	}
}

func (d *dataDir) exists() (bool, error) {
	_, err := os.Stat(d.data)
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	return err == nil, err
}

// create has fill write a data directory aside, and puts it in place once it is on disk.
func (d *dataDir) create(fill func(dir string) error) error {
	if err := errors.Join(os.RemoveAll(d.staging), os.RemoveAll(d.trash), os.Mkdir(d.staging, 0o750)); err != nil {
		return err
	}
	if err := fill(d.staging); err != nil {
		return err
	}
	err := filepath.WalkDir(d.staging, func(path string, _ fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		return syncPath(path)
	})
	if err != nil {
		return err
	}
	return d.rename(d.staging, d.data)
}

// discard removes the data directory in one step, as far as a restart can tell.
func (d *dataDir) discard() error {
	if err := os.RemoveAll(d.trash); err != nil {
		return err
	}
	if err := d.rename(d.data, d.trash); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return os.RemoveAll(d.trash)
}

// replace writes a file of the volume so that a crash leaves the old content or the new.
func (d *dataDir) replace(path string, write func(*os.File) error) error {
	f, err := os.Create(path + ".tmp")
	if err == nil {
		err = errors.Join(write(f), f.Sync(), f.Close())
	}
	if err == nil {
		err = d.rename(f.Name(), path)
	}
	if err != nil {
		return fmt.Errorf("write %s: %w", path, err)
	}
	return nil
}

// probe writes one byte through to the disk.
func (d *dataDir) probe() error {
	f, err := os.OpenFile(filepath.Join(d.volume, "probe"), os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	_, err = f.Write([]byte{0})
	return errors.Join(err, f.Sync(), f.Close())
}

func (d *dataDir) rename(from, to string) error {
	if err := os.Rename(from, to); err != nil {
		return err
	}
	return syncPath(d.volume)
}

func syncPath(path string) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(f.Sync(), f.Close())
}
