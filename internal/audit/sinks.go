package audit

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"os"
	"sync"
	"time"

	"github.com/DeRuina/timberjack"

	"github.com/proa-project/proa/internal/configfile"
)

type logFile struct {
	mu  sync.Mutex
	out io.Writer
	// file is nil for standard output.
	file io.Closer
}

func openLog(o Options) (*logFile, error) {
	if o.logPath == "-" {
		return &logFile{out: os.Stdout}, nil
	}
	file := &timberjack.Logger{
		Filename: o.logPath, FileMode: 0o600, MaxSize: cmp.Or(o.maxSize, math.MaxInt32), MaxBackups: o.maxBackups, MaxAge: o.maxAge,
	}
	if o.compress {
		file.Compression = "gzip"
	}
	// It would move aside whatever it cannot open, even a directory.
	if existing, err := os.OpenFile(o.logPath, os.O_WRONLY|os.O_APPEND, 0); err == nil {
		defer func() { _ = existing.Close() }() // nothing was written
		if found, err := existing.Stat(); err == nil {
			file.FileMode = found.Mode().Perm() // its owner may have let a collector in
		}
	} else if !errors.Is(err, os.ErrNotExist) {
		return nil, err
	}
	if _, err := file.Write(nil); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return &logFile{out: file, file: file}, nil
}

func (l *logFile) write(_ context.Context, events [][]byte) (err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, event := range events {
		_, failed := l.out.Write(event)
		err = cmp.Or(err, failed)
	}
	return err
}

func (l *logFile) close() error {
	if l.file == nil {
		return nil
	}
	return l.file.Close()
}

const (
	webhookTimeout  = 30 * time.Second
	webhookAttempts = 5
)

type webhook struct {
	server  *configfile.Webhook
	backoff time.Duration
}

func openWebhook(o Options) (*webhook, error) {
	server, err := configfile.ReadWebhook(o.webhookFile, webhookTimeout)
	return &webhook{server, o.backoff}, err
}

func (w *webhook) write(ctx context.Context, events [][]byte) error {
	body := fmt.Appendf(nil, `{"kind":"EventList","apiVersion":"audit.k8s.io/v1","metadata":{},"items":[%s]}`, bytes.Join(events, []byte(",")))
	for attempt, wait := 1, w.backoff; ; attempt, wait = attempt+1, wait*3/2 {
		again, err := w.post(ctx, body)
		if !again || attempt == webhookAttempts {
			return err
		}
		select {
		case <-time.After(wait):
		case <-ctx.Done():
			return err
		}
	}
}

func (w *webhook) post(ctx context.Context, body []byte) (again bool, err error) {
	response, err := w.server.Post(ctx, body)
	if err != nil {
		return true, err
	}
	_ = response.Body.Close() // only the code matters
	if code := response.StatusCode; code >= http.StatusMultipleChoices {
		return code == http.StatusTooManyRequests || code >= http.StatusInternalServerError, fmt.Errorf("it answered %s", response.Status)
	}
	return false, nil
}

func (w *webhook) close() error {
	w.server.Close()
	return nil
}
