// Package runtime is the boundary between the node agent, which decides what should run,
// and whatever runs it.
package runtime

import (
	"context"
	"errors"
	"io"
	"net"
	"net/netip"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
)

// ErrNoSandbox is why a container cannot start once its sandbox has died. The agent then makes that anew.
var ErrNoSandbox = errors.New("the Pod's sandbox is not running")

// Runtime runs one node's Pods. Its methods may be called from any goroutine, though
// calls that change one Pod come one at a time. Stopping or removing what is already gone
// succeeds. A call that fails, or is cut short by a crash, leaves nothing that
// RemoveSandbox would not clear.
type Runtime interface {
	Images
	Meter

	// Version is the node's containerRuntimeVersion, such as "crun://1.27".
	Version() string
	// Features says what the node can do. It is asked often, and must answer at once.
	Features() Features
	// Adopt returns every sandbox that exists, ordered by UID. From then on, each container
	// that it reported as running or that starts later is passed to exited when it ends,
	// possibly before StartContainer has returned. A later call replaces exited.
	Adopt(ctx context.Context, exited func(Container)) ([]Sandbox, error)

	// StartSandbox makes what a Pod's containers share. Called for a stopped sandbox, it
	// makes that anew and keeps the records and logs of the earlier containers.
	StartSandbox(ctx context.Context, spec SandboxSpec) (Sandbox, error)
	// StopSandbox kills what still runs and frees the address. Records and logs stay.
	StopSandbox(ctx context.Context, pod types.UID) error
	// RemoveSandbox stops the sandbox and removes every trace of it.
	RemoveSandbox(ctx context.Context, pod types.UID) error

	// StartContainer returns once the process runs. If the process itself could not be
	// started, the container is returned as exited, with code 128 and reason StartError.
	StartContainer(ctx context.Context, spec ContainerSpec) (Container, error)
	// StopContainer sends the container's stop signal and does not wait.
	StopContainer(ctx context.Context, id string) error
	// KillContainer sends SIGKILL and does not wait.
	KillContainer(ctx context.Context, id string) error
	// RemoveContainer drops an exited container's record, files and log.
	RemoveContainer(ctx context.Context, id string) error

	// Resize gives a running Pod as a whole, and each of its running containers, the CPU and
	// memory that pod states. It refuses a memory limit below what is in use.
	Resize(ctx context.Context, pod *corev1.Pod) error
	// Pin confines a running container to a list of CPUs, such as "0,2-3". Unlike other
	// changes, it may come at any time.
	Pin(ctx context.Context, id, cpus string) error

	// Exec runs a command in a container and returns its exit code. Ending ctx kills it.
	Exec(ctx context.Context, id string, command []string, streams Streams) (int, error)
	// Attach joins streams to a container's own process, until that or ctx ends.
	Attach(ctx context.Context, id string, streams Streams) error
	// Logs writes a container's output. With Follow it returns when the container ends.
	Logs(ctx context.Context, id string, options LogOptions, out io.Writer) error
	// Dial connects to a TCP port on the Pod's own loopback.
	Dial(ctx context.Context, pod types.UID, port int32) (net.Conn, error)
}

// Features is what a node can do that not every node can.
type Features struct {
	// Handlers lists the RuntimeClass handlers. The default has the empty name.
	Handlers []corev1.NodeRuntimeHandler
	AppArmor bool
	// StrictGroups is support for supplementalGroupsPolicy.
	StrictGroups bool
}

// SandboxSpec describes what a Pod's containers share.
type SandboxSpec struct {
	// Pod has its QoS class in its status, and only sysctls that the node allows.
	Pod *corev1.Pod
	// Handler is that of the Pod's RuntimeClass, or empty.
	Handler  string
	Hostname string
	// Hosts returns the content of /etc/hosts, given the Pod's addresses.
	Hosts func(addresses []netip.Addr) []byte
	// ResolvConf is the content of /etc/resolv.conf.
	ResolvConf []byte
}

// Sandbox is a Pod as the runtime knows it.
type Sandbox struct {
	Pod             types.UID
	Namespace, Name string
	// Running is false after StopSandbox or a reboot.
	Running bool
	// Addresses is empty for a Pod on the host's network.
	Addresses []netip.Addr
	// Containers is ordered by name, then attempt.
	Containers []Container
}

// ContainerSpec describes one run of a container. The runtime reads resources and
// security settings from Pod and Container; the other fields are already resolved.
type ContainerSpec struct {
	Pod *corev1.Pod
	// Container is one of Pod's, or an ephemeral container in that form.
	Container *corev1.Container
	// Target, if set, is the ID of a running container whose process namespace it joins.
	Target string
	// CPUs, if set, is the list of those that it may run on.
	CPUs string
	// Attempt counts the runs before this one.
	Attempt int32
	// Note is the agent's own note of what it started, returned in Container.
	Note  string
	Image Image
	// Command and Args replace the image's entrypoint and arguments, as in a Pod.
	Command, Args []string
	// Env holds NAME=value pairs, which override the image's.
	Env     []string
	Mounts  []Mount
	Devices []Device
	// CDIDevices are names such as "example.com/gpu=0", which the host's CDI files explain.
	CDIDevices []string
	// Annotations are a device plugin's words to the runtime.
	Annotations map[string]string
}

// Device shows a device of the host in a container.
type Device struct {
	Source string `json:"source"`
	Target string `json:"target"`
	// Permissions has some of the letters r, w and m.
	Permissions string `json:"permissions"`
}

// Mount binds a path of the host, or of an image, into a container.
type Mount struct {
	// Image, if set, makes Source a relative path in that image, which may be empty.
	Image          *Image
	Source, Target string
	ReadOnly       bool
	// Recursive extends ReadOnly to the mounts below Source.
	Recursive bool
	// Propagation is empty for none.
	Propagation corev1.MountPropagationMode
}

// Container is one run of a Pod's container.
type Container struct {
	// ID is unique on the node and has the form "scheme://id".
	ID      string
	Pod     types.UID
	Name    string
	Attempt int32
	Note    string
	// Image is the name it was started by, and ImageID what that resolved to.
	Image, ImageID string
	StartedAt      time.Time
	// User is who its first process runs as, or nil if that is unknown.
	User *corev1.LinuxContainerUser
	// Outdated is set if it ran in a sandbox that has since been made anew.
	Outdated bool
	// Exit is nil while it runs.
	Exit *Exit
}

// Exit says how a container ended.
type Exit struct {
	Code int32 `json:"code"`
	// Reason is Completed, Error, OOMKilled, StartError or Unknown. Message is why it could not
	// start, or else its termination message, by the container's path and policy.
	Reason  string    `json:"reason"`
	Message string    `json:"message"`
	At      time.Time `json:"at"`
}

// Streams join a client to a process. Those left nil are not attached.
type Streams struct {
	Stdin          io.Reader
	Stdout, Stderr io.Writer
	Terminal       bool
	Resize         <-chan TerminalSize
}

// TerminalSize is in characters.
type TerminalSize struct {
	Width, Height uint16
}

// LogOptions select from a container's output, as in corev1.PodLogOptions.
type LogOptions struct {
	Follow, Timestamps    bool
	Since                 time.Time
	TailLines, LimitBytes *int64
}
