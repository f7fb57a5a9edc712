package cri

import (
	"encoding/json"
	"os"
	"path/filepath"
)

const nodeFile, podsDir, pulledDir = "node.json", "pods", "pulled"

// nodeRecord is written before anything is made on the runtime.
type nodeRecord struct {
	Endpoint string `json:"endpoint"`
	// InUse is set until Shutdown has removed every Pod.
	InUse bool `json:"inUse"`
	// MadeDirs lists the directories of the host that were made to hold logs, innermost first.
	MadeDirs []string `json:"madeDirs,omitempty"`
}

// Recorded returns the endpoint that a directory was last used with, or "" for none, and
// whether Pods may still be there.
func Recorded(dir string) (endpoint string, inUse bool) {
	var node nodeRecord
	readRecord(filepath.Join(dir, nodeFile), &node)
	return node.Endpoint, node.InUse
}

// SameEndpoint reports whether two endpoints name one socket.
func SameEndpoint(a, b string) bool {
	resolve := func(endpoint string) string {
		socket, _ := socketOf(endpoint)
		if target, err := filepath.EvalSymlinks(socket); err == nil {
			return target
		}
		return socket
	}
	return resolve(a) == resolve(b)
}

// writeRecord does not sync: no container outlives a power cut.
func writeRecord(path string, value any) error {
	data, err := json.Marshal(value)
	if err != nil {
		return err
	}
	if err := os.WriteFile(path+".new", data, 0o600); err != nil {
		return err
	}
	return os.Rename(path+".new", path)
}

// readRecord reports whether a whole record is there.
func readRecord(path string, value any) bool {
	data, err := os.ReadFile(path)
	return err == nil && json.Unmarshal(data, value) == nil
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}
