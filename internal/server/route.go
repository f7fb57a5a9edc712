package server

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	registrationv1 "k8s.io/kube-aggregator/pkg/apis/apiregistration/v1"

	"github.com/proa-project/proa/internal/audit"
	"github.com/proa-project/proa/internal/auth"
	"github.com/proa-project/proa/internal/kinds"
)

// call is one request, and what has been made of it so far.
type call struct {
	*Server
	w http.ResponseWriter
	r *http.Request
	// ctx is r's, with the request's time limit.
	ctx context.Context

	auth.Action
	// impersonator is who really sent the request, if that is not User.
	impersonator *auth.User
	decision     auth.Decision
	query        url.Values
	// overlong is set if the path goes on past a subresource.
	overlong bool
	// misleading is set if something other than the action could be read into the path.
	misleading bool
	kind       *kinds.Kind
	// measures is set if the kind is one of metrics.k8s.io.
	measures bool
	// claimant is set if an aggregated server answers.
	claimant *registrationv1.APIService
	as       representation
	// code is the status that was sent.
	code int

	hold hold
	// audit is nil unless the request is recorded.
	audit *audit.Entry
}

var errNoRoute = &apierrors.StatusError{ErrStatus: metav1.Status{
	Status: metav1.StatusFailure, Code: http.StatusNotFound, Reason: metav1.StatusReasonNotFound,
	Message: "the server could not find the requested resource", Details: &metav1.StatusDetails{},
}}

var errMethod = &apierrors.StatusError{ErrStatus: metav1.Status{
	Status: metav1.StatusFailure, Code: http.StatusMethodNotAllowed, Reason: metav1.StatusReasonMethodNotAllowed,
	Message: "the server does not allow this method on the requested resource", Details: &metav1.StatusDetails{},
}}

// methodVerbs are the only methods served. Any other, such as LIST, must not pass for a verb.
var methodVerbs = map[string]string{
	http.MethodGet: "get", http.MethodHead: "head", http.MethodPost: "post", http.MethodPut: "put",
	http.MethodPatch: "patch", http.MethodDelete: "delete", http.MethodOptions: "options",
}

// parse works out the action from the method and URL alone, since authorization comes
// before any question of what exists.
func (c *call) parse() {
	c.Path, c.Verb = c.r.URL.Path, methodVerbs[c.r.Method]
	if c.r.URL.RawQuery != "" {
		c.query = c.r.URL.Query()
	}
	parts := strings.Split(strings.Trim(c.Path, "/"), "/")
	c.misleading = isUnclean(parts)
	switch {
	case len(parts) >= 3 && parts[0] == "api":
		c.Version, parts = parts[1], parts[2:]
	case len(parts) == 3 && parts[0] == "apis":
		c.Resource.Group, c.Version = parts[1], parts[2]
		return
	case len(parts) >= 4 && parts[0] == "apis":
		c.Resource.Group, c.Version, parts = parts[1], parts[2], parts[3:]
	default:
		return
	}
	watches := len(parts) > 1 && parts[0] == "watch"
	if watches {
		parts = parts[1:]
	}
	if len(parts) > 2 && parts[0] == "namespaces" && parts[2] != "status" && parts[2] != "finalize" {
		c.Key.Namespace, parts = parts[1], parts[2:]
	}
	c.overlong = len(parts) > 3 && parts[2] != "proxy"
	c.misleading = c.misleading || watches && (len(parts) > 2 || c.r.Method != http.MethodGet)
	parts = append(parts, "", "")
	c.Resource.Resource, c.Key.Name, c.Subresource = parts[0], parts[1], parts[2]

	switch whole := c.Key.Name == ""; c.r.Method {
	case http.MethodGet:
		if watches || whole && c.flag("watch") {
			c.Verb = "watch"
		} else if whole {
			c.Verb = "list"
		}
	case http.MethodPost:
		c.Verb = "create"
	case http.MethodPut:
		c.Verb = "update"
	case http.MethodDelete:
		if whole {
			c.Verb = "deletecollection"
		}
	}
}

