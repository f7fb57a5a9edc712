package supervisor

import (
	"syscall"
	"time"
)

// version changes when a running supervisor and a newer Proa would misunderstand each
// other. Adding a field, or an operation that may be ignored, does not change it.
// The hello and quit messages never change.
const version = 1

// Files in a process's directory.
const (
	// PIDFile is where the launcher must write the ID of the process it leaves behind.
	PIDFile = "pid"

	consoleFile = "console"
	exitFile    = "exit.json"
)

// Process describes a container, or a command to run in one.
type Process struct {
	ID string `json:"id"`
	// Dir is the process's own directory, which must exist.
	Dir string `json:"dir"`
	// Launcher is a command that starts the process and exits, such as `crun run --detach`.
	// For a terminal, --console-socket and a path are put before its last word.
	Launcher []string `json:"launcher"`
	// Enter lists the "tasks" files of the v1 cgroups that the launcher is born in, and
	// Leave those that the thread which starts it then returns to.
	Enter []string `json:"enter,omitempty"`
	Leave []string `json:"leave,omitempty"`
	// Attached is set if the client has the process's streams. Such a process has no log
	// and no record, and is killed when the client goes.
	Attached bool `json:"attached,omitempty"`
	Terminal bool `json:"terminal,omitempty"`
	// Log is where a container's output goes. With no path it is dropped.
	Log Log `json:"log,omitzero"`
	// OpenStdin gives a container an input that never ends, instead of an empty one.
	OpenStdin bool `json:"openStdin,omitempty"`
}

// Log is a file in the CRI format, in a directory that exists. It is rotated at MaxBytes,
// unless that is zero.
type Log struct {
	Path     string `json:"path"`
	MaxBytes int64  `json:"maxBytes"`
	MaxFiles int    `json:"maxFiles"`
}

// Exit says how a process ended.
type Exit struct {
	// Code is the exit status, or 128 plus the signal that killed it.
	Code int32     `json:"code"`
	At   time.Time `json:"at"`
	// StartError is set if the process never ran, or an attachment failed.
	StartError string `json:"startError,omitempty"`
}

type operation string

// On each connection the supervisor first sends hello, a keep for each socket it holds, a
// running for each container, and ready. It answers a start or an attach with started,
// unless that fails, and in either case with exited at the end.
const (
	opHello   operation = "hello"
	opRunning operation = "running"
	opReady   operation = "ready"
	opStarted operation = "started" // Carries a terminal, or an attachment's input.
	opExited  operation = "exited"

	opStart   operation = "start"  // Carries the three streams of an attached process.
	opAttach  operation = "attach" // Carries pipes for the output and the error.
	opSignal  operation = "signal"
	opKeep    operation = "keep"    // Carries the socket.
	opAppoint operation = "appoint" // Carries the executable of a stand-in.
	opQuit    operation = "quit"
)

// message is one packet, in either direction.
type message struct {
	Op         operation      `json:"op"`
	ID         string         `json:"id,omitempty"`
	Version    int            `json:"version,omitempty"`
	PID        int            `json:"pid,omitempty"`
	Signal     syscall.Signal `json:"signal,omitempty"`
	Process    *Process       `json:"process,omitempty"`
	Attachment *Attachment    `json:"attachment,omitempty"`
	StandIn    *StandIn       `json:"standIn,omitempty"`
	Exit       *Exit          `json:"exit,omitempty"`
}
