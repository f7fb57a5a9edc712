package proatest

import "time"

// SetPatience shortens the wait for code that stays busy.
func (c *Cluster) SetPatience(d time.Duration) { c.outside.patience = d }
