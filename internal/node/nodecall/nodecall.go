// Package nodecall asks a node's handler as a client would, whether the node is in this process or not.
package nodecall

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
)

// Reply is what a node's handler answered, for a caller in the same process.
type Reply struct {
	Code int
	Body bytes.Buffer

	header http.Header
	limit  int
}

// Call sends a request to a node's handler, and takes an answer of up to limit bytes.
func Call(node http.Handler, request *http.Request, limit int) *Reply {
	reply := &Reply{Code: http.StatusOK, header: http.Header{}, limit: limit}
	node.ServeHTTP(recorder{reply}, request)
	return reply
}

// Failure returns what a node, or the proxy before it, said with a refusal.
func (r *Reply) Failure() error {
	status := struct{ Message string }{strings.TrimSpace(r.Body.String())}
	_ = json.Unmarshal(r.Body.Bytes(), &status) // only some answers are a Status
	return fmt.Errorf("%.1000s", status.Message)
}

type recorder struct{ *Reply }

func (r recorder) Header() http.Header { return r.header }

func (r recorder) WriteHeader(code int) { r.Code = code }

func (r recorder) Write(data []byte) (int, error) {
	if r.Body.Len()+len(data) > r.limit {
		r.Code = http.StatusBadGateway
		return 0, errors.New("the answer is too long")
	}
	return r.Body.Write(data)
}
