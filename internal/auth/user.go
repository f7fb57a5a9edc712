// Package auth holds what authentication and authorization speak of: users, their
// certificates, and what they ask to do.
package auth

import (
	"slices"
	"strings"

	authenticationv1 "k8s.io/api/authentication/v1"

	"github.com/proa-project/proa/internal/object"
)

// The groups that mean something to the server.
const (
	GroupMasters         = "system:masters"
	GroupNodes           = "system:nodes"
	GroupServiceAccounts = "system:serviceaccounts"
	GroupAuthenticated   = "system:authenticated"
	GroupUnauthenticated = "system:unauthenticated"
)

const (
	nodePrefix    = "system:node:"
	accountPrefix = "system:serviceaccount:"
)

// User is an authenticated caller. It is shared, and never changes.
type User struct {
	Name, UID string
	Groups    []string
	Extra     map[string][]string
}

var (
	// Anonymous is a caller without credentials.
	Anonymous = &User{Name: "system:anonymous", Groups: []string{GroupUnauthenticated}}
	// Server is the API server, in what it does for itself.
	Server = &User{Name: "system:apiserver", Groups: []string{GroupMasters, GroupAuthenticated}}
	// ControllerManager is the controllers as a whole.
	ControllerManager = &User{Name: "system:kube-controller-manager", Groups: []string{GroupAuthenticated}}
)

// In reports whether the user belongs to a group.
func (u *User) In(group string) bool { return slices.Contains(u.Groups, group) }

// Info returns the user as the API spells one. It shares nothing with u.
func (u *User) Info() authenticationv1.UserInfo {
	return authenticationv1.UserInfo{Username: u.Name, UID: u.UID, Groups: slices.Clone(u.Groups), Extra: CopyExtra[authenticationv1.ExtraValue](u.Extra)}
}

// CopyExtra copies a user's extra attributes between the types that API groups give them.
func CopyExtra[To, From ~[]string](extra map[string]From) map[string]To {
	if len(extra) == 0 {
		return nil
	}
	copied := make(map[string]To, len(extra))
	for key, values := range extra {
		copied[key] = To(slices.Clone(values))
	}
	return copied
}

// Node returns the identity of a node's agent.
func Node(name string) *User {
	return &User{Name: nodePrefix + name, Groups: []string{GroupNodes, GroupAuthenticated}}
}

// AsNode returns the node whose agent the user is, if it is one.
func (u *User) AsNode() (name string, is bool) {
	name, is = strings.CutPrefix(u.Name, nodePrefix)
	return name, is && u.In(GroupNodes)
}

// Account returns the identity of a ServiceAccount.
func Account(key object.Key) *User {
	return &User{
		Name:   accountPrefix + key.Namespace + ":" + key.Name,
		Groups: []string{GroupServiceAccounts, GroupServiceAccounts + ":" + key.Namespace, GroupAuthenticated},
	}
}

// AccountOf returns the ServiceAccount that a user name stands for, if it stands for one.
func AccountOf(user string) (key object.Key, is bool) {
	rest, prefixed := strings.CutPrefix(user, accountPrefix)
	key.Namespace, key.Name, _ = strings.Cut(rest, ":")
	return key, prefixed && key.Namespace != "" && key.Name != "" && !strings.Contains(key.Name, ":")
}

// Controller returns the identity of a built-in controller.
func Controller(name string) *User { return Account(object.Key{Namespace: "kube-system", Name: name}) }
