package object

import "slices"

// Index derives look-up values from objects. Declare one as a package variable: it is
// known by its address, built when first used, and kept current from then on.
type Index struct {
	// Values must be pure. It returns nothing for an object that the index leaves out.
	Values func(Object) []string
}

// Query selects objects of one collection. Fields left empty select everything.
type Query struct {
	Namespace, Name string
	// Index and Value select the objects for which the index gives that value.
	Index *Index
	Value string
}

// Matches reports whether the query selects obj.
func (q Query) Matches(obj Object) bool {
	return q.MatchesKey(KeyOf(obj)) && (q.Index == nil || slices.Contains(q.Index.Values(obj), q.Value))
}

// MatchesKey is Matches without regard to the index.
func (q Query) MatchesKey(key Key) bool {
	return (q.Namespace == "" || q.Namespace == key.Namespace) && (q.Name == "" || q.Name == key.Name)
}

// Widenings lists the queries of subscriptions that would hold all that q selects.
func (q Query) Widenings() [6]Query {
	return [...]Query{
		{},
		{Namespace: q.Namespace},
		{Name: q.Name},
		{Namespace: q.Namespace, Name: q.Name},
		{Index: q.Index, Value: q.Value},
		{Namespace: q.Namespace, Index: q.Index, Value: q.Value},
	}
}

// Where selects the objects of all namespaces for which an index gives a value.
func Where(index *Index, value string) Query { return Query{Index: index, Value: value} }
