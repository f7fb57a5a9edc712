package main

import (
	"os"
	"testing"
)

func TestTableIsCurrent(t *testing.T) {
	want, err := generate()
	if err != nil {
		t.Fatal(err)
	}
	got, err := os.ReadFile("../markers.tsv")
	if err != nil {
		t.Fatal(err)
	}
	if string(got) != want {
		t.Error("markers.tsv is out of date: run go generate ./internal/shape")
	}
}
