package main

import (
	"errors"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
)

func kubectlCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "kubectl [--data-dir DIR] [ARGUMENT...]",
		Short: "Run kubectl against the cluster",
		Long: `Run kubectl against the cluster: the proa-kubectl beside this program, or else the
kubectl on PATH. KUBECONFIG, if set, names another cluster, unless --data-dir is given.`,
		DisableFlagParsing: true,
		RunE: func(_ *cobra.Command, args []string) error {
			kubectl, err := kubectlFor(args)
			if err != nil {
				return err
			}
			return become(kubectl)
		},
		ValidArgsFunction: completeKubectl,
	}
}

func kubectlFor(args []string, first ...string) (*exec.Cmd, error) {
	dir := &dirFlag{}
	if len(args) > 1 && args[0] == "--data-dir" {
		dir.given, args = args[1], args[2:]
	} else if len(args) > 0 && strings.HasPrefix(args[0], "--data-dir=") {
		dir.given, args = strings.TrimPrefix(args[0], "--data-dir="), args[1:]
	}
	program, err := findKubectl()
	if err != nil {
		return nil, err
	}
	kubectl := exec.Command(program, append(first, args...)...)
	kubectl.Env = os.Environ()

	needsNone := len(args) == 0 || len(first) > 0 || slices.ContainsFunc(args, func(arg string) bool {
		return arg == "--help" || arg == "-h" || arg == "--client" || strings.HasPrefix(arg, "--kubeconfig")
	})
	if dir.defersToKubeconfig() {
		return kubectl, nil
	}
	kubeconfig, err := dir.kubeconfig()
	if err != nil && !needsNone {
		return nil, err
	}
	if err != nil {
		kubeconfig = os.DevNull // never ~/.kube/config, which may name a cluster that matters
	}
	kubectl.Env = append(kubectl.Env, "KUBECONFIG="+kubeconfig)
	return kubectl, nil
}

func findKubectl() (string, error) {
	self, _ := os.Executable() // without it, PATH is all there is
	program, err := exec.LookPath(filepath.Join(filepath.Dir(self), "proa-kubectl"))
	if err != nil {
		program, err = exec.LookPath("kubectl")
	}
	if err != nil {
		return "", errors.New("found no kubectl: install one, or run `go install github.com/proa-project/proa/cmd/proa-kubectl@latest`")
	}
	return filepath.Abs(program)
}

// become runs a program in place of this one, or as its child where the system cannot do that.
func become(program *exec.Cmd) error {
	_ = syscall.Exec(program.Path, program.Args, program.Environ())
	signal.Notify(make(chan os.Signal, 1), os.Interrupt) // Ctrl-C is the child's to handle
	program.Stdin, program.Stdout, program.Stderr = os.Stdin, os.Stdout, os.Stderr
	err := program.Run()
	if exit, ran := errors.AsType[*exec.ExitError](err); ran {
		return exitCode(exit.ExitCode())
	}
	return err
}

// completeKubectl passes the question on, since kubectl completes by the same protocol.
func completeKubectl(_ *cobra.Command, args []string, partial string) ([]cobra.Completion, cobra.ShellCompDirective) {
	kubectl, err := kubectlFor(append(args, partial), cobra.ShellCompRequestCmd)
	if err != nil {
		return nil, cobra.ShellCompDirectiveError
	}
	output, err := kubectl.Output()
	lines := strings.Split(strings.TrimSpace(string(output)), "\n")
	directive, malformed := strconv.Atoi(strings.TrimPrefix(lines[len(lines)-1], ":"))
	if err != nil || malformed != nil {
		return nil, cobra.ShellCompDirectiveError
	}
	return lines[:len(lines)-1], cobra.ShellCompDirective(directive)
}
