package main

import (
	"errors"
	"fmt"
	"net"
	"slices"
	"syscall"
	"time"
)

// These commands look at the network:
//
//	knock HOST:PORT    print open, refused or silent
//	srv NAME           print each TARGET:PORT
//	cname NAME
//	ptr ADDRESS
func init() {
	commands["knock"] = func(args []string) error {
		conn, err := net.DialTimeout("tcp", args[0], 300*time.Millisecond)
		failure, _ := errors.AsType[net.Error](err)
		switch {
		case err == nil:
			fmt.Println("open")
			return conn.Close()
		case errors.Is(err, syscall.ECONNREFUSED):
			fmt.Println("refused")
		case failure != nil && failure.Timeout():
			fmt.Println("silent")
		default:
			return err
		}
		return nil
	}
	commands["srv"] = func(args []string) error {
		_, records, err := net.LookupSRV("", "", args[0])
		var lines []string
		for _, record := range records {
			lines = append(lines, fmt.Sprint(record.Target, ":", record.Port))
		}
		slices.Sort(lines)
		printLines(lines)
		return err
	}
	commands["cname"] = func(args []string) error {
		name, err := net.LookupCNAME(args[0])
		fmt.Println(name)
		return err
	}
	commands["ptr"] = func(args []string) error {
		names, err := net.LookupAddr(args[0])
		printLines(names)
		return err
	}
}
