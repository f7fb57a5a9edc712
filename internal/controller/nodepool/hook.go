package nodepool

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// Provider makes the machines of nodes. Either call may be repeated, and is made in an effect.
type Provider interface {
	// Add returns once the machine is on its way.
	Add(ctx context.Context, node *corev1.Node) error
	// Remove succeeds if there is no such machine.
	Remove(ctx context.Context, node *corev1.Node) error
}

// hook is a program that is run as `PROGRAM add|remove NODE`, with the Node on its input.
type hook string

func (h hook) Add(ctx context.Context, node *corev1.Node) error { return h.run(ctx, "add", node) }

func (h hook) Remove(ctx context.Context, node *corev1.Node) error { return h.run(ctx, "remove", node) }

func (h hook) run(ctx context.Context, verb string, node *corev1.Node) error {
	input, err := json.Marshal(node)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, provisionPatience) //nolint:forbidigo // the program is outside the process
	defer cancel()
	// A file, since what the program leaves running would hold a pipe open.
	output, err := os.CreateTemp("", "proa-hook-")
	if err != nil {
		return err
	}
	defer func() { _, _ = output.Close(), os.Remove(output.Name()) }()
	command := exec.CommandContext(ctx, string(h), verb, node.Name)
	command.Stdin, command.Stdout, command.Stderr, command.WaitDelay = bytes.NewReader(input), output, output, time.Second
	command.Env = append(os.Environ(), "PROA_POOL="+node.Labels[Label], "PROA_ZONE="+node.Labels[corev1.LabelTopologyZone])
	endWhole(command)
	if err := command.Run(); err != nil && !errors.Is(err, exec.ErrWaitDelay) {
		return fmt.Errorf("%s %s %s: %w: %s", h, verb, node.Name, err, lastWords(output))
	}
	return nil
}

func lastWords(file *os.File) []byte {
	const most = 500
	end, _ := file.Seek(0, io.SeekEnd) // without them, the error still stands
	words := make([]byte, min(end, most))
	_, _ = file.ReadAt(words, end-int64(len(words)))
	return bytes.ToValidUTF8(bytes.TrimSpace(words), nil)
}
