package etcd

import pb "go.etcd.io/etcd/api/v3/etcdserverpb"

// Intercept puts something between the client and each member.
func (c *Client) Intercept(wrap func(pb.KVClient) pb.KVClient) {
	for _, m := range c.members {
		m.KVClient = wrap(m.KVClient)
	}
}