// isUnclean reports whether a path would become another if a server that it is passed on to
// cleaned it. What follows a proxy subresource is for its target alone.
func isUnclean(parts []string) bool {
	for i, part := range parts {
		switch {
		case part == "." || part == ".." || part == "" && i > 0 && parts[i-1] != "namespaces": // some clients ask for all so
			return true
		case part == "proxy" && parts[0] == "api" && (i == 4 && parts[2] == "nodes" || i == 6 && parts[2] == "namespaces"):
			return false
		}
	}
	return false
}

// flag reads a boolean parameter as upstream does: anything but "0" and "false" is true.
func (c *call) flag(name string) bool {
	var set bool
	values := c.query[name]
	_ = runtime.Convert_Slice_string_To_bool(&values, &set, nil) // never fails
	return set
}

// locate finds what would answer. Nothing may be said of it before authorization.
func (c *call) locate() {
	c.claimant = c.Aggregator.Claimant(schema.GroupVersion{Group: c.Resource.Group, Version: c.Version})
	if c.claimant == nil && c.Resource.Resource != "" {
		c.kind = c.API.Catalog().At(c.Resource.WithVersion(c.Version))
	}
	if c.claimant == nil && c.kind == nil {
		for _, kind := range c.usageKinds() {
			if kind.Resource() == c.Resource && kind.Version == c.Version {
				c.kind, c.measures = kind, true
			}
		}
	}
}

func (c *call) serveResource() error {
	if c.kind == nil || c.overlong {
		return errNoRoute
	}
	if c.kind.Deprecation != "" {
		c.warn([]string{c.kind.Deprecation})
	}
	everywhere := c.kind.Namespaced && c.Key.Namespace == ""
	if !c.kind.Namespaced && c.Key.Namespace != "" || everywhere && c.Key.Name != "" {
		return errNoRoute
	}
	verbs := verbsOf(c.kind, c.Subresource)
	if verbs == nil || c.Subresource != "" && c.Key.Name == "" {
		return errNoRoute
	}
	if connect := specials[c.kind][c.Subresource].connect; connect != nil {
		if !verbs.has(c.Verb) && c.Subresource != "proxy" {
			return errMethod
		}
		defer c.countOpen()()
		return connect(c)
	}
	if c.Verb != "watch" {
		cancel, err := c.limitTime()
		if err != nil {
			return err
		}
		defer cancel()
	}
	if err := c.negotiate(); err != nil {
		return err
	}

	named := c.Key.Name != ""
	switch {
	case !verbs.has(c.Verb):
		return errMethod
	case c.measures:
		return c.serveUsage()
	case c.Verb == "get":
		return c.get()
	case c.Verb == "list":
		return c.list()
	case c.Verb == "watch":
		defer c.countOpen()()
		return c.watch()
	case everywhere:
		return errMethod
	case c.Verb == "deletecollection":
		return c.deleteCollection()
	case named == (c.Verb == "create" && c.Subresource == ""):
		return errMethod
	default:
		return c.write()
	}
}

// longestRequest limits every request but watches and streams.
const longestRequest = time.Minute

// limitTime sets the deadline of whatever the request may wait for outside this process.
func (c *call) limitTime() (cancel func(), err error) {
	limit := longestRequest
	if c.query.Has("timeout") {
		asked, err := time.ParseDuration(c.query.Get("timeout"))
		if err != nil {
			return nil, apierrors.NewBadRequest(fmt.Sprintf("invalid timeout specified in the request URL - %v", err))
		}
		if asked > 0 {
			limit = min(limit, asked)
		}
	}
	if c.Verb == "get" && c.kind.Custom == nil && !c.measures { // it waits for nothing
		return func() {}, nil
	}
	c.ctx, cancel = context.WithTimeout(c.ctx, limit)
	return cancel, nil
}
