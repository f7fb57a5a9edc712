package api

import (
	authenticationv1 "k8s.io/api/authentication/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

const tokenSubresource = "token"

// issueToken answers a TokenRequest.
func (w *attempt) issueToken() error { return apierrors.NewBadRequest("Proa issues no tokens") }

// reviewToken answers a TokenReview.
func (w *attempt) reviewToken(asked *authenticationv1.TokenReview) error {
	if asked.Spec.Token == "" {
		return apierrors.NewBadRequest("token is required for TokenReview in authentication")
	}
	asked.Status = authenticationv1.TokenReviewStatus{Error: "Proa accepts no bearer tokens"}
	return nil
}
