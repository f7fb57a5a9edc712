package scenario

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

func shortcuts() []string { return []string{"drain", "upgrade", "lose", "apply"} }

// IsShortcut reports whether a word of the command line is one, and so no file.
func IsShortcut(word string) bool { return slices.Contains(shortcuts(), word) }

// Shortcut returns the scenario of a command line such as "drain node/a", for the caller to
// Complete. It starts from the snapshot if one is named, and otherwise from the cluster.
func Shortcut(args, files []string, snapshot string) (*Scenario, error) {
	s, verb, rest := New(), args[0], args[1:]
	if s.Name, s.Start.Cluster = strings.Join(slices.Concat(args, files), " "), snapshot == ""; snapshot != "" {
		s.Start.Snapshot = &Path{Written: snapshot}
	}
	if verb == "upgrade" && len(rest) == 0 {
		rest = []string{"all"}
	}
	switch {
	case !IsShortcut(verb):
		return nil, fmt.Errorf("a rehearsal is one file, and %q is no shortcut%s", verb, Choose(verb, shortcuts()))
	case verb == "apply" && (len(files) == 0 || len(rest) > 0):
		return nil, errors.New("write it as: apply -f PATH")
	case verb != "apply" && (len(files) > 0 || len(rest) != 1):
		return nil, fmt.Errorf("write it as: %[1]s node/NAME, or %[1]s zone=b", verb)
	}
	for _, file := range files {
		s.Timeline = append(s.Timeline, Step{Apply: &Path{Written: file}})
	}
	for _, text := range rest {
		if text != "all" && !strings.ContainsAny(text, "/=!(") {
			text = "node/" + text // as kubectl takes it
		}
		nodes := &Target{}
		if err := nodes.parse(text, []string{"node", "selector", "all"}); err != nil {
			return nil, fmt.Errorf("%s: %w", verb, err)
		}
		s.Timeline = append(s.Timeline, map[string]Step{"drain": {Drain: nodes}, "upgrade": {Upgrade: nodes}, "lose": {Lose: nodes}}[verb])
	}
	return s, nil
}
