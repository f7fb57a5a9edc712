package join

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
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
	var body bytes.Buffer
	if send != nil {
		if err := json.NewEncoder(&body).Encode(send); err != nil {
			return err
		}
	}
	request, err := http.NewRequestWithContext(ctx, method, s.URL+path, &body)
	if err != nil {
		return err
	}
	if request.Header.Set("Content-Type", "application/json"); s.Token != "" {
		request.Header.Set("Authorization", "Bearer "+s.Token)
	}
	response, err := s.Client.Do(request)
	if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode >= http.StatusMultipleChoices {
		refusal := &apierrors.StatusError{}
		if json.NewDecoder(response.Body).Decode(&refusal.ErrStatus) != nil || refusal.ErrStatus.Message == "" {
			return fmt.Errorf("%s answered %s", request.URL, response.Status)
		}
		return refusal
	}
	if answer == nil {
		return nil
	}
	return json.NewDecoder(response.Body).Decode(answer)
}
