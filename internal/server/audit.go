package server

import (
	"bufio"
	"net"
	"net/http"

	utilnet "k8s.io/apimachinery/pkg/util/net"

	"github.com/proa-project/proa/internal/audit"
)

const auditIDHeader = "Audit-Id"

// beginAudit follows authentication, whatever came of it. The policy sees the real sender.
func (c *call) beginAudit() {
	if c.Auditor == nil {
		return
	}
	request := audit.Request{Action: c.asked(), ID: audit.ID(c.r.Header.Get(auditIDHeader)), URI: c.r.URL.RequestURI(), UserAgent: c.r.UserAgent()}
	c.w.Header().Set(auditIDHeader, request.ID)
	c.r.Header.Set(auditIDHeader, request.ID) // for a server that it is passed on to
	if c.kind != nil {
		request.Stored = c.kind.Collection()
	}
	for _, address := range utilnet.SourceIPs(c.r) {
		request.SourceIPs = append(request.SourceIPs, address.String())
	}
	if c.audit = c.Auditor.Begin(request); c.audit != nil {
		c.w = &auditedWriter{ResponseWriter: c.w, call: c}
	}
}

func (c *call) endAudit() {
	if c.User == nil {
		c.audit.Started(c.code) // upstream's one stage for a failed authentication
	} else {
		c.audit.Completed(c.code)
	}
}

// auditedWriter learns the status of an answer, whoever writes it.
type auditedWriter struct {
	http.ResponseWriter
	call    *call
	started bool
}

func (w *auditedWriter) start(code int) {
	if w.started {
		return
	}
	c := w.call
	if w.started, c.code = true, code; c.User != nil && (c.Verb == "watch" || c.connects()) {
		c.audit.Started(code)
	}
}

func (w *auditedWriter) WriteHeader(code int) {
	if code >= http.StatusOK || code == http.StatusSwitchingProtocols {
		w.start(code)
	}
	w.ResponseWriter.WriteHeader(code)
}

func (w *auditedWriter) Write(data []byte) (int, error) {
	w.start(http.StatusOK)
	return w.ResponseWriter.Write(data)
}

func (w *auditedWriter) Flush() { _ = w.FlushError() } // the next write fails too

func (w *auditedWriter) FlushError() error {
	w.start(http.StatusOK)
	return http.NewResponseController(w.ResponseWriter).Flush()
}

func (w *auditedWriter) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	w.start(http.StatusSwitchingProtocols)
	return http.NewResponseController(w.ResponseWriter).Hijack()
}

func (w *auditedWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }
