package proa

import (
	"encoding/base64"
	"fmt"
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
	encode := base64.StdEncoding.EncodeToString
	return fmt.Appendf(nil, kubeconfigForm, c.address, encode(c.authority.Certificate), encode(c.admin.Certificate), encode(c.admin.Key))
}
