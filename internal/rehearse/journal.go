package rehearse

import (
	"fmt"
	"slices"
	"strings"

	"github.com/proa-project/proa/internal/rehearse/report"
)

// gathering is how long news of one sort joins the moment that first told of it.
const gathering report.Seconds = 30

// journal is the timeline of a report.
type journal struct {
	now     func() report.Seconds
	entries []*entry
	// open holds, by sort, the entry that more may join.
	open map[news]*entry
}

// news is a sort of thing that happens to many objects: what is said of one, and of more.
type news struct{ one, many string }

type entry struct {
	report.Moment
	news
	count    int
	subjects []string
}

func (j *journal) add(at report.Seconds, kind report.MomentKind, text string) *entry {
	j.entries = append(j.entries, &entry{Moment: report.Moment{At: at, Kind: kind, Text: text}})
	return j.entries[len(j.entries)-1]
}

func (j *journal) step(format string, args ...any) {
	j.add(j.now(), report.Step, fmt.Sprintf(format, args...))
	clear(j.open)
}

func (j *journal) say(format string, args ...any) {
	j.add(j.now(), report.Cluster, fmt.Sprintf(format, args...))
}

// gather takes news whose first argument is the count, and whose second names the subjects.
func (j *journal) gather(n news, subject string) {
	e := j.open[n]
	if e == nil || j.now()-e.At > gathering {
		if e = j.add(j.now(), report.Cluster, ""); j.open == nil {
			j.open = map[news]*entry{}
		}
		e.news, j.open[n] = n, e
	}
	if e.count++; !slices.Contains(e.subjects, subject) {
		e.subjects = append(e.subjects, subject)
	}
}

func (j *journal) moments() []report.Moment {
	all := []report.Moment{}
	for _, e := range j.entries {
		if slices.Sort(e.subjects); e.count == 1 {
			e.Text = fmt.Sprintf(e.one, e.count, some(e.subjects))
		} else if e.count > 1 {
			e.Text = fmt.Sprintf(e.many, e.count, some(e.subjects))
		}
		all = append(all, e.Moment)
	}
	slices.SortStableFunc(all, func(a, b report.Moment) int { return a.At.Compare(b.At) })
	return all
}

// some names the first few.
func some(names []string) string {
	const few = 3
	switch last := len(names) - 1; {
	case len(names) > few:
		return fmt.Sprintf("%s and %d more", strings.Join(names[:few-1], ", "), len(names)-few+1)
	case last > 0:
		return strings.Join(names[:last], ", ") + " and " + names[last]
	}
	return strings.Join(names, "")
}

func counted(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return report.Number(float64(n)) + " " + noun + "s"
}
