package controller

import (
	"github.com/proa-project/proa/internal/controller/bootstraptoken"
	"github.com/proa-project/proa/internal/controller/certificates"
	"github.com/proa-project/proa/internal/controller/tokensecret"
)

// ofIdentities lists the controllers of tokens and certificates.
func ofIdentities(config Config) []Controller {
	return []Controller{
		{"serviceaccount-token-controller", "", tokensecret.Filler(config.Authenticator.IssueLegacy, config.Authority.Certificate)},
		{"legacy-serviceaccount-token-cleaner-controller", "legacy-service-account-token-cleaner", tokensecret.Clean},
		{"token-cleaner-controller", "token-cleaner", bootstraptoken.Clean},
		{"certificatesigningrequest-approving-controller", "certificate-controller", certificates.Approve},
		{"certificatesigningrequest-signing-controller", "certificate-controller", certificates.Signer(config.Authority)},
		{"certificatesigningrequest-cleaner-controller", "certificate-controller", certificates.Clean},
	}
}
