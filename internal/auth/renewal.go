package auth

import (
	"context"
	"crypto/tls"
	"sync"
	"time"
)

const (
	// renewalAge leaves a third of a certificate's life for its holders to take up the next.
	renewalAge = certificateLifetime * 2 / 3
	// longestSleep bounds how late a renewal can be, since timers stand still while a machine sleeps.
	longestSleep = 24 * time.Hour
)

// Credential is a certificate of Proa's own, issued on first use and again when it grows old.
// It is safe for concurrent use.
type Credential struct {
	by    *Authority
	issue func() (KeyPair, error)

	mu       sync.Mutex
	pair     KeyPair
	parsed   *tls.Certificate
	issuedAt time.Time
}

// ClientCredential returns the credential of a user.
func (a *Authority) ClientCredential(name string, groups ...string) *Credential {
	return &Credential{by: a, issue: func() (KeyPair, error) { return a.IssueClient(name, groups...) }}
}

// ServerCredential returns the credential of a server with these host names and addresses.
func (a *Authority) ServerCredential(hosts ...string) *Credential {
	return &Credential{by: a, issue: func() (KeyPair, error) { return a.issueServer(hosts) }}
}

// TLS returns the current certificate. It is the same pointer until that is renewed.
func (c *Credential) TLS() (*tls.Certificate, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	err := c.renew()
	return c.parsed, err
}

// PEM returns the current certificate. With an error, it returns the one before, if any.
func (c *Credential) PEM() (KeyPair, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	err := c.renew()
	return c.pair, err
}

func (c *Credential) renew() error {
	now := c.by.Now().Round(0) // wall time, which may also have been set back
	if age := now.Sub(c.issuedAt); c.parsed != nil && age > -clockSkew && age < renewalAge {
		return nil
	}
	pair, err := c.issue()
	if err != nil {
		return err
	}
	parsed, err := tls.X509KeyPair(pair.Certificate, pair.Key)
	if err == nil {
		c.pair, c.parsed, c.issuedAt = pair, &parsed, now
	}
	return err
}

// Follow calls save within a day of each renewal, and daily until that succeeds. It returns
// when ctx ends.
func (c *Credential) Follow(ctx context.Context, save func() error, failed func(error)) {
	saved, _ := c.TLS() // one that is missing will be saved
	daily := time.NewTicker(longestSleep)
	defer daily.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-daily.C:
		}
		current, err := c.TLS()
		if err == nil && current != saved {
			err = save()
		}
		if err != nil {
			failed(err)
			continue
		}
		saved = current
	}
}
