// App is the one program in the test image. It runs the commands on its command line in
// order, separated by the word "then", and stops at the first that fails:
//
//	serve [PORT]       answer HTTP, on 8080 by default; see serve.go
//	get URL            print the body; fail unless the status is 200
//	resolve NAME       print the addresses, one to a line
//	sleep [DURATION]   for ever by default
//	exit CODE
//	echo WORD...       to standard output
//	warn WORD...       to standard error
//	cat [FILE...]      standard input by default
//	write FILE TEXT
//	ls DIR
//	env
//	id
//	hostname
//	size               wait for a line, then print the terminal's WIDTHxHEIGHT
//	allocate MIB       take that much memory and keep it
//	ignore-term        survive SIGTERM, which otherwise ends it with code 0
//
// Other files add more.
package main

import (
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"os"
	"os/signal"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/term"
)

// commands holds those that other files add.
var commands = map[string]func(args []string) error{}

var allocated [][]byte

func main() {
	terminated := make(chan os.Signal, 1)
	signal.Notify(terminated, syscall.SIGTERM)
	go func() {
		<-terminated
		os.Exit(0)
	}()
	for words := os.Args[1:]; len(words) > 0; {
		end := slices.Index(words, "then")
		if end < 1 {
			end = len(words)
		}
		if err := run(words[0], words[1:end]); err != nil {
			fmt.Fprintf(os.Stderr, "%s: %v\n", words[0], err)
			os.Exit(1)
		}
		words = words[min(end+1, len(words)):]
	}
}

func run(command string, args []string) error {
	arg := func(i int, fallback string) string {
		if i < len(args) {
			return args[i]
		}
		return fallback
	}
	switch command {
	case "serve":
		return serve(arg(0, "8080"))
	case "get":
		return get(arg(0, ""))
	case "resolve":
		addresses, err := net.LookupHost(arg(0, ""))
		slices.Sort(addresses)
		printLines(addresses)
		return err
	case "sleep":
		duration, err := time.ParseDuration(arg(0, time.Duration(math.MaxInt64).String()))
		time.Sleep(duration)
		return err
	case "exit":
		code, err := strconv.Atoi(arg(0, "0"))
		if err != nil {
			return err
		}
		os.Exit(code)
	case "echo":
		fmt.Println(strings.Join(args, " "))
	case "warn":
		fmt.Fprintln(os.Stderr, strings.Join(args, " "))
	case "cat":
		return cat(args)
	case "write":
		return os.WriteFile(arg(0, ""), []byte(arg(1, "")), 0o644)
	case "ls":
		entries, err := os.ReadDir(arg(0, "."))
		for _, entry := range entries {
			fmt.Println(entry.Name())
		}
		return err
	case "env":
		printLines(os.Environ())
	case "id":
		groups, err := os.Getgroups()
		fmt.Printf("uid=%d gid=%d groups=%v\n", os.Getuid(), os.Getgid(), groups)
		return err
	case "hostname":
		name, err := os.Hostname()
		fmt.Println(name)
		return err
	case "size":
		_, _ = fmt.Scanln() // Any line will do.
		width, height, err := term.GetSize(0)
		fmt.Printf("%dx%d\n", width, height)
		return err
	case "allocate":
		mebibytes, err := strconv.Atoi(arg(0, ""))
		for range mebibytes {
			allocated = append(allocated, slices.Repeat([]byte{1}, 1<<20))
		}
		return err
	case "ignore-term":
		signal.Ignore(syscall.SIGTERM)
	default:
		if other := commands[command]; other != nil {
			return other(args)
		}
		return errors.New("no such command")
	}
	return nil
}

func printLines(lines []string) {
	for _, line := range lines {
		fmt.Println(line)
	}
}

func cat(paths []string) error {
	if len(paths) == 0 {
		_, err := io.Copy(os.Stdout, os.Stdin)
		return err
	}
	for _, path := range paths {
		data, err := os.ReadFile(path)
		if err != nil {
			return err
		}
		fmt.Print(string(data))
	}
	return nil
}
