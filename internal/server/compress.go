package server

import (
	"net/http"
	"strings"
	"sync"

	"github.com/klauspost/compress/gzip"
)

// compressAbove is upstream's threshold. Smaller answers are not worth the time.
const compressAbove = 128 << 10

var compressors = sync.Pool{New: func() any {
	compressor, _ := gzip.NewWriterLevel(nil, gzip.BestSpeed) // the level is valid
	return compressor
}}

// answer writes a response, and compresses it if it turns out to be long and the client can
// read that. It holds the start back until it knows.
type answer struct {
	w    http.ResponseWriter
	code int
	// undecided is set while it holds back.
	undecided  bool
	held       []byte
	compressor *gzip.Writer
}

func (c *call) answer(code int, contentType string) *answer {
	c.code = code
	c.w.Header()["Content-Type"] = []string{contentType}
	a := &answer{w: c.w, code: code, undecided: strings.Contains(c.r.Header.Get("Accept-Encoding"), "gzip")}
	if !a.undecided {
		c.w.WriteHeader(code)
	}
	return a
}

func (a *answer) Write(data []byte) (int, error) {
	if a.undecided {
		if len(a.held)+len(data) <= compressAbove {
			a.held = append(a.held, data...)
			return len(data), nil
		}
		a.w.Header().Set("Content-Encoding", "gzip")
		a.w.Header().Add("Vary", "Accept-Encoding")
		a.w.WriteHeader(a.code)
		a.undecided, a.compressor = false, compressors.Get().(*gzip.Writer)
		a.compressor.Reset(a.w)
		if _, err := a.compressor.Write(a.held); err != nil {
			return 0, err
		}
	}
	if a.compressor != nil {
		return a.compressor.Write(data)
	}
	return a.w.Write(data)
}

// finish writes the last of the response. A client that has gone cannot be told of an error.
func (a *answer) finish(last []byte) {
	if a.undecided && len(a.held)+len(last) <= compressAbove {
		a.undecided = false
		a.w.WriteHeader(a.code)
		if len(a.held) > 0 {
			_, _ = a.w.Write(a.held)
		}
	}
	if _, _ = a.Write(last); a.compressor != nil {
		_ = a.compressor.Close()
		a.compressor.Reset(nil)
		compressors.Put(a.compressor)
	}
}
