package oci

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/proa-project/proa/internal/runtime"
)

// attached is a client of a container that echoes its input.
type attached struct {
	keys   *io.PipeWriter
	screen *bufio.Reader
	sizes  chan runtime.TerminalSize
	result chan error
}

func (n *node) attach(ctx context.Context, c runtime.Container) attached {
	input, keys := io.Pipe()
	screen, output := io.Pipe()
	a := attached{keys, bufio.NewReader(screen), make(chan runtime.TerminalSize), make(chan error, 1)}
	go func() {
		a.result <- n.Attach(ctx, c.ID, runtime.Streams{Stdin: input, Stdout: output, Stderr: output, Resize: a.sizes})
		_ = output.Close()
	}()
	return a
}

func (a attached) say(t *testing.T, line string) {
	t.Helper()
	_, err := io.WriteString(a.keys, line+"\n")
	check(t, err)
}

func (a attached) hear(t *testing.T, want string) {
	t.Helper()
	if line, err := a.screen.ReadString('\n'); strings.TrimSpace(line) != want {
		t.Fatalf("heard %q, %v; want %q", line, err, want)
	}
}

func (n *node) startWithInput(words string, once, terminal bool) runtime.Container {
	pod := newPod(words)
	pod.Spec.Containers[0].Stdin, pod.Spec.Containers[0].StdinOnce, pod.Spec.Containers[0].TTY = true, once, terminal
	return n.start(pod)
}

func TestClientsShareAContainer(t *testing.T) {
	n := newNode(t)
	c := n.startWithInput("cat", false, false)
	ctx, leave := context.WithCancel(t.Context())
	defer leave()
	one := n.attach(ctx, c)
	one.say(t, "a")
	one.hear(t, "a")
	two := n.attach(t.Context(), c)
	two.say(t, "b")
	one.hear(t, "b")
	two.hear(t, "b")
	leave()
	check(t, two.keys.Close())
	if errOne, errTwo := <-one.result, <-two.result; !errors.Is(errOne, context.Canceled) || errTwo != nil {
		t.Errorf("they left with %v and %v", errOne, errTwo)
	}

	n.reopen()
	three := n.attach(t.Context(), c)
	three.say(t, "c")
	three.hear(t, "c")
	check(t, errors.Join(n.KillContainer(t.Context(), c.ID), <-three.result))
	n.wait(c)
	expect(t, n.logs(c, runtime.LogOptions{}), "a\nb\nc\n")
	expect(t, fmt.Sprint(<-n.attach(t.Context(), c).result), "not running")
}

func TestStdinOnceAndTerminal(t *testing.T) {
	eachEngine(t, func(t *testing.T, n *node) {
		c := n.startWithInput("cat then warn after", true, false)
		a := n.attach(t.Context(), c)
		a.say(t, "only")
		a.hear(t, "only")
		check(t, a.keys.Close())
		a.hear(t, "after")
		check(t, <-a.result)
		n.expectExit(c, 0, "Completed")

		a = n.attach(t.Context(), n.startWithInput("size", true, true))
		for range 2 { // Once the second is taken, the first is applied.
			a.sizes <- runtime.TerminalSize{Width: 101, Height: 33}
		}
		a.say(t, "")
		a.hear(t, "")
		a.hear(t, "101x33")
		check(t, <-a.result)
	})
}

func TestSlowClientHoldsUpNothing(t *testing.T) {
	n := newNode(t)
	c := n.startWithInput("hear then count 200000", false, false)
	a := n.attach(t.Context(), c)
	a.say(t, "go")
	n.expectExit(c, 0, "Completed")
	expect(t, n.logs(c, runtime.LogOptions{TailLines: new(int64(1))}), "0200000\n")
	_, err := io.Copy(io.Discard, a.screen)
	check(t, err)
	expect(t, fmt.Sprint(<-a.result), "too far behind")
}
