package supervisor

import (
	"bytes"
	"os"
	"path/filepath"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// maxLogSize is where a log is set aside. One earlier file is kept.
	maxLogSize = 10 << 20
	// maxEntry is where a long line is split.
	maxEntry = 16 << 10
	// drainTimeout bounds the wait for output that a container's orphans hold open.
	drainTimeout = time.Second
)

// Buffers are borrowed only while there is output, so a quiet container holds none.
var buffers = sync.Pool{New: func() any { return new([32 << 10]byte) }}

// LogFiles returns the paths of the log in a container's directory. Each line has the CRI
// format: a time, the stream, F for a full line or P for part of one, and the text. When
// current grows too large it is renamed to previous, and then made anew.
func LogFiles(dir string) (previous, current string) {
	return filepath.Join(dir, previousLog), filepath.Join(dir, logFile)
}

// containerLog copies a container's streams into its log.
type containerLog struct {
	dir     string
	streams []*os.File
	copying sync.WaitGroup

	mu      sync.Mutex
	file    *os.File
	size    int
	failing bool
}

func createLog(dir string) (*containerLog, error) {
	l := &containerLog{dir: dir}
	return l, l.open()
}

func (l *containerLog) open() error {
	_, current := LogFiles(l.dir)
	file, err := os.OpenFile(current, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	closeAll(l.file)
	l.file, l.size = file, 0
	return nil
}

func (l *containerLog) close() { closeAll(l.file) }

func (l *containerLog) collect(name string, stream *os.File) {
	l.streams = append(l.streams, stream)
	l.copying.Go(func() {
		var unfinished []byte
		for open := true; open; {
			err := whenReadable(stream, func(fd int) error {
				buffer := buffers.Get().(*[32 << 10]byte)
				defer buffers.Put(buffer)
				n, err := unix.Read(fd, buffer[:])
				if n > 0 {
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
	if len(entries) == 0 {
		return rest
	}
	var err error
	if l.size >= maxLogSize {
		previous, current := LogFiles(l.dir)
		_ = os.Rename(current, previous) // It may be renamed already, if open failed last time.
		err = l.open()
	}
	if err == nil {
		_, err = l.file.Write(entries)
		l.size += len(entries)
	}
	if err != nil && !l.failing {
		complain(err)
	}
	l.failing = err != nil
	return rest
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
