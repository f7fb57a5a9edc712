package cluster

// AddSimNodes starts simulated nodes named sim-1 to sim-N.
func (c *Cluster) AddSimNodes(n int) {}
