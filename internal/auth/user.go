// Package auth says who a caller is and what it may do.
package auth

import (
	"crypto/x509"
	"slices"
)

// The groups that mean something to the server.
const (
	GroupMasters         = "system:masters"
	GroupNodes           = "system:nodes"
	GroupAuthenticated   = "system:authenticated"
	GroupUnauthenticated = "system:unauthenticated"
)

// User is an authenticated caller.
type User struct {
	Name   string
	Groups []string
}

// Anonymous is a caller without credentials.
var Anonymous = &User{Name: "system:anonymous", Groups: []string{GroupUnauthenticated}}

// In reports whether the user belongs to a group.
func (u *User) In(group string) bool { return slices.Contains(u.Groups, group) }

// FromCertificate returns the user that a verified client certificate names.
func FromCertificate(certificate *x509.Certificate) *User {
	groups := append(slices.Clone(certificate.Subject.Organization), GroupAuthenticated)
	return &User{Name: certificate.Subject.CommonName, Groups: groups}
}

// Node returns the identity of a node's agent.
func Node(name string) *User {
	return &User{Name: "system:node:" + name, Groups: []string{GroupNodes, GroupAuthenticated}}
}

// Controller returns the identity of a built-in controller.
func Controller(name string) *User {
	return &User{
		Name:   "system:serviceaccount:kube-system:" + name,
		Groups: []string{"system:serviceaccounts", "system:serviceaccounts:kube-system", GroupAuthenticated},
	}
}
