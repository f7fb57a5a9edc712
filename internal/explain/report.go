package explain

import (
	"slices"
	"strings"

	"github.com/proa-project/proa/internal/object"
	"github.com/proa-project/proa/internal/shell"
)

// Report is an answer. Its JSON is a public format.
type Report struct {
	// Subject is what was asked about.
	Subject  string    `json:"subject"`
	Problems []Problem `json:"problems"`
	// Notes tell of what is under way, or worth knowing, and no problem.
	Notes []string `json:"notes,omitempty"`
	// Unseen says what could not be read, and why.
	Unseen []string `json:"unseen,omitempty"`
}

// Problem is one root cause.
type Problem struct {
	Cause   Cause  `json:"cause"`
	Summary string `json:"summary"`
	// Chain leads from a symptom to the root, which comes last and may not exist.
	Chain []Link `json:"chain"`
	// Affected has the heads of the other chains that lead to the same root.
	Affected []Ref    `json:"affected,omitempty"`
	Evidence []string `json:"evidence,omitempty"`
	Table    *Table   `json:"table,omitempty"`
	// Logs are the last lines of a container.
	Logs []string `json:"logs,omitempty"`
	// Fixes are alternatives, the best first.
	Fixes []Fix `json:"fixes,omitempty"`
}

// Ref names an object.
type Ref struct {
	Group     string `json:"group,omitempty"`
	Kind      string `json:"kind"`
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name"`
}

func refTo(obj object.Object) Ref {
	kind := obj.GetObjectKind().GroupVersionKind()
	return Ref{kind.Group, kind.Kind, obj.GetNamespace(), obj.GetName()}
}

// String spells it as kubectl takes it, without the namespace.
func (r Ref) String() string { return strings.ToLower(r.Kind) + "/" + r.Name }

// Link is an object, and its state in a few words.
type Link struct {
	Ref
	State string `json:"state"`
}

// Table has a row for each node or volume that was considered, the nearest miss first.
type Table struct {
	Columns []string   `json:"columns"`
	Rows    [][]string `json:"rows"`
}

// Fix is a change, with the commands that make it if there are any.
type Fix struct {
	Summary  string    `json:"summary"`
	Commands []Command `json:"commands,omitempty"`
	// Script is the commands as a shell takes them.
	Script string `json:"script,omitempty"`
	// Blanks are the words in them, such as <IMAGE>, that only the user can fill in.
	Blanks []string `json:"blanks,omitempty"`
}

// Command is one run of kubectl.
type Command struct {
	Args  []string `json:"args"`
	Input string   `json:"input,omitempty"`
	// Piped gives it the output of the one before.
	Piped bool `json:"piped,omitempty"`
}

func script(commands []Command) string {
	var text strings.Builder
	for i, command := range commands {
		if command.Piped {
			text.WriteString(" |\n  ")
		} else if i > 0 {
			text.WriteString("\n")
		}
		text.WriteString("kubectl")
		for _, arg := range command.Args {
			text.WriteString(" " + shell.Word(arg))
		}
		// No line of a manifest is that word alone.
		if command.Input != "" {
			text.WriteString(" <<'EOF'\n" + command.Input + "EOF")
		}
	}
	return text.String()
}

// Aim gives every command kubectl's flags for the cluster that was asked about.
func (r *Report) Aim(flags []string) {
	for i := range r.Problems {
		fixes := slices.Clone(r.Problems[i].Fixes)
		for j := range fixes {
			commands := slices.Clone(fixes[j].Commands)
			for k := range commands {
				commands[k].Args = slices.Concat(flags, commands[k].Args)
			}
			fixes[j].Commands, fixes[j].Script = commands, script(commands)
		}
		r.Problems[i].Fixes = fixes
	}
}
