package main

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"

	"github.com/moby/sys/atomicwriter"
	"github.com/spf13/cobra"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/proa-project/proa/internal/shell"
)

func kubeconfigCommand() *cobra.Command {
	command := &cobra.Command{
		Use:     "kubeconfig",
		Short:   "Print the cluster's kubeconfig, or add it to your own",
		Example: "  export KUBECONFIG=$(proa kubeconfig --path)\n  proa kubeconfig --merge",
		Args:    cobra.NoArgs,
	}
	dir := addDirFlag(command)
	pathOnly := command.Flags().Bool("path", false, "print where the file is, not what it holds")
	merge := command.Flags().Bool("merge", false, `add the context "proa" to ~/.kube/config and switch to it`)
	command.MarkFlagsMutuallyExclusive("path", "merge")
	command.RunE = func(*cobra.Command, []string) error {
		path, err := dir.kubeconfig()
		switch {
		case err != nil:
			return err
		case *pathOnly:
			fmt.Println(path)
			return nil
		case *merge:
			return mergeKubeconfig(path, clientcmd.RecommendedHomeFile)
		}
		content, err := os.ReadFile(path)
		fmt.Print(string(content))
		return err
	}
	return command
}

func mergeKubeconfig(from, into string) error {
	ours, err := clientcmd.LoadFromFile(from)
	if err != nil {
		return err
	}
	theirs, err := clientcmd.LoadFromFile(into)
	if errors.Is(err, fs.ErrNotExist) {
		theirs, err = clientcmdapi.NewConfig(), os.MkdirAll(filepath.Dir(into), 0o700)
	} else if err == nil {
		into, err = filepath.EvalSymlinks(into)
	}
	if err != nil {
		return fmt.Errorf("%s is left as it was: %w", into, err)
	}
	maps.Copy(theirs.Clusters, ours.Clusters)
	maps.Copy(theirs.AuthInfos, ours.AuthInfos)
	maps.Copy(theirs.Contexts, ours.Contexts)
	before := theirs.CurrentContext
	theirs.CurrentContext = ours.CurrentContext
	merged, err := clientcmd.Write(*theirs)
	if err == nil {
		err = atomicwriter.WriteFile(into, merged, 0o600)
	}
	if err != nil {
		return err
	}
	fmt.Printf("%s now uses the context %q.\n", into, ours.CurrentContext)
	if before != "" && before != ours.CurrentContext {
		fmt.Printf("To switch back: kubectl config use-context %s\n", shell.Word(before))
	}
	return nil
}
