package dns

import (
	"bufio"
	"context"
	"errors"
	"io"
	"os"
	"sync"
	"time"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/proa-project/proa/internal/client"
	"github.com/proa-project/proa/internal/loop"
	"github.com/proa-project/proa/internal/object"
)

// A journal is the header, and then protobuf fields that each hold an entry. A field's number
// tells the source, and whether the object has gone. The last word on an object counts.
const journalHeader = "proa dns 1\n"

func fieldOf(source int, gone bool) protowire.Number {
	if gone {
		return protowire.Number(2*source + 2)
	}
	return protowire.Number(2*source + 1)
}

func meaningOf(field protowire.Number) (source int, gone bool) {
	return int(field-1) / 2, field%2 == 0
}

const (
	// firstWriteDelay keeps a journal out of the way of the node's start.
	firstWriteDelay = 250 * time.Millisecond
	// slack is how far a journal may grow beyond twice its size, before it is written anew.
	slack = 256 << 10
)

// journal keeps what a zone reads in a file, for a stand-in. Changes are appended, so that their
// cost does not grow with the cluster. Nothing is synced, since no Pod survives a power cut.
type journal struct {
	path string

	mu sync.Mutex // guards the rest
	// room is how many bytes may yet be appended. There is none until a write has succeeded.
	room   int
	closed bool
}

// follow keeps the journal current, as part of a component that calls changed for each change.
func (j *journal) follow(env *loop.Env) (changed func(subject)) {
	var due time.Time
	var dirty map[subject]bool // nil until the first write, which takes everything
	// With one key, all that changes during a write goes into the next.
	const key = "journal"
	queue := loop.NewQueue(env, func(string) loop.Plan {
		if due.IsZero() {
			due = env.Now().Add(firstWriteDelay)
		}
		if dirty == nil && env.Now().Before(due) {
			return loop.Plan{WakeAt: due}
		}
		batch := dirty
		dirty = map[subject]bool{}
		return loop.Do(loop.Effect(func(context.Context) error { return j.note(env.Reader, batch) }))
	})
	queue.MaxBackOff = time.Minute
	queue.Add(key)
	return func(s subject) {
		if dirty != nil {
			dirty[s] = true
			queue.Add(key)
		}
	}
}

// note records what some objects are now. A nil batch stands for all.
func (j *journal) note(reader client.Reader, batch map[subject]bool) error {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.closed {
		return nil
	}
	if j.room <= 0 || batch == nil {
		return j.rewrite(reader)
	}
	size, err := writeTo(j.path, os.O_APPEND, func(w io.Writer) error {
		for s := range batch {
			if err := writeEntry(w, s, reader.Get(sources[s.source].resource, s.key)); err != nil {
				return err
			}
		}
		return nil
	})
	if j.room -= size; err != nil {
		j.room = 0 // Nothing can follow half an entry.
	}
	return err
}

// close records the last state, of which the component may not have heard. Without a reader
// it leaves the file as it is.
func (j *journal) close(reader client.Reader) error {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.closed = true; reader == nil {
		return nil
	}
	return j.rewrite(reader)
}

func (j *journal) rewrite(reader client.Reader) error {
	j.room = 0
	unfinished := j.path + ".new"
	size, err := writeTo(unfinished, os.O_CREATE|os.O_TRUNC, func(w io.Writer) error {
		if _, err := io.WriteString(w, journalHeader); err != nil {
			return err
		}
		for i, source := range sources {
			for _, obj := range reader.List(source.resource, object.Query{}) {
				if err := writeEntry(w, subject{i, object.KeyOf(obj)}, obj); err != nil {
					return err
				}
			}
		}
		return nil
	})
	if err == nil {
		err = os.Rename(unfinished, j.path)
	}
	if err != nil {
		_ = os.Remove(unfinished) // It may never have been made.
		return err
	}
	j.room = size + slack
	return nil
}

// writeTo returns how many bytes the file has gained.
func writeTo(path string, flags int, write func(io.Writer) error) (int, error) {
	file, err := os.OpenFile(path, os.O_WRONLY|flags, 0o600)
	if err != nil {
		return 0, err
	}
	counted := &counter{Writer: file}
	buffered := bufio.NewWriter(counted)
	if err = write(buffered); err == nil {
		err = buffered.Flush()
	}
	return counted.bytes, errors.Join(err, file.Close())
}

type counter struct {
	io.Writer
	bytes int
}

func (c *counter) Write(data []byte) (int, error) {
	c.bytes += len(data)
	return c.Writer.Write(data)
}

// writeEntry takes nil for an object that has gone.
func writeEntry(w io.Writer, s subject, obj object.Object) error {
	var e entry
	if obj == nil {
		e = sources[s.source].empty()
	} else {
		e = sources[s.source].essence(obj)
	}
	e.SetNamespace(s.key.Namespace)
	e.SetName(s.key.Name)
	data, err := e.Marshal()
	if err == nil {
		_, err = w.Write(protowire.AppendBytes(protowire.AppendTag(nil, fieldOf(s.source, obj == nil), protowire.BytesType), data))
	}
	return err
}
