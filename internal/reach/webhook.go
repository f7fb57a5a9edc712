package reach

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"path"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/ptr"
	strictjson "sigs.k8s.io/json"

	"github.com/proa-project/proa/internal/overload"
)

// quotedBytes is how much of a refusal goes into the error.
const quotedBytes = 2 << 10

// Webhook is a server that answers reviews, of admission or of conversion.
type Webhook struct {
	// URL is where it is, unless it is at Path behind Service.
	URL, Path *string
	Service   Service
	CABundle  []byte
	// Timeout is in wall time.
	Timeout time.Duration
	// AnswerLimit returns how many bytes may come back for a question of that many.
	AnswerLimit func(question int) int
}

// Ask posts a question as JSON, and decodes the answer.
func (d *Dialer) Ask(ctx context.Context, hook Webhook, question, answer any) error {
	client, err := d.Client(Peer{Service: hook.Service, CABundle: string(hook.CABundle)})
	if err != nil {
		return err
	}
	body, err := json.Marshal(question)
	if err != nil {
		return err
	}
	overload.StepAside(ctx)
	ctx, cancel := context.WithTimeout(ctx, hook.Timeout) //nolint:forbidigo // a call that leaves the process takes wall time
	defer cancel()
	request, err := hook.request(ctx, body)
	if err != nil {
		return err
	}
	response, err := client.Do(request)
	if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }()

	limit := hook.AnswerLimit(len(body))
	text, err := io.ReadAll(io.LimitReader(response.Body, int64(limit)+1))
	switch {
	case err != nil:
		return err
	case len(text) > limit:
		return fmt.Errorf("the answer is longer than %d bytes", limit)
	case response.StatusCode < http.StatusOK || response.StatusCode > http.StatusPartialContent:
		quoted := strings.TrimSpace(string(text[:min(len(text), quotedBytes)]))
		return apierrors.NewGenericServerResponse(response.StatusCode, http.MethodPost, schema.GroupResource{}, "", quoted, 0, true)
	}
	return strictjson.UnmarshalCaseSensitivePreserveInts(text, answer)
}

func (hook Webhook) request(ctx context.Context, body []byte) (*http.Request, error) {
	address := ptr.Deref(hook.URL, "https://"+hook.Service.Host())
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, address, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	// Upstream cleans the path, and envtest relies on that: its URLs have two slashes.
	given := ptr.Deref(hook.Path, request.URL.Path)
	if request.URL.Path = path.Join("/", given); strings.HasSuffix(given, "/") && request.URL.Path != "/" {
		request.URL.Path += "/"
	}
	request.URL.RawQuery = fmt.Sprintf("timeout=%ds", int(hook.Timeout.Seconds()))
	request.Header = http.Header{
		"Content-Type": {"application/json"}, "Accept": {"application/json, */*"}, "User-Agent": {"kube-apiserver-admission"},
		// This unsent header lets the transport try again if a kept connection turns out to be closed.
		"Idempotency-Key": nil,
	}
	return request, nil
}
