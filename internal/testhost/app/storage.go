package main

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"time"
)

// These commands show what a volume is:
//
//	peek FILE          print the size of a file or a device, and the text that it begins with
//	tally FILE...      count for ever, writing each number to all the files in turn
func init() {
	commands["peek"] = func(args []string) error {
		file, err := os.Open(args[0])
		if err != nil {
			return err
		}
		head := make([]byte, 64)
		_, unread := file.Read(head)
		size, err := file.Seek(0, io.SeekEnd)
		fmt.Println(size, string(bytes.TrimRight(head, "\x00")))
		return errors.Join(unread, err, file.Close())
	}
	commands["tally"] = func(paths []string) (err error) {
		files := make([]*os.File, len(paths))
		for i := 0; i < len(paths) && err == nil; i++ {
			files[i], err = os.Create(paths[i])
		}
		for n := 0; err == nil; n++ {
			_, err = files[n%len(files)].WriteAt(fmt.Appendf(nil, "%12d\n", n/len(files)), 0)
			time.Sleep(50 * time.Microsecond)
		}
		return err
	}
}
