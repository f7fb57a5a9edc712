package kinds

import (
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/proa-project/proa/internal/object"
)

// Catalog is the kinds that a cluster has at one moment. It never changes.
type Catalog struct {
	// Served lists every version of every kind that clients can ask for.
	Served []*Kind
	// Stored lists, for each collection that holds users' objects, the kind they are stored as.
	Stored []*Kind

	byResource map[schema.GroupVersionResource]*Kind
	byName     map[schema.GroupVersionKind]*Kind
	versions   map[object.Resource][]*Kind
}

// NewCatalog indexes kinds, and keeps their order.
func NewCatalog(all []*Kind) *Catalog {
	c := &Catalog{
		byResource: make(map[schema.GroupVersionResource]*Kind, len(all)),
		byName:     make(map[schema.GroupVersionKind]*Kind, len(all)),
		versions:   make(map[object.Resource][]*Kind, len(all)),
	}
	for _, kind := range all {
		collection := kind.Collection()
		c.versions[collection] = append(c.versions[collection], kind)
		if kind.Stored == nil && !kind.Transient && (!kind.Internal || kind.Custom != nil) {
			c.Stored = append(c.Stored, kind)
		}
		if !kind.Internal {
			c.Served = append(c.Served, kind)
			c.byResource[kind.Resource().WithVersion(kind.Version)], c.byName[kind.GroupVersionKind()] = kind, kind
		}
	}
	return c
}

// At returns the kind that is served at a resource and version, or nil.
func (c *Catalog) At(resource schema.GroupVersionResource) *Kind { return c.byResource[resource] }

// Named returns the served kind of that name, or nil.
func (c *Catalog) Named(name schema.GroupVersionKind) *Kind { return c.byName[name] }

// Versions lists the kinds that show one collection, served or not.
func (c *Catalog) Versions(collection object.Resource) []*Kind { return c.versions[collection] }

// StoredAs returns the kind that a collection's objects are stored as, or nil.
func (c *Catalog) StoredAs(collection object.Resource) *Kind {
	if versions := c.versions[collection]; len(versions) > 0 {
		return versions[0].Storage()
	}
	return nil
}
