package supervisor

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/proa-project/proa/internal/runtime/logs/rotation"
)

const (
	// maxEntry is where a long line is split.
	maxEntry = 16 << 10
	// drainTimeout bounds the wait for output that a container's orphans hold open.
	drainTimeout = time.Second
)

// Buffers are borrowed only while there is output, so a quiet container holds none.
var buffers = sync.Pool{New: func() any { return new([32 << 10]byte) }}

// The streams of a container's output.
const stdout, stderr = 0, 1

// containerLog copies a container's streams into its log, and to attached clients.
type containerLog struct {
	Log
	streams []*os.File
	copying sync.WaitGroup

	mu       sync.Mutex
	file     *os.File
	size     int64
	failing  bool
	closed   bool
	attached []*attachment
}

func createLog(log Log) (*containerLog, error) {
	l := &containerLog{Log: log}
	if log.Path == "" {
		return l, nil
	}
	return l, l.open()
}

func (l *containerLog) open() error {
	file, err := os.OpenFile(l.Path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC|os.O_APPEND, 0o640)
	if err != nil {
		return err
	}
	closeAll(l.file)
	l.file, l.size = file, 0
	return nil
}

func (l *containerLog) close() {
	l.mu.Lock()
	defer l.mu.Unlock()
	closeAll(l.file)
	l.closed = true
	for _, a := range l.attached {
		a.finish()
	}
}

func (l *containerLog) collect(which int, stream *os.File) {
	name := [...]string{stdout: "stdout", stderr: "stderr"}[which]
	l.streams = append(l.streams, stream)
	l.copying.Go(func() {
		var unfinished []byte
		for open := true; open; {
			err := whenReadable(stream, func(fd int) error {
				buffer := buffers.Get().(*[32 << 10]byte)
				defer buffers.Put(buffer)
				n, err := unix.Read(fd, buffer[:])
				if n > 0 {
					l.share(which, buffer[:n])
					unfinished = l.write(name, append(unfinished, buffer[:n]...), false)
				}
				open = n != 0
				return err
			})
			open = open && err == nil
		}
		l.write(name, unfinished, true)
	})
}

// drain waits until all that the container wrote is in the log.
func (l *containerLog) drain() {
	timer := time.AfterFunc(drainTimeout, func() { closeAll(l.streams...) })
	defer timer.Stop()
	l.copying.Wait()
}

// write logs the whole lines in output, and returns the rest. If the disk is full, output
// is lost: the container must not be held up.
func (l *containerLog) write(stream string, output []byte, last bool) (rest []byte) {
	l.mu.Lock()
	defer l.mu.Unlock()
	entries, rest := formatEntries(time.Now(), stream, output, last)
	if len(entries) == 0 || l.Path == "" {
		return rest
	}
	err := l.append(entries)
	if err != nil && !l.failing {
		complain(err)
	}
	l.failing = err != nil
	return rest
}

// append rotates only when there is more to write, so that the newest file is never empty.
func (l *containerLog) append(entries []byte) error {
	if l.MaxBytes > 0 && l.size >= l.MaxBytes {
		// It may be renamed already, if open failed last time.
		if _, err := rotation.Rotate(l.Path, l.MaxFiles, time.Now()); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		if err := l.open(); err != nil {
			return err
		}
	}
	n, err := l.file.Write(entries)
	if err != nil { // Half an entry would spoil the next one.
		n = bytes.LastIndexByte(entries[:n], '\n') + 1
		err = errors.Join(err, l.file.Truncate(l.size+int64(n)))
	}
	l.size += int64(n)
	return err
}

func formatEntries(now time.Time, stream string, output []byte, last bool) (entries, rest []byte) {
	prefix := now.UTC().Format(time.RFC3339Nano) + " " + stream
	for len(output) > 0 {
		text, _, full := bytes.Cut(output[:min(len(output), maxEntry)], []byte("\n"))
		if !full && !last && len(text) < maxEntry {
			return entries, bytes.Clone(output)
		}
		output = output[len(text):]
		tag := " P "
		if full {
			tag, text, output = " F ", bytes.TrimSuffix(text, []byte("\r")), output[1:]
		}
		entries = append(append(append(append(entries, prefix...), tag...), text...), '\n')
	}
	return entries, nil
}
