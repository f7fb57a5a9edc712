// Package refs follows the references of routes to Services, their endpoints and certificates,
// and says why when one leads nowhere.
package refs

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/proa-project/proa/internal/client"
	"github.com/proa-project/proa/internal/network/router/table"
	"github.com/proa-project/proa/internal/object"
)

// Controller is the name by which classes choose the router, and Class the one that it makes.
const (
	Controller = "proa.dev/router"
	Class      = "proa"
)

// Why something that may well exist cannot be a backend.
var (
	ErrKind         = errors.New("the backend is not a Service")
	ErrExternalName = errors.New("is of type ExternalName, which could lead the router anywhere")
	ErrProtocol     = errors.New("has a protocol that the router does not speak to backends")
)

// Warning says what is wrong with an object, or what about it is not acted on.
type Warning struct {
	Object          object.Object
	Reason, Message string
}

// Resolver reads what routes refer to.
type Resolver struct {
	object.Reader
	// Keys, if set, saves parsing a Secret again.
	Keys Keys
}

// Keys holds parsed Secrets.
type Keys map[object.Key]parsed

type parsed struct {
	version     string
	certificate *tls.Certificate
	err         error
}

// Get returns an object of a built-in type, or nil.
func Get[T object.Object](r object.Reader, key object.Key) T {
	obj, _ := r.Get(client.ResourceOf[T](), key).(T)
	return obj
}

// List returns the objects of a built-in type that a query selects.
func List[T object.Object](r object.Reader, q object.Query) (objects []T) {
	for _, obj := range r.List(client.ResourceOf[T](), q) {
		objects = append(objects, obj.(T))
	}
	return objects
}

// Target finds a Service's port, by its name if one is given and otherwise by its number.
func (r Resolver) Target(key object.Key, name string, number int32) (table.Target, error) {
	service := Get[*corev1.Service](r, key)
	switch {
	case service == nil:
		return table.Target{}, fmt.Errorf("the Service %s does not exist", key)
	case service.Spec.Type == corev1.ServiceTypeExternalName:
		return table.Target{}, fmt.Errorf("the Service %s %w", key, ErrExternalName)
	}
	spelled := cmp.Or(name, strconv.Itoa(int(number)))
	for _, port := range service.Spec.Ports {
		if cmp.Or(port.Protocol, corev1.ProtocolTCP) != corev1.ProtocolTCP || name != "" && port.Name != name || name == "" && port.Port != number {
			continue
		}
		target := table.Target{Service: key, Port: port.Name}
		switch protocol := ptr.Deref(port.AppProtocol, ""); protocol {
		case "kubernetes.io/h2c", "h2c", "grpc":
			target.H2C = true
		case "kubernetes.io/wss", "https":
			return target, fmt.Errorf("port %s of the Service %s %w: %s", spelled, key, ErrProtocol, protocol)
		}
		return target, nil
	}
	return table.Target{}, fmt.Errorf("the Service %s has no TCP port %s", key, spelled)
}

// Certificate returns the certificate and key in a Secret.
func (r Resolver) Certificate(key object.Key) (*tls.Certificate, error) {
	secret := Get[*corev1.Secret](r, key)
	if secret == nil {
		return nil, fmt.Errorf("the Secret %s does not exist", key)
	}
	known, found := r.Keys[key]
	if !found || known.version != secret.ResourceVersion {
		known = parsed{version: secret.ResourceVersion}
		if pair, err := tls.X509KeyPair(secret.Data[corev1.TLSCertKey], secret.Data[corev1.TLSPrivateKeyKey]); err != nil {
			known.err = fmt.Errorf("the Secret %s holds no usable tls.crt and tls.key: %w", key, err)
		} else {
			known.certificate = &pair
		}
		if r.Keys != nil {
			r.Keys[key] = known
		}
	}
	return known.certificate, known.err
}

// ByAge orders objects as they win a conflict: the oldest first, and then by namespace and name.
func ByAge[T object.Object](a, b T) int {
	if order := a.GetCreationTimestamp().Compare(b.GetCreationTimestamp().Time); order != 0 {
		return order
	}
	return cmp.Compare(object.KeyOf(a).String(), object.KeyOf(b).String())
}

// TrueFirst orders two truth values.
func TrueFirst(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return -1
	}
	return 1
}
