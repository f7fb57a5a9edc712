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

	"gopkg.in/natefinch/lumberjack.v2"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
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
	// It makes files 0600, and a rotated file's successor like it.
	file := &lumberjack.Logger{
		Filename: o.logPath, MaxSize: cmp.Or(o.maxSize, math.MaxInt32), MaxBackups: o.maxBackups, MaxAge: o.maxAge, Compress: o.compress,
	}
	// It would move aside whatever it cannot open, even a directory.
	if existing, err := os.OpenFile(o.logPath, os.O_WRONLY|os.O_APPEND, 0); err == nil {
		defer func() { _ = existing.Close() }() // nothing was written
	} else if !errors.Is(err, os.ErrNotExist) {
		return nil, err
	}
	_, err := file.Write(nil)
	return &logFile{out: file, file: file}, err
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
	url     string
	client  *http.Client
	backoff time.Duration
}

func openWebhook(o Options) (*webhook, error) {
	file, err := (&clientcmd.ClientConfigLoadingRules{ExplicitPath: o.webhookFile}).Load()
	if err != nil {
		return nil, err
	}
	config, err := clientcmd.NewDefaultClientConfig(*file, &clientcmd.ConfigOverrides{}).ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, errors.New("current-context must lead to a cluster with a server")
	} else if err != nil {
		return nil, err
	}
	config.Timeout = webhookTimeout
	client, err := rest.HTTPClientFor(config)
	if err != nil {
		return nil, err
	}
	client.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	return &webhook{url: config.Host, client: client, backoff: o.backoff}, nil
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
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, w.url, bytes.NewReader(body))
	if err != nil {
		return false, err
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := w.client.Do(request)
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
	utilnet.CloseIdleConnectionsFor(w.client.Transport)
	return nil
}
