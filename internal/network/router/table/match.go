package table

import (
	"net/http"
	"net/url"
	"regexp"
	"strings"
)

// Request is what routes look at.
type Request struct {
	// Host is a Hostname, and Authority the Host header as it came.
	Host, Authority string
	Path            Path
	Method          string
	Header          http.Header
	RawQuery        string

	query url.Values
}

// GRPC reports whether the request is a gRPC call.
func (r *Request) GRPC() bool {
	rest, found := strings.CutPrefix(r.Header.Get("Content-Type"), "application/grpc")
	return found && (rest == "" || rest[0] == '+' || rest[0] == ';')
}

// Match selects the requests that pass all its parts. The zero value selects all.
type Match struct {
	// Prefix is whole segments of a path's Key, with no slash at the end.
	Prefix string
	// Path, if set, tests the whole Key.
	Path   *Text
	Method string
	GRPC   bool
	// Headers have canonical names.
	Headers, Query []Field
}

// Field tests a header or a query parameter, which must be present.
type Field struct {
	Name string
	Text
}

// Text matches a whole string: by Pattern if that is set, and otherwise by being Exact.
type Text struct {
	Exact   string
	Pattern *regexp.Regexp
}

// Pattern returns the Text of an expression in RE2's syntax.
func Pattern(expression string) (Text, error) {
	// By itself first, so that an unbalanced one cannot undo the anchors.
	if _, err := regexp.Compile(expression); err != nil {
		return Text{}, err
	}
	pattern, err := regexp.Compile(`\A(?:` + expression + `)\z`)
	return Text{Pattern: pattern}, err
}

// PathMatch returns the match of a path as a rule writes it, whole or as a prefix.
func PathMatch(written string, exact bool) (Match, error) {
	path, err := ParsePath(written)
	if exact {
		return Match{Path: &Text{Exact: path.Key}}, err
	}
	return Match{Prefix: strings.TrimSuffix(path.Key, "/")}, err
}

func (t Text) matches(text string) bool {
	if t.Pattern != nil {
		return t.Pattern.MatchString(text)
	}
	return text == t.Exact
}

func (m *Match) matches(r *Request) bool {
	rest, prefixed := strings.CutPrefix(r.Path.Key, m.Prefix)
	if !prefixed || rest != "" && rest[0] != '/' || m.Path != nil && !m.Path.matches(r.Path.Key) ||
		m.Method != "" && m.Method != r.Method || m.GRPC && !r.GRPC() {
		return false
	}
	for _, field := range m.Headers {
		values := r.Header[field.Name]
		if field.Name == "Host" {
			values = []string{r.Authority}
		}
		if len(values) == 0 || !field.matches(strings.Join(values, ",")) {
			return false
		}
	}
	if len(m.Query) > 0 && r.query == nil {
		r.query, _ = url.ParseQuery(r.RawQuery) // A parameter that does not parse matches nothing.
	}
	for _, field := range m.Query {
		if values := r.query[field.Name]; len(values) == 0 || !field.matches(values[0]) {
			return false
		}
	}
	return true
}
