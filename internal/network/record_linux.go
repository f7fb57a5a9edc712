package network

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/netip"
	"os"
	"path/filepath"
)

const recordFile = "network.json"

// record is what Open decided and changed.
type record struct {
	NodeRanges []netip.Prefix `json:"nodeRanges"`
	// Opened holds the indexes of the host's links on which Proa turned forwarding on.
	Opened []int `json:"forwardingLinks,omitempty"`
}

func readRecord(config Config, found hostNetwork) (record, error) {
	path := filepath.Join(config.Dir, recordFile)
	data, err := os.ReadFile(path)
	// The file is not synced, so a power cut may leave it empty. No Pod outlives that.
	if errors.Is(err, fs.ErrNotExist) || err == nil && len(data) == 0 {
		return record{}, nil
	} else if err != nil {
		return record{}, err
	}
	var r record
	if err := json.Unmarshal(data, &r); err != nil {
		return record{}, fmt.Errorf("%s is damaged (%w): take the cluster down and delete that file", path, err)
	}
	if found.link(config.gatewayLink()) == nil {
		r.Opened = nil // Whatever took the gateway, a reboot or Remove, settled these too.
	}
	return r, nil
}

func writeRecord(config Config, r record) error {
	data, err := json.Marshal(r)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(config.Dir, 0o700); err != nil {
		return err
	}
	path := filepath.Join(config.Dir, recordFile)
	if old, _ := os.ReadFile(path); string(old) == string(data) {
		return nil
	}
	if err := os.WriteFile(path+".new", data, 0o600); err != nil {
		return err
	}
	return os.Rename(path+".new", path)
}
