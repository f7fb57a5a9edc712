package controller

func ofSets() []Controller { return nil }
