package gateway

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"slices"

	"k8s.io/apimachinery/pkg/api/validate/content"
	"k8s.io/utils/ptr"
	v1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/proa-project/proa/internal/network/router/table"
)

// filters checks every text itself, since the definitions in a cluster may be of any version.
func (r *route) filters(given []v1.HTTPRouteFilter) (all table.Filters, err error) {
	for _, f := range given {
		switch {
		case f.RequestHeaderModifier != nil:
			all.Request, err = headerEdits(all.Request, f.RequestHeaderModifier)
		case f.ResponseHeaderModifier != nil:
			all.Response, err = headerEdits(all.Response, f.ResponseHeaderModifier)
		case f.RequestRedirect != nil:
			all.Redirect, err = redirectOf(f.RequestRedirect)
		case f.URLRewrite != nil:
			all.Host, all.Path, err = destination(f.URLRewrite.Hostname, f.URLRewrite.Path)
		case f.RequestMirror != nil:
			if target, found := r.target(f.RequestMirror.BackendRef); found {
				all.Mirrors = append(all.Mirrors, table.Mirror{Target: target, Share: shareOf(f.RequestMirror)})
			}
		case f.CORS != nil:
			all.CORS, err = corsOf(f.CORS)
		case f.ExtensionRef != nil:
			err = errExtension
		default:
			err = errors.New("the router has no such filter")
		}
		if err != nil {
			return all, fmt.Errorf("%s: %w", f.Type, err)
		}
	}
	return all, nil
}

func headerEdits(edits []table.HeaderEdit, f *v1.HTTPHeaderFilter) (_ []table.HeaderEdit, failure error) {
	add := func(verb table.Verb, name, value string) {
		edit, err := table.NewHeaderEdit(verb, name, value)
		edits, failure = append(edits, edit), cmp.Or(failure, err)
	}
	for _, name := range f.Remove {
		add(table.Remove, name, "")
	}
	// Of names that differ only in case, the first counts.
	for _, h := range slices.Backward(f.Set) {
		add(table.Set, string(h.Name), h.Value)
	}
	for _, h := range f.Add {
		add(table.Add, string(h.Name), h.Value)
	}
	return edits, failure
}

func redirectOf(f *v1.HTTPRequestRedirectFilter) (d *table.Redirect, err error) {
	d = &table.Redirect{Status: ptr.Deref(f.StatusCode, http.StatusFound), Scheme: ptr.Deref(f.Scheme, ""), Port: ptr.Deref(f.Port, 0)}
	switch {
	case !slices.Contains([]int{301, 302, 303, 307, 308}, d.Status):
		return nil, fmt.Errorf("%d is not the status of a redirect", d.Status)
	case !slices.Contains([]string{"", "http", "https"}, d.Scheme):
		return nil, fmt.Errorf("the scheme %q is neither http nor https", d.Scheme)
	}
	d.Host, d.Path, err = destination(f.Hostname, f.Path)
	return d, err
}

func destination(hostname *v1.PreciseHostname, path *v1.HTTPPathModifier) (host string, edit *table.PathEdit, err error) {
	switch host = string(ptr.Deref(hostname, "")); {
	case host != "" && len(content.IsDNS1123Subdomain(host)) > 0:
		err = fmt.Errorf("%q is not a hostname", host)
	case path == nil:
	case path.ReplaceFullPath != nil:
		edit, err = table.NewPathEdit(*path.ReplaceFullPath, false)
	case path.ReplacePrefixMatch != nil:
		edit, err = table.NewPathEdit(*path.ReplacePrefixMatch, true)
	default:
		err = fmt.Errorf("the router cannot change a path by %q", path.Type)
	}
	return host, edit, err
}

func shareOf(f *v1.HTTPRequestMirrorFilter) float64 {
	const whole = 100
	if f.Fraction != nil {
		return float64(f.Fraction.Numerator) / float64(ptr.Deref(f.Fraction.Denominator, whole))
	}
	return float64(ptr.Deref(f.Percent, whole)) / whole
}

func corsOf(f *v1.HTTPCORSFilter) (*table.CORS, error) {
	const defaultMaxAge = 5
	origins, err := table.Origins(texts(f.AllowOrigins))
	cors := &table.CORS{
		Origins: origins, Methods: texts(f.AllowMethods), Headers: texts(f.AllowHeaders), Exposed: texts(f.ExposeHeaders),
		Credentials: ptr.Deref(f.AllowCredentials, false), MaxAge: cmp.Or(int(f.MaxAge), defaultMaxAge),
	}
	return cors, cmp.Or(err, cors.Check())
}

func texts[T ~string](typed []T) (plain []string) {
	for _, each := range typed {
		plain = append(plain, string(each))
	}
	return plain
}
