package join

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// Server makes single calls to an API server, for those who have no need of a cache.
type Server struct {
	Client *http.Client
	URL    string
	// Token, if set, is sent as a bearer's.
	Token string
}

// Call sends an object and decodes the answer. Either may be nil. A refusal is a StatusError.
func (s Server) Call(ctx context.Context, method, path string, send, answer any) error {
	content, err := s.Open(ctx, method, path, send)
	if err != nil {
		return err
	}
	defer func() { _ = content.Close() }()
	if answer == nil {
		return nil
	}
	return json.NewDecoder(content).Decode(answer)
}

// Open is Call for an answer that the caller reads, and closes.
func (s Server) Open(ctx context.Context, method, path string, send any) (io.ReadCloser, error) {
	var body bytes.Buffer
	if send != nil {
		if err := json.NewEncoder(&body).Encode(send); err != nil {
			return nil, err
		}
	}
	request, err := http.NewRequestWithContext(ctx, method, s.URL+path, &body)
	if err != nil {
		return nil, err
	}
	if request.Header.Set("Content-Type", "application/json"); s.Token != "" {
		request.Header.Set("Authorization", "Bearer "+s.Token)
	}
	response, err := s.Client.Do(request)
	if err != nil {
		return nil, err
	}
	if response.StatusCode < http.StatusMultipleChoices {
		return response.Body, nil
	}
	defer func() { _ = response.Body.Close() }()
	refusal := &apierrors.StatusError{}
	if json.NewDecoder(response.Body).Decode(&refusal.ErrStatus) != nil || refusal.ErrStatus.Message == "" {
		return nil, fmt.Errorf("%s answered %s", request.URL, response.Status)
	}
	return nil, refusal
}
