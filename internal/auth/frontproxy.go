package auth

import (
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
)

// How a front proxy tells a server who the caller is, and the name in the certificate by
// which the server knows that it may believe that.
const (
	ProxyName         = "front-proxy-client"
	UserHeader        = proxyHeaderPrefix + "User"
	UIDHeader         = proxyHeaderPrefix + "Uid"
	GroupHeader       = proxyHeaderPrefix + "Group"
	ExtraHeaderPrefix = proxyHeaderPrefix + "Extra-"

	proxyHeaderPrefix = "X-Remote-"
)

// FromProxyHeaders returns the user that a front proxy names, or nil.
func FromProxyHeaders(header http.Header) *User {
	user := &User{Name: header.Get(UserHeader), UID: header.Get(UIDHeader), Groups: slices.Clone(header[GroupHeader])}
	if user.Name == "" {
		return nil
	}
	for name, values := range header {
		key, isExtra := strings.CutPrefix(name, ExtraHeaderPrefix)
		if !isExtra {
			continue
		}
		key = strings.ToLower(key)
		if unescaped, err := url.PathUnescape(key); err == nil {
			key = unescaped
		}
		if user.Extra == nil {
			user.Extra = map[string][]string{}
		}
		user.Extra[key] = append(user.Extra[key], values...)
	}
	return user
}

// SetProxyHeaders names the user in a request that is passed on, in place of whatever the
// caller said of itself.
func (u *User) SetProxyHeaders(header http.Header) {
	for name := range header {
		if strings.HasPrefix(name, proxyHeaderPrefix) {
			delete(header, name)
		}
	}
	header[UserHeader], header[GroupHeader] = []string{u.Name}, u.Groups
	if u.UID != "" {
		header.Set(UIDHeader, u.UID)
	}
	for key, values := range u.Extra {
		header[http.CanonicalHeaderKey(ExtraHeaderPrefix+escapeKey(key))] = values
	}
}

// escapeKey makes a key fit for a header's name, which has few characters and no case.
func escapeKey(key string) string {
	var escaped strings.Builder
	for _, c := range []byte(key) {
		if 'a' <= c && c <= 'z' || '0' <= c && c <= '9' || c == '-' || c == '.' || c == '_' {
			escaped.WriteByte(c)
		} else {
			fmt.Fprintf(&escaped, "%%%02X", c)
		}
	}
	return escaped.String()
}
