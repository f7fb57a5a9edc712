package controller

// ofIdentities lists the controllers of tokens and certificates.
func ofIdentities(Config) []Controller { return nil }
