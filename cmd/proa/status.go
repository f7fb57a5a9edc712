package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

const statusTimeout = 10 * time.Second

var errCutOff = errors.New("the server cannot reach its store")

func statusCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "status",
		Short: "Say whether the cluster runs, and how its nodes and Pods are",
		Long:  "Say whether the cluster runs, and how its nodes and Pods are.\nThe exit status is 0 if it runs, and 1 if not.",
		Args:  cobra.NoArgs,
	}
	dir := addDirFlag(command)
	command.RunE = func(*cobra.Command, []string) error {
		kubeconfig, err := dir.kubeconfig()
		if err != nil {
			return err
		}
		return status(kubeconfig)
	}
	return command
}

func status(kubeconfig string) error {
	config, err := clientcmd.BuildConfigFromFlags("", kubeconfig)
	if err != nil {
		return err
	}
	config.Timeout = statusTimeout
	client, err := rest.HTTPClientFor(config)
	if err != nil {
		return err
	}
	nodes, err := tally(client, config.Host+"/api/v1/nodes")
	if errors.Is(err, errCutOff) {
		fmt.Printf("The server in %s runs, but cannot reach etcd. Its log says why.\n", filepath.Dir(kubeconfig))
		return exitCode(1)
	} else if err != nil {
		fmt.Printf("The cluster in %s is not running: start it with `proa up`.\n(%v)\n", filepath.Dir(kubeconfig), err)
		return exitCode(1)
	}
	pods, err := tally(client, config.Host+"/api/v1/pods")
	if err != nil {
		return err
	}
	fmt.Printf("Running at  %s\nKubeconfig  %s\nNodes       %s\nPods        %s\n", config.Host, kubeconfig, nodes, pods)
	return nil
}

// tally counts a collection's objects by what kubectl shows as their status.
func tally(client *http.Client, url string) (string, error) {
	request, err := http.NewRequest(http.MethodGet, url+"?includeObject=None", nil)
	if err != nil {
		return "", err
	}
	request.Header.Set("Accept", "application/json;as=Table;g=meta.k8s.io;v=v1")
	response, err := client.Do(request)
	if err != nil {
		return "", err
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode == http.StatusServiceUnavailable {
		return "", errCutOff
	} else if response.StatusCode != http.StatusOK {
		return "", fmt.Errorf("%s answered %s", url, response.Status)
	}
	var table metav1.Table
	if err := json.NewDecoder(response.Body).Decode(&table); err != nil {
		return "", err
	}
	column := slices.IndexFunc(table.ColumnDefinitions, func(c metav1.TableColumnDefinition) bool { return c.Name == "Status" })
	if column < 0 || len(table.Rows) == 0 {
		return "none", nil
	}
	counts := map[string]int{}
	for _, row := range table.Rows {
		counts[fmt.Sprint(row.Cells[column])]++
	}
	var parts []string
	for _, state := range slices.Sorted(maps.Keys(counts)) {
		parts = append(parts, fmt.Sprint(counts[state], " ", state))
	}
	return strings.Join(parts, ", "), nil
}
