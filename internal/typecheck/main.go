// Typecheck checks a program's types for other platforms, in a small part of the time that
// compiling it for them would take. Usage: typecheck PACKAGE OS/ARCH...
package main

import (
	"log"
	"os"
	"strings"

	"golang.org/x/tools/go/packages"
)

func main() {
	for _, platform := range os.Args[2:] {
		system, processor, _ := strings.Cut(platform, "/")
		loaded, err := packages.Load(&packages.Config{
			Mode: packages.LoadAllSyntax &^ packages.NeedTypesInfo, Env: append(os.Environ(), "GOOS="+system, "GOARCH="+processor),
		}, os.Args[1])
		if err != nil {
			log.Fatal(err)
		}
		if packages.PrintErrors(loaded) > 0 {
			log.Fatalf("%s would not compile for %s", os.Args[1], platform)
		}
	}
}
