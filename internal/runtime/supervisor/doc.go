// Package supervisor is the one process on a node that outlives Proa, and the client that
// Proa talks to it with. The supervisor is the parent of every container. It writes their
// output to logs, and records how they end. Between runs of Proa it holds sockets open, and
// runs a stand-in that serves them.
//
// The supervisor is this same executable, entered while this package is initialized. Go
// initializes a package as soon as its imports allow, so the package imports little (not
// even net), and the supervisor never pays for the rest of the program. It is empty off
// Linux.
package supervisor
