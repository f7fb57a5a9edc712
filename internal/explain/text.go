package explain

import (
	"fmt"
	"slices"
	"strings"
	"unicode"
)

// shownRows bounds a table in text. JSON has them all.
const shownRows = 12

// Text spells a report for a terminal. With colour, it has some in it.
func (r *Report) Text(colour bool) string {
	p := printer{colour: colour}
	for rest := r.Problems; len(rest) > 0; {
		n := slices.IndexFunc(rest, func(other Problem) bool { return other.Cause != rest[0].Cause })
		if n < 0 {
			n = len(rest)
		}
		p.cause(rest[:n])
		rest = rest[n:]
	}
	switch {
	case len(r.Problems) > 0:
	case len(r.Unseen) > 0:
		p.line("1;33", "", "No problem found with "+r.Subject+", in what could be read.")
	default:
		p.line("1;32", "", "No problem found with "+r.Subject+".")
	}
	p.list("", r.Notes)
	p.list("Could not ", r.Unseen)
	return strings.TrimRight(p.String(), "\n") + "\n"
}

type printer struct {
	strings.Builder
	colour bool
}

// harmless keeps what comes from the cluster from moving the cursor, or from passing for a line of its own.
func harmless(text string) string {
	return strings.Map(func(r rune) rune {
		switch {
		case unicode.IsSpace(r):
			return ' '
		case unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r):
			return unicode.ReplacementChar
		}
		return r
	}, text)
}

func (p *printer) line(style, indent, text string) {
	if text = strings.TrimRight(harmless(text), " "); p.colour && style != "" {
		text = "\x1b[" + style + "m" + text + "\x1b[0m"
	}
	p.WriteString(indent + text + "\n")
}

func (p *printer) list(prefix string, all []string) {
	for i, text := range all {
		if i == shownRows {
			p.line("2", "  ", fmt.Sprintf("and %d more", len(all)-i))
			break
		}
		p.line("2", "  ", prefix+text)
	}
}

// cause spells out the first few problems that have it, and names the rest.
func (p *printer) cause(problems []Problem) {
	const inFull = 3
	p.line("1;31", "", string(problems[0].Cause))
	var others []string
	for i, problem := range problems {
		if head := problem.Chain[0]; i < inFull {
			p.problem(problem)
		} else {
			others = append(others, fmt.Sprintf("%s: %s", strings.TrimSuffix(head.String()+" in "+head.Namespace, " in "), problem.Summary))
		}
	}
	if p.list("Also ", others); others != nil {
		p.WriteString("\n")
	}
}

func (p *printer) problem(problem Problem) {
	p.line("1", "  ", problem.Summary)
	p.WriteString("\n")
	indent, namespace := "  ", ""
	for i, link := range problem.Chain {
		where, branch := "", ""
		if link.Namespace != namespace && link.Namespace != "" {
			where, namespace = " in "+link.Namespace, link.Namespace
		}
		if i > 0 {
			branch = strings.Repeat("   ", i-1) + "└─ "
		}
		p.line("", indent+branch, fmt.Sprintf("%v%s: %s", link.Ref, where, link.State))
	}
	if len(problem.Affected) > 0 {
		p.line("", indent, "It also affects "+some(problem.Affected)+".")
	}
	if p.WriteString("\n"); problem.Table != nil {
		p.table(problem.Table)
	}
	for _, text := range problem.Evidence {
		p.line("", indent, text)
	}
	for _, text := range problem.Logs {
		p.line("2", indent+"│ ", text)
	}
	if len(problem.Evidence)+len(problem.Logs) > 0 {
		p.WriteString("\n")
	}
	for i, fix := range problem.Fixes {
		p.line("32", indent, map[bool]string{true: "Fix: ", false: "Or:  "}[i == 0]+fix.Summary)
		// A here-document must begin each line, to be pasted.
		margin := map[bool]string{false: "       "}[strings.Contains(fix.Script, "<<'EOF'")]
		for line := range strings.Lines(fix.Script) {
			p.line("36", margin, line)
		}
	}
	p.WriteString("\n")
}

// table puts the rows that say the same on one line.
func (p *printer) table(t *Table) {
	var reasons []string
	names := map[string][]string{}
	for _, row := range t.Rows {
		if names[row[1]] == nil {
			reasons = append(reasons, row[1])
		}
		names[row[1]] = append(names[row[1]], row[0])
	}
	rows, width := [][2]string{{strings.ToUpper(t.Columns[0]), strings.ToUpper(t.Columns[1])}}, 0
	for _, reason := range reasons[:min(len(reasons), shownRows)] {
		if alike := names[reason]; len(alike) > 2 {
			rows = append(rows, [2]string{fmt.Sprintf("%s and %d more", alike[0], len(alike)-1), reason})
		} else {
			rows = append(rows, [2]string{strings.Join(alike, ", "), reason})
		}
	}
	for _, row := range rows {
		width = max(width, len(row[0]))
	}
	for _, row := range rows {
		p.line("", "  ", fmt.Sprintf("%-*s   %s", width, row[0], row[1]))
	}
	if len(reasons) > shownRows {
		p.line("2", "  ", "-o json has the rest.")
	}
	p.WriteString("\n")
}
