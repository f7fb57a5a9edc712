package controller

func ofBatches() []Controller { return nil }
