//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"math"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	apps "k8s.io/client-go/kubernetes/typed/apps/v1"
	coordination "k8s.io/client-go/kubernetes/typed/coordination/v1"
	core "k8s.io/client-go/kubernetes/typed/core/v1"
	discovery "k8s.io/client-go/kubernetes/typed/discovery/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

const startTimeout = 3 * time.Minute

// cluster is a job's running cluster, and what has been measured of it.
type cluster struct {
	job
	rows  []row
	taken samples

	startTime    time.Duration
	core         core.CoreV1Interface
	apps         apps.AppsV1Interface
	discovery    discovery.DiscoveryV1Interface
	coordination coordination.CoordinationV1Interface
}

func (c *cluster) wants(names ...string) bool {
	return slices.ContainsFunc(c.rows, func(r row) bool { return slices.Contains(names, r.name) })
}

// record keeps a measurement, if its row was asked for.
func (c *cluster) record(name string, value float64) {
	for _, r := range c.rows {
		if r.name == name {
			log.Printf("  %s: %s%s", name, number(value), r.unit)
			c.taken[name] = append(c.taken[name], value)
		}
	}
}

// count reduces a row's full count to the size that was asked for.
func (c *cluster) count(full int) int { return max(1, int(math.Round(float64(full)*c.Settings.Size))) }

// shell runs one of the subject's commands. Its output goes to a file, since the daemons
// that it leaves behind would hold a pipe open.
func (c *cluster) shell(ctx context.Context, command string) error {
	output, err := os.CreateTemp(c.Dir, "output")
	if err != nil {
		return err
	}
	defer func() { _ = output.Close() }()
	cmd := exec.CommandContext(ctx, "sh", "-c", command)
	cmd.Env = slices.Concat(os.Environ(), c.Subject.Env, []string{"DIR=" + c.dataDir()})
	cmd.Stdout, cmd.Stderr = output, output
	if err := cmd.Run(); err != nil {
		said, _ := os.ReadFile(output.Name()) // the exit status will have to do
		return fmt.Errorf("%s: %w\n%s", command, err, said)
	}
	return nil
}

// start times the cold start, and returns once the cluster can take Pods.
func (c *cluster) start(ctx context.Context) error {
	if err := os.Mkdir(c.dataDir(), 0o700); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	began := time.Now()
	err := together(ctx, 2, 2, func(ctx context.Context, part int) error {
		if part == 0 {
			return c.shell(ctx, c.Subject.Start)
		}
		err := poll(ctx, c.findReadyNode)
		c.startTime = time.Since(began)
		return err
	})
	if err != nil {
		return err
	}
	return poll(ctx, func(ctx context.Context) error {
		_, err := c.core.ServiceAccounts(metav1.NamespaceDefault).Get(ctx, "default", metav1.GetOptions{})
		return err
	})
}

func (c *cluster) findReadyNode(ctx context.Context) error {
	// The kubeconfig is read each time, as it may have been half written the last.
	if err := c.connect(); err != nil {
		return err
	}
	nodes, err := c.core.Nodes().List(ctx, metav1.ListOptions{})
	if err == nil && c.Settings.RealNode && !slices.ContainsFunc(nodes.Items, nodeReady) {
		return errors.New("no node is Ready")
	}
	return err
}

func nodeReady(node corev1.Node) bool {
	return slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
		return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
	})
}

func (c *cluster) connect() error {
	path := strings.NewReplacer("$DIR", c.dataDir(), "${DIR}", c.dataDir()).Replace(c.Subject.Kubeconfig)
	file, err := (&clientcmd.ClientConfigLoadingRules{ExplicitPath: path}).Load()
	if err != nil {
		return err
	}
	config, err := clientcmd.NewDefaultClientConfig(*file, nil).ClientConfig()
	if err != nil {
		return err
	}
	config.QPS = -1
	config.ContentType, config.AcceptContentTypes = runtime.ContentTypeProtobuf, runtime.ContentTypeProtobuf
	// Otherwise a server that offers gzip would be charged for it.
	config.DisableCompression = true
	config.WarningHandler = rest.NoWarnings{}
	var errs [4]error
	c.core, errs[0] = core.NewForConfig(config)
	c.apps, errs[1] = apps.NewForConfig(config)
	c.coordination, errs[2] = coordination.NewForConfig(config)
	c.discovery, errs[3] = discovery.NewForConfig(config)
	return errors.Join(errs[:]...)
}

func measureStart(_ context.Context, c *cluster) error {
	c.record("start", milliseconds(c.startTime))
	return nil
}

func measureIdle(ctx context.Context, c *cluster) error {
	if err := pause(ctx, 2*c.Settings.Settle); err != nil {
		return err
	}
	began := time.Now()
	used, err := cpuDuring(func() error { return pause(ctx, c.Settings.Idle) })
	if err != nil {
		return err
	}
	c.record("idle-cpu", 100*used.Seconds()/time.Since(began).Seconds())
	memory, err := clusterMemory()
	if err == nil {
		c.record("idle-memory", memory)
	}
	return err
}

func (c *cluster) memoryAtRest(ctx context.Context) (mebibytes float64, err error) {
	if err := pause(ctx, c.Settings.Settle); err != nil {
		return 0, err
	}
	return clusterMemory()
}

func milliseconds(d time.Duration) float64 { return d.Seconds() * 1e3 }
