package engine

import (
	"bytes"
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"net/http"
	"time"

	"github.com/proa-project/proa/internal/network/router/table"
)

// A copy that is past one of these limits is dropped, so that mirrors never hold up the original.
const (
	maxMirrors    = 256
	maxMirrorBody = 1 << 20
	mirrorTimeout = 30 * time.Second
)

// mirror has copies of a request sent once its body has passed.
func (x *exchange) mirror(out *http.Request) {
	var chosen []table.Target
	for _, filters := range x.filters {
		for _, mirror := range filters.Mirrors {
			if rand.Float64() < mirror.Share {
				chosen = append(chosen, mirror.Target)
			}
		}
	}
	if len(chosen) == 0 || out.Header.Get("Upgrade") != "" {
		return
	}
	model := out.Clone(x.engine.ctx)
	send := func(body []byte) {
		for _, target := range chosen {
			select {
			case x.engine.mirrors <- struct{}{}:
				go x.sendCopy(model, body, target)
			default:
			}
		}
	}
	if out.Body == nil {
		send(nil)
		return
	}
	out.Body = &recordedBody{ReadCloser: out.Body, whole: send}
}

func (x *exchange) sendCopy(model *http.Request, body []byte, target table.Target) {
	defer func() { <-x.engine.mirrors }()
	ctx, cancel := context.WithTimeout(model.Context(), mirrorTimeout)
	defer cancel()
	r := model.WithContext(ctx)
	r.Body, r.ContentLength, r.TransferEncoding, r.Trailer = nil, int64(len(body)), nil, nil
	if len(body) > 0 {
		r.Body = io.NopCloser(bytes.NewReader(body))
	}
	if response, err := x.engine.send(r, target, x.pools[target.Service]); err == nil {
		_, _ = io.CopyN(io.Discard, response.Body, maxMirrorBody) // Nobody awaits the answer.
		_ = response.Body.Close()
	}
}

// recordedBody calls whole with all that was read from it, unless that is too much.
type recordedBody struct {
	io.ReadCloser
	seen  []byte
	whole func([]byte)
}

func (b *recordedBody) Read(data []byte) (int, error) {
	n, err := b.ReadCloser.Read(data)
	if b.whole == nil {
		return n, err
	}
	switch b.seen = append(b.seen, data[:n]...); {
	case len(b.seen) > maxMirrorBody:
		b.seen, b.whole = nil, nil
	case errors.Is(err, io.EOF):
		b.whole(b.seen)
		b.seen, b.whole = nil, nil
	}
	return n, err
}
