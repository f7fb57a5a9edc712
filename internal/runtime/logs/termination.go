package logs

import (
	"context"
	"errors"
	"io"
	"os"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/proa-project/proa/internal/runtime"
)

// How much of a termination message is kept, and how much of a log stands in for one.
const (
	maxMessageBytes  = 4096
	maxFallbackLines = 80
	maxFallbackBytes = 2048
)

// CreateMessageFile makes the file that is bound at a container's terminationMessagePath.
// Any user may write to it, so its directory should be private.
func CreateMessageFile(path string) error {
	if err := os.WriteFile(path, nil, 0o600); err != nil {
		return err
	}
	return os.Chmod(path, 0o666)
}

// TerminationMessage returns the end of what a container left in its message file. If that
// is nothing, the container failed, and its policy says so, it returns the end of its log.
func TerminationMessage(file, log string, policy corev1.TerminationMessagePolicy, exitCode int32) string {
	message := fileEnd(file)
	if message == "" && exitCode != 0 && policy == corev1.TerminationMessageFallbackToLogsOnError {
		var output strings.Builder
		// Part of a log is better than none.
		_ = Copy(context.Background(), log, runtime.LogOptions{TailLines: new(int64(maxFallbackLines))}, nil, &output)
		message = strings.Clone(output.String()[max(output.Len()-maxFallbackBytes, 0):])
	}
	return strings.ToValidUTF8(message, "?")
}

// fileEnd returns nothing for what is not a plain file, such as a symbolic link.
func fileEnd(path string) string {
	seen, err := os.Lstat(path)
	if err != nil || !seen.Mode().IsRegular() || seen.Size() == 0 {
		return ""
	}
	file, err := os.Open(path)
	if err != nil {
		return ""
	}
	defer func() { _ = file.Close() }()
	if opened, err := file.Stat(); err != nil || !os.SameFile(seen, opened) {
		return ""
	}
	text := make([]byte, maxMessageBytes)
	n, err := file.ReadAt(text, max(seen.Size()-maxMessageBytes, 0))
	if err != nil && !errors.Is(err, io.EOF) {
		return ""
	}
	return string(text[:n])
}
