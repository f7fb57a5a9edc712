package ownership

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	byApply  = metav1.ManagedFieldsOperationApply
	byUpdate = metav1.ManagedFieldsOperationUpdate

	fieldsType = "FieldsV1"
	// maxUpdaters is how many Update entries an object keeps before the oldest are merged.
	maxUpdaters = 10
)

// identity tells managers apart.
type identity struct {
	Name      string                            `json:"manager,omitempty"`
	Operation metav1.ManagedFieldsOperationType `json:"operation,omitempty"`
	// APIVersion is empty for an applier, which stays itself when it moves to a new version.
	APIVersion  string `json:"apiVersion,omitempty"`
	Subresource string `json:"subresource,omitempty"`
}

func identify(name string, operation metav1.ManagedFieldsOperationType, apiVersion, subresource string) identity {
	if operation == byApply {
		apiVersion = ""
	}
	return identity{name, operation, apiVersion, subresource}
}

// key returns the identity as text. Upstream breaks ties between managers by this form.
func (id identity) key() string {
	text, _ := json.Marshal(id) // strings always encode
	return string(text)
}

// manager is an entry of managedFields, decoded.
type manager struct {
	identity
	version string
	time    *metav1.Time
	fields  *fieldSet
}

func (m *manager) seconds() int64 {
	if m.time == nil {
		return 0
	}
	return m.time.Unix()
}

type managers []manager

// decode appends entries to an empty list. Of two with one identity, the last counts.
func (ms managers) decode(entries []metav1.ManagedFieldsEntry) (managers, error) {
	for i := range entries {
		e := &entries[i]
		if (e.Operation != byApply && e.Operation != byUpdate) || e.APIVersion == "" || e.FieldsType != fieldsType {
			return nil, fmt.Errorf("entry %d needs a valid operation, apiVersion and fieldsType", i)
		}
		fields, err := parseFieldSet(e.FieldsV1)
		if err != nil {
			return nil, fmt.Errorf("entry %d: %w", i, err)
		}
		ms = append(ms, manager{identify(e.Manager, e.Operation, e.APIVersion, e.Subresource), e.APIVersion, e.Time, fields})
	}
	return ms.distinct(), nil
}

// distinct drops each manager that a later one replaces.
func (ms managers) distinct() managers {
	last := make(map[identity]int)
	for i := range ms {
		last[ms[i].identity] = i
	}
	kept := ms[:0]
	for i := range ms {
		if last[ms[i].identity] == i {
			kept = append(kept, ms[i])
		}
	}
	return kept
}

func (ms managers) find(id identity) *manager {
	for i := range ms {
		if ms[i].identity == id {
			return &ms[i]
		}
	}
	return nil
}

// including returns the list with an entry for id, and that entry.
func (ms managers) including(id identity, version string) (managers, *manager) {
	if m := ms.find(id); m != nil {
		return ms, m
	}
	ms = append(ms, manager{identity: id, version: version})
	return ms, &ms[len(ms)-1]
}

// record notes an update by w. A writer that only removes fields gets no new time.
func (ms managers) record(c *change, w Writer) managers {
	if c != nil {
		id := w.identity(byUpdate)
		wrote := !c.written.Empty()
		if wrote {
			var author *manager
			ms, author = ms.including(id, w.APIVersion)
			author.time = stamp(w.Time)
		}
		for i := range ms {
			ms[i].fields = ms[i].fields.after(c, wrote && ms[i].identity == id)
		}
	}
	return ms.owning().capped()
}

// stamp returns t as it will read once stored.
func stamp(t time.Time) *metav1.Time {
	return &metav1.Time{Time: time.Unix(t.Unix(), 0)}
}

// owning drops the managers that have no fields.
func (ms managers) owning() managers {
	return slices.DeleteFunc(ms, func(m manager) bool { return m.fields == nil })
}

// capped merges the oldest updaters, into one entry for each API version, until few
// enough remain.
func (ms managers) capped() managers {
	if len(ms) <= maxUpdaters {
		return ms
	}
	updaters := slices.DeleteFunc(slices.Clone(ms), func(m manager) bool { return m.Operation == byApply })
	slices.SortFunc(updaters, func(a, b manager) int {
		if order := cmp.Compare(a.seconds(), b.seconds()); order != 0 {
			return order
		}
		return cmp.Compare(a.key(), b.key())
	})
	excess := len(updaters) - maxUpdaters
	oldest := map[string]identity{}
	for _, next := range updaters {
		if excess <= 0 {
			break
		}
		first, seen := oldest[next.version]
		if !seen {
			oldest[next.version] = next.identity
			continue
		}
		id := identify("ancient-changes", byUpdate, next.version, "")
		bucket := ms.find(id)
		if bucket == nil || bucket.fields == nil {
			bucket = ms.find(first)
			bucket.identity = id
		}
		if next.identity == id {
			continue
		}
		bucket.fields, bucket.time = bucket.fields.with(next.fields.paths), next.time
		ms.find(next.identity).fields = nil
		excess--
	}
	return ms.owning()
}

// encode returns the entries in upstream's order, in a new slice.
func (ms managers) encode() []metav1.ManagedFieldsEntry {
	if ms = ms.owning(); len(ms) == 0 {
		return nil
	}
	slices.SortFunc(ms, func(a, b manager) int {
		return cmp.Or(cmp.Compare(a.Operation, b.Operation), cmp.Compare(a.seconds(), b.seconds()),
			cmp.Compare(a.Name, b.Name), cmp.Compare(a.version, b.version), cmp.Compare(a.Subresource, b.Subresource))
	})
	entries := make([]metav1.ManagedFieldsEntry, len(ms))
	for i := range ms {
		entries[i] = ms[i].entry()
	}
	return entries
}

func (m *manager) entry() metav1.ManagedFieldsEntry {
	return metav1.ManagedFieldsEntry{
		Manager: m.Name, Operation: m.Operation, APIVersion: m.version, Subresource: m.Subresource,
		Time: m.time, FieldsType: fieldsType, FieldsV1: m.fields.encoded,
	}
}
