package agent

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/shardwright/shardwright/internal/agentapi"
)

const recordVersion = 1

// record is what a member remembers over a restart. It lies beside the data
// directory, so that a lost volume loses both.
type record struct {
	Version int           `json:"version"`
	Epoch   int64         `json:"epoch"`
	Term    agentapi.Term `json:"term"`
	Data    agentapi.Data `json:"data"`
	// ServerID is new with each data directory: a replica skips events that bear
	// its own id, which a rebuilt member needs if it was once the primary.
	ServerID uint32 `json:"serverID"`
	// Series is the major and minor version of the mysqld that made the data directory.
	Series string `json:"series"`
	// DonorChannel is true until the replication settings that came with a clone are reset.
	DonorChannel bool `json:"donorChannel,omitempty"`
}

// assigned reports whether the member has a role, as opposed to being new or fenced.
func (r record) assigned() bool { return r.Term.Epoch > 0 && r.Term.Epoch == r.Epoch }

func (r record) leads(member string) bool { return r.assigned() && r.Term.Primary == member }

// admit raises the epoch, or refuses one that has been overtaken.
func (r *record) admit(epoch int64) error {
	if epoch < r.Epoch {
		return fmt.Errorf("epoch %d is stale: this member has seen %d", epoch, r.Epoch)
	}
	r.Epoch = epoch
	return nil
}

// fence is admit for an epoch whose term is still open.
func (r *record) fence(epoch int64) error {
	if epoch <= r.Term.Epoch {
		return fmt.Errorf("epoch %d is stale: %s is the primary of epoch %d", epoch, r.Term.Primary, r.Term.Epoch)
	}
	return r.admit(epoch)
}

func (d *dataDir) loadRecord() (record, error) {
	content, err := os.ReadFile(d.record)
	if errors.Is(err, fs.ErrNotExist) {
		if exists, err := d.exists(); exists || err != nil {
			return record{}, errors.Join(err, fmt.Errorf("%s holds data but %s is missing: leaving it untouched", d.data, d.record))
		}
		return record{Version: recordVersion, Data: agentapi.Blank}, nil
	}
	var r record
	if err == nil {
		err = json.Unmarshal(content, &r)
	}
	if err != nil {
		return record{}, fmt.Errorf("read %s: %w", d.record, err)
	}
	if r.Version != recordVersion {
		return record{}, fmt.Errorf("%s has version %d, and this agent reads %d", d.record, r.Version, recordVersion)
	}
	return r, nil
}

func (d *dataDir) saveRecord(r record) error {
	content, err := json.Marshal(r)
	if err != nil {
		return fmt.Errorf("encode %s: %w", d.record, err)
	}
	return d.replace(d.record, func(f *os.File) error {
		_, err := f.Write(content)
		return err
	})
}
