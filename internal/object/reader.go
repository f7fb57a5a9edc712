package object

// Reader reads objects as they are stored. What it returns is shared and must not be changed.
type Reader interface {
	// Get returns nil if there is no such object.
	Get(collection Resource, key Key) Object
	// List returns objects in key order.
	List(collection Resource, q Query) []Object
}
