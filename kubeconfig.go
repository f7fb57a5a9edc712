package proa

import (
	"context"
	"encoding/base64"
	"fmt"
	"os"
	"sync"

	"github.com/moby/sys/atomicwriter"

	"github.com/proa-project/proa/internal/auth"
	"github.com/proa-project/proa/internal/datadir"
)

const kubeconfigForm = `apiVersion: v1
kind: Config
current-context: proa
clusters:
- name: proa
  cluster:
    server: https://%s
    certificate-authority-data: %s
users:
- name: proa
  user:
    client-certificate-data: %s
    client-key-data: %s
contexts:
- name: proa
  context:
    cluster: proa
    user: proa
`

// Kubeconfig returns an administrator's kubeconfig file.
func (c *Cluster) Kubeconfig() []byte {
	encode, admin := base64.StdEncoding.EncodeToString, c.adminPair()
	return fmt.Appendf(nil, kubeconfigForm, c.address, encode(c.keys.Authority.Certificate), encode(admin.Certificate), encode(admin.Key))
}

func (c *Cluster) adminPair() auth.KeyPair {
	pair, err := c.admin.PEM()
	if err != nil {
		c.log.Error("cannot renew the administrator's certificate", "error", err)
	}
	return pair
}

// keepKubeconfig writes the data directory's kubeconfig, now and whenever its certificate is renewed.
func (c *Cluster) keepKubeconfig() error {
	path := c.dir.Path(datadir.Kubeconfig)
	if err := atomicwriter.WriteFile(path, c.Kubeconfig(), 0o600); err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(context.Background())
	var renewing sync.WaitGroup
	renewing.Go(func() {
		// In place, so that the file stays with the user whom it was given to.
		save := func() error { return os.WriteFile(path, c.Kubeconfig(), 0o600) }
		c.admin.Follow(ctx, save, func(err error) { c.log.Error("cannot renew the kubeconfig", "path", path, "error", err) })
	})
	c.stopRenewing = func() {
		cancel()
		renewing.Wait()
	}
	return nil
}
