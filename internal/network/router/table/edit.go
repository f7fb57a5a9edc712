package table

import (
	"cmp"
	"fmt"
	"net"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/net/http/httpguts"
)

// Verb is what a HeaderEdit does.
type Verb int

// The verbs.
const (
	Set Verb = iota
	Add
	Remove
)

// HeaderEdit changes one header.
type HeaderEdit struct {
	verb        Verb
	name, value string
}

// NewHeaderEdit refuses text that would be more than one header, and headers that frame a message.
func NewHeaderEdit(verb Verb, name, value string) (HeaderEdit, error) {
	edit := HeaderEdit{verb, http.CanonicalHeaderKey(name), value}
	switch {
	case !httpguts.ValidHeaderFieldName(name):
		return edit, fmt.Errorf("%q is not the name of a header", name)
	case !httpguts.ValidHeaderFieldValue(value), edit.name == "Host" && !httpguts.ValidHostHeader(value):
		return edit, fmt.Errorf("the header %s cannot have the value %q", name, value)
	case slices.Contains([]string{"Connection", "Content-Length", "Te", "Trailer", "Transfer-Encoding", "Upgrade"}, edit.name),
		edit.name == "Host" && verb != Set:
		return edit, fmt.Errorf("the header %s cannot be changed in this way", name)
	}
	return edit, nil
}

// Edit makes edits in order.
func Edit(header http.Header, edits []HeaderEdit) {
	for _, edit := range edits {
		switch edit.verb {
		case Set:
			header.Set(edit.name, edit.value)
		case Add:
			header.Add(edit.name, edit.value)
		case Remove:
			header.Del(edit.name)
		}
	}
}

// Redirect sends the client elsewhere. What is not set stays as it was asked for.
type Redirect struct {
	Status       int
	Scheme, Host string
	Port         int32
	Path         *PathEdit
}

// Location returns where a request goes that came to a port and passed a match.
func (d *Redirect) Location(r *Request, match Match, at *Port) string {
	usual := map[string]int32{"http": 80, "https": 443}
	scheme := cmp.Or(d.Scheme, at.Scheme())
	port := cmp.Or(d.Port, usual[d.Scheme], at.Number)
	authority := net.JoinHostPort(cmp.Or(d.Host, r.Host), strconv.Itoa(int(port)))
	if port == usual[scheme] {
		authority = authority[:strings.LastIndexByte(authority, ':')]
	}
	path := r.Path.Escaped
	if d.Path != nil {
		path = d.Path.Apply(r.Path, match)
	}
	if r.RawQuery != "" {
		path += "?" + r.RawQuery
	}
	return scheme + "://" + authority + path
}

// Scheme returns http or https.
func (p *Port) Scheme() string {
	if p.TLS {
		return "https"
	}
	return "http"
}
