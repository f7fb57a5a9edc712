package main

import (
	"errors"
	"os"
	"strconv"
)

// These commands take resources:
//
//	spin               use one CPU, for ever
//	fill FILE MIB      write that much to a file
func init() {
	commands["spin"] = func([]string) error {
		for {
			os.Getpid()
		}
	}
	commands["fill"] = func(args []string) error {
		mebibytes, err := strconv.Atoi(args[1])
		if err != nil {
			return err
		}
		file, err := os.Create(args[0])
		for block := make([]byte, 1<<20); err == nil && mebibytes > 0; mebibytes-- {
			_, err = file.Write(block)
		}
		return errors.Join(err, file.Close())
	}
}
