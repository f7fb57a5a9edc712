package table

import (
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/net/http/httpguts"
)

// CORS says which other sites' pages may read answers. "*" in a list stands for all.
type CORS struct {
	// Origins is what the function Origins returns.
	Origins                   *regexp.Regexp
	Methods, Headers, Exposed []string
	Credentials               bool
	// MaxAge is in seconds.
	MaxAge int
}

// Origins returns what matches a list of them. In a host, "*" stands for any labels.
func Origins(origins []string) (*regexp.Regexp, error) {
	var choices []string
	for _, origin := range origins {
		scheme, _, _ := strings.Cut(origin, ":")
		origin = strings.TrimSuffix(origin, map[string]string{"http": ":80", "https": ":443"}[scheme])
		if origin == "*" {
			choices = append(choices, ".+")
		} else {
			choices = append(choices, strings.ReplaceAll(regexp.QuoteMeta(origin), `\*`, `[a-z0-9.-]+`))
		}
	}
	return regexp.Compile(`(?i)\A(?:` + strings.Join(choices, "|") + `)\z`)
}

// Check refuses names that would not stay one item of a header's list.
func (c *CORS) Check() error {
	for _, name := range slices.Concat(c.Methods, c.Headers, c.Exposed) {
		if !httpguts.ValidHeaderFieldName(name) {
			return fmt.Errorf("%q is not the name of a method or header", name)
		}
	}
	return nil
}

// Preflight reports whether a browser is asking if it may make a request.
func (r *Request) Preflight() bool {
	return r.Method == http.MethodOptions && r.Header.Get("Origin") != "" && r.Header.Get("Access-Control-Request-Method") != ""
}

// Answer replaces what an answer's header says about other sites.
func (c *CORS) Answer(r *Request, header http.Header) {
	for name := range header {
		if strings.HasPrefix(name, "Access-Control-") {
			delete(header, name)
		}
	}
	header.Add("Vary", "Origin")
	origin := r.Header.Get("Origin")
	if origin == "" || !c.Origins.MatchString(origin) {
		return
	}
	// With credentials, browsers take "*" for a name. So it is answered with what was asked for.
	list := func(name string, allowed, asked []string) {
		if slices.Contains(allowed, "*") {
			allowed = asked
		}
		if len(allowed) > 0 {
			header.Set(name, strings.Join(allowed, ", "))
		}
	}
	header.Set("Access-Control-Allow-Origin", origin)
	everything := []string{"*"}
	if c.Credentials {
		header.Set("Access-Control-Allow-Credentials", "true")
		everything = slices.DeleteFunc(slices.Clone(c.Exposed), func(name string) bool { return name == "*" })
	}
	list("Access-Control-Expose-Headers", c.Exposed, everything)
	if r.Preflight() {
		list("Access-Control-Allow-Methods", c.Methods, r.Header["Access-Control-Request-Method"])
		list("Access-Control-Allow-Headers", c.Headers, r.Header["Access-Control-Request-Headers"])
		header.Set("Access-Control-Max-Age", strconv.Itoa(c.MaxAge))
	}
}
