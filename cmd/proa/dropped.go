package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/moby/sys/atomicwriter"

	"github.com/proa-project/proa/internal/datadir"
)

// noteFlags records the names of the API server's flags, and returns a warning if the last
// start had others: to forget one can turn off audit, or open the cluster wider.
func noteFlags(dir string, args []string) (warning string, err error) {
	var names []string
	for _, arg := range args {
		name, _, _ := strings.Cut(arg, "=")
		names = append(names, name)
	}
	path := filepath.Join(dir, datadir.Flags)
	last, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return "", err
	}
	names, before := slices.Compact(names), strings.Fields(string(last))
	if slices.Equal(names, before) {
		return "", nil
	}
	if dropped := slices.DeleteFunc(before, func(name string) bool { return slices.Contains(names, name) }); len(dropped) > 0 {
		warning = fmt.Sprintf("Warning: the last start had %s, and this one does not.\n", strings.Join(dropped, ", "))
	}
	return warning, atomicwriter.WriteFile(path, []byte(strings.Join(names, "\n")), 0o600)
}
