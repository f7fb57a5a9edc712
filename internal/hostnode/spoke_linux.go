package hostnode

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/exec"
	"syscall"
	"time"

	"k8s.io/klog/v2"

	"github.com/proa-project/proa/internal/datadir"
	"github.com/proa-project/proa/internal/join"
	"github.com/proa-project/proa/internal/node/kubeletconfig"
)

// spokeName, as argv[0], makes this executable one of several nodes on a machine. It answers on
// its standard output, and ends with its standard input: so it never outlives its control plane.
const spokeName = "proa-node"

// task is what such a process is to do: run its node, or with Stop shut it down.
type task struct {
	Root, Name, KubeletConfig string
	Shares                    int
	Stop                      bool
}

func init() {
	if len(os.Args) != 2 || os.Args[0] != spokeName {
		return
	}
	answer := func(err error) {
		if err != nil {
			fmt.Print(err)
		} else {
			fmt.Print(fine)
		}
		_ = os.Stdout.Close() // nobody may be listening
	}
	var t task
	err := json.Unmarshal([]byte(os.Args[1]), &t)
	if err == nil {
		err = t.perform(answer)
	}
	answer(err)
	syscall.Exit(0)
}

const fine = "ok"

func (t task) perform(answer func(error)) error {
	klog.SetSlogLogger(slog.New(slog.DiscardHandler))
	log := slog.New(slog.NewTextHandler(os.Stderr, nil)).With("node", t.Name)
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin)
		cancel()
	}()
	whole, err := datadir.Open(t.Root)
	if err != nil {
		return err
	}
	dir := whole.Node(t.Name)
	release, err := lockOnceFree(dir)
	if err != nil {
		return err
	}
	defer release()
	if t.Stop {
		return stopNode(ctx, dir, log)
	}

	n := &Node{settings: kubeletconfig.Default(), shared: whole}
	if t.KubeletConfig != "" {
		if n.settings, _, err = kubeletconfig.Read(t.KubeletConfig); err != nil {
			return err
		}
	}
	record, err := join.Load(dir.Path(datadir.Credential))
	if err != nil {
		return err
	}
	running, err := startRemote(ctx, dir, record, n, placement{site: spoke, exposed: true}, t.Shares, log)
	if err != nil {
		return err
	}
	answer(nil)
	<-ctx.Done()
	return running.Close()
}

// lockOnceFree waits for the node of a control plane that was killed to notice that.
func lockOnceFree(dir *datadir.Dir) (release func(), err error) {
	const pause, tries = 10 * time.Millisecond, 3000
	for range tries {
		if release, err = dir.Lock(); !errors.Is(err, datadir.ErrInUse) {
			break
		}
		time.Sleep(pause)
	}
	return release, err
}

// begin returns once a process has answered the task. That ends when ctx does, and wait waits for it.
func (t task) begin(ctx context.Context, in namespaces) (wait func(), err error) {
	text, err := json.Marshal(t)
	if err != nil {
		return nil, err
	}
	// It has a process group of its own, so that Ctrl-C reaches only the control plane.
	command := &exec.Cmd{Path: "/proc/self/exe", Args: []string{spokeName, string(text)}, Stderr: os.Stderr, SysProcAttr: &syscall.SysProcAttr{Setpgid: true}}
	input, err := command.StdinPipe()
	if err != nil {
		return nil, err
	}
	output, err := command.StdoutPipe()
	if err == nil {
		err = in.within(command.Start)
	}
	if err != nil {
		return nil, fmt.Errorf("node %s: %w", t.Name, err)
	}
	forget := context.AfterFunc(ctx, func() { _ = input.Close() })
	wait = func() {
		_ = command.Wait() // its answer says more than its exit code
		forget()
	}
	if answer, _ := io.ReadAll(output); string(answer) != fine {
		if wait(); len(answer) == 0 {
			return nil, fmt.Errorf("node %s: %v", t.Name, command.ProcessState)
		}
		return nil, fmt.Errorf("node %s: %s", t.Name, answer)
	}
	return wait, nil
}
