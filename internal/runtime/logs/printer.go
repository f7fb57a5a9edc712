package logs

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"math"
	"time"

	"github.com/proa-project/proa/internal/runtime"
)

// timestampLayout keeps trailing zeros, so that lines align.
const timestampLayout = "2006-01-02T15:04:05.000000000Z07:00"

var errLimitReached = errors.New("the limit of bytes is reached")

// printer turns entries in the CRI format back into output.
type printer struct {
	out        *bufio.Writer
	options    runtime.LogOptions
	remaining  int64
	unfinished []byte // The start of an entry that is still being written.
	midLine    bool
}

func newPrinter(out io.Writer, options runtime.LogOptions) *printer {
	p := &printer{out: bufio.NewWriter(out), options: options, remaining: math.MaxInt64}
	if options.LimitBytes != nil {
		p.remaining = max(*options.LimitBytes, 0)
	}
	return p
}

// print copies all the entries that are there now.
func (p *printer) print(entries *bufio.Reader) error {
	for {
		entry, err := entries.ReadBytes('\n')
		p.unfinished = append(p.unfinished, entry...)
		if errors.Is(err, io.EOF) {
			return p.out.Flush()
		}
		if err == nil {
			err = p.printEntry(p.unfinished)
		}
		if err != nil {
			return errors.Join(err, p.out.Flush())
		}
		p.unfinished = p.unfinished[:0]
	}
}

// printEntry passes over an entry that is damaged, as a full disk or a power cut leaves one.
func (p *printer) printEntry(entry []byte) error {
	fields := bytes.SplitN(entry, []byte(" "), 4)
	var at time.Time
	if wanted := len(fields) == 4 && at.UnmarshalText(fields[0]) == nil && !at.Before(p.options.Since); !wanted {
		return nil
	}
	text, partial := fields[3], string(fields[2]) == "P"
	if partial {
		text = text[:len(text)-1]
	}
	if p.options.Timestamps && !p.midLine {
		text = append([]byte(at.Format(timestampLayout)+" "), text...)
	}
	p.midLine = partial
	n, err := p.out.Write(text[:min(int64(len(text)), p.remaining)])
	if p.remaining -= int64(n); err == nil && p.remaining == 0 {
		return errLimitReached
	}
	return err
}
