// Package config is the file from which a gateway starts.
package config

import (
	"encoding/json"
	"fmt"
	"os"

	"github.com/shardwright/shardwright/internal/metadb"
)

// Version is the format that this program reads and writes.
const Version = 1

// Config says where the metadata database is. Nodes and Settings are used
// only by a gateway that starts while the metadata store is down.
type Config struct {
	Version       int             `json:"version"`
	MetadataStore string          `json:"metadataStore"`
	Nodes         []metadb.Node   `json:"nodes,omitempty"`
	Settings      metadb.Settings `json:"settings"`
}

// Load reads and checks a file.
func Load(path string) (Config, error) {
	var config Config
	data, err := os.ReadFile(path)
	if err != nil {
		return config, fmt.Errorf("read the gateway's config: %w", err)
	}
	if err := json.Unmarshal(data, &config); err != nil {
		return config, fmt.Errorf("%s: %w", path, err)
	}
	if config.Version != Version {
		return config, fmt.Errorf("%s: version is %d, and this program reads %d", path, config.Version, Version)
	}
	if config.MetadataStore == "" {
		return config, fmt.Errorf("%s: metadataStore is empty", path)
	}
	return config, nil
}
