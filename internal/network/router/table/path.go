package table

import (
	"errors"
	"net/url"
	"strings"
)

// Path is a path with no empty, "." or ".." segments, but for a slash at its end.
type Path struct {
	// Escaped keeps the client's spelling. It is what backends get.
	Escaped string
	// Key is the same for every spelling: only "%" and "/" within a segment are escaped.
	Key string
}

var keyEscaper = strings.NewReplacer("%", "%25", "/", "%2F")

// ParsePath normalizes a path as it is written in a URL. It refuses one in which a backend
// could still find a step upwards, which would lead out of the rule that matched.
func ParsePath(escaped string) (Path, error) {
	if !strings.HasPrefix(escaped, "/") {
		return Path{}, errors.New("the path does not start with a slash")
	}
	if !strings.ContainsAny(escaped, `%\`) && !strings.Contains(escaped, "//") && !strings.Contains(escaped, "/.") {
		return Path{Escaped: escaped, Key: escaped}, nil
	}
	spelled, keys, open := []string{""}, []string{""}, false
	for segment := range strings.SplitSeq(escaped[1:], "/") {
		text, err := url.PathUnescape(segment)
		open = text == "" || text == "." || text == ".."
		switch {
		case err != nil:
			return Path{}, err
		case text == ".." && len(keys) > 1:
			spelled, keys = spelled[:len(spelled)-1], keys[:len(keys)-1]
		case open:
		case hidesStepUp(text):
			return Path{}, errors.New(`the path hides a ".." segment`)
		default:
			spelled, keys = append(spelled, segment), append(keys, keyEscaper.Replace(text))
		}
	}
	if open {
		spelled, keys = append(spelled, ""), append(keys, "")
	}
	return Path{Escaped: strings.Join(spelled, "/"), Key: strings.Join(keys, "/")}, nil
}

// hidesStepUp knows of servers that split at an escaped slash or a backslash, or drop ";...".
func hidesStepUp(segment string) bool {
	for part := range strings.FieldsFuncSeq(segment, func(r rune) bool { return r == '/' || r == '\\' }) {
		if name, _, _ := strings.Cut(part, ";"); name == ".." {
			return true
		}
	}
	return false
}

// PathEdit replaces a path, or the prefix of it that matched.
type PathEdit struct {
	prefix  bool
	escaped string
}

// NewPathEdit returns an edit that puts text in place. Escapes in text are kept, and whatever
// else cannot stand in a path, such as "?" or a line break, is escaped.
func NewPathEdit(text string, prefix bool) (*PathEdit, error) {
	var segments []string
	for segment := range strings.SplitSeq(strings.TrimPrefix(text, "/"), "/") {
		plain, err := url.PathUnescape(segment)
		if err != nil {
			return nil, err
		}
		segments = append(segments, strings.ReplaceAll((&url.URL{Path: "/" + plain}).EscapedPath()[1:], "/", "%2F"))
	}
	// A path that starts with two slashes would be read as a host.
	return &PathEdit{prefix: prefix, escaped: "/" + strings.TrimLeft(strings.Join(segments, "/"), "/")}, nil
}

// Apply returns the escaped form of a path that passed a match, after the edit.
func (e *PathEdit) Apply(path Path, match Match) string {
	if !e.prefix {
		return e.escaped
	}
	rest := path.Escaped
	for range strings.Count(match.Prefix, "/") {
		next := strings.IndexByte(rest[1:], '/')
		if next < 0 {
			rest = ""
			break
		}
		rest = rest[1+next:]
	}
	if edited := strings.TrimRight(e.escaped, "/") + rest; edited != "" {
		return edited
	}
	return "/"
}
