package remote

import (
	"context"
	"fmt"

	authenticationv1 "k8s.io/api/authentication/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/proa-project/proa/internal/client"
	"github.com/proa-project/proa/internal/kinds"
)

// requestToken is a write that stores nothing, so there is nothing to wait for in a cache.
func (c *Client) requestToken(ctx context.Context, w client.Write) client.Result {
	request, err := c.requestFor(kinds.ServiceAccount, w)
	if err != nil {
		return client.Result{Err: apierrors.NewBadRequest(err.Error())}
	}
	ctx, cancel := c.bounded(ctx)
	defer cancel()
	answer, err := answerTo(ctx, request)
	if err != nil {
		return client.Result{Err: err}
	}
	issued := &authenticationv1.TokenRequest{}
	envelope, err := openEnvelope(answer)
	if err == nil {
		issued.TypeMeta = metav1.TypeMeta{APIVersion: envelope.APIVersion, Kind: envelope.Kind}
		err = issued.Unmarshal(envelope.Raw)
	}
	if err != nil {
		return client.Result{Err: fmt.Errorf("read the answer: %w", err)}
	}
	return client.Result{Object: issued}
}
