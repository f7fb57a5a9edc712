package test

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/rogpeppe/go-internal/testscript"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	utilyaml "k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/client-go/util/jsonpath"
	"sigs.k8s.io/yaml"

	"github.com/proa-project/proa/internal/api"
	"github.com/proa-project/proa/internal/auth"
	"github.com/proa-project/proa/internal/cluster"
	"github.com/proa-project/proa/internal/controller/nodepool"
	"github.com/proa-project/proa/internal/kinds"
	"github.com/proa-project/proa/internal/loop"
	"github.com/proa-project/proa/internal/network/addressing"
	"github.com/proa-project/proa/internal/network/netflags"
	"github.com/proa-project/proa/internal/node/kubeletconfig"
	"github.com/proa-project/proa/internal/object"
	"github.com/proa-project/proa/internal/storage/snapshots"
	"github.com/proa-project/proa/internal/vpa"
)

// command is one line of a script: its plain words, and its name=value options.
type command struct {
	*world
	ts      *testscript.TestScript
	words   []string
	options map[string]string
}

func (w *world) commands() map[string]func(*testscript.TestScript, bool, []string) {
	commands := map[string]func(*testscript.TestScript, bool, []string){}
	for name, run := range map[string]func(*command) error{
		"cluster": (*command).startCluster, "advance": (*command).advance, "faults": (*command).faults, "restart": (*command).restart,
		"apply": (*command).apply, "patch": (*command).patch, "delete": (*command).delete,
		"get": (*command).get, "field": (*command).field, "count": (*command).count, "name": (*command).name,
		"always": (*command).always, "evict": (*command).evict, "install": (*command).install,
	} {
		commands[name] = func(ts *testscript.TestScript, fails bool, args []string) {
			c := &command{world: w, ts: ts, options: map[string]string{}}
			for _, arg := range args {
				if key, value, is := strings.Cut(arg, "="); is && slices.Contains(optionNames, key) {
					c.options[key] = value
				} else {
					c.words = append(c.words, arg)
				}
			}
			_, _ = ts.Stdout(), ts.Stderr() // so that the last command's output is forgotten
			err := run(c)
			ts.Check(w.clock.Settle())
			if err != nil {
				_, _ = fmt.Fprintln(ts.Stderr(), err)
			}
			if (err != nil) != fails {
				ts.Fatalf("%s: unexpected outcome: %v", name, err)
			}
		}
	}
	return commands
}

var optionNames = []string{
	"nodes", "pools", "disable", "kubelet-config", "network", "fail", "ambiguous", "delay", "restart", "ns", "labels", "fields", "type", "sub", "cascade", "grace", "min", "max",
}

func (c *command) number(option string, otherwise float64) float64 {
	if c.options[option] == "" {
		return otherwise
	}
	n, err := strconv.ParseFloat(c.options[option], 64)
	c.ts.Check(err)
	return n
}

func (c *command) startCluster() error {
	network, err := netflags.Parse(strings.Fields(c.options["network"]))
	if err != nil {
		return err
	}
	config := cluster.Config{Disable: strings.Split(c.options["disable"], ","), Plan: network.Plan.Over(addressing.Default())}
	if len(config.Plan.Balancers) == 0 && !network.Exposed {
		config.Plan.Balancers = addressing.Default().Balancers
	}
	if file := c.options["kubelet-config"]; file != "" {
		if config.NodeSettings, _, err = kubeletconfig.Read(c.ts.MkAbs(file)); err != nil {
			return err
		}
	}
	var pools []nodepool.Pool
	for _, text := range strings.Fields(c.options["pools"]) {
		pool, err := nodepool.Parse(text)
		c.ts.Check(err)
		pools = append(pools, pool)
	}
	c.ts.Check(nodepool.Check(pools, nil))
	if err := c.start(int(c.number("nodes", 0)), config); err != nil {
		return err
	}
	_, err = c.cluster.ScaleNodes(context.Background(), pools, nil)
	return err
}

func (c *command) advance() error {
	d, err := time.ParseDuration(c.words[0])
	c.ts.Check(err)
	return c.clock.Advance(d)
}

func (c *command) faults() error {
	c.clock.SetFaults(loop.Faults{
		Fail: c.number("fail", 0), Ambiguous: c.number("ambiguous", 0), Delay: c.number("delay", 0), Restart: c.number("restart", 0),
	})
	return nil
}

func (c *command) restart() error {
	names := c.words
	if names[0] == "all" {
		names = c.clock.Components()
	}
	for _, name := range names {
		if !c.clock.Restart(name) {
			return fmt.Errorf("no component %q among %v", name, c.clock.Components())
		}
	}
	return nil
}

// target resolves "KIND" or "KIND/NAME".
func (c *command) target(word string) (*kinds.Kind, object.Key) {
	named, name, _ := strings.Cut(word, "/")
	for _, kind := range slices.Concat(kinds.Builtin, c.cluster.API.Catalog().Served) {
		if named == kind.Plural || strings.EqualFold(named, kind.Kind) || slices.Contains(kind.ShortNames, named) {
			key := object.Key{Name: name}
			if kind.Namespaced {
				if key.Namespace = c.options["ns"]; key.Namespace == "" {
					key.Namespace = metav1.NamespaceDefault
				}
			}
			return kind, key
		}
	}
	c.ts.Fatalf("unknown kind %q", named)
	return nil, object.Key{}
}

func (c *command) write(request api.Request) error {
	request.User, request.Manager = &auth.User{Name: "admin", Groups: []string{auth.GroupMasters}}, "script"
	request.FieldValidation, request.Subresource = metav1.FieldValidationStrict, c.options["sub"]
	result := c.cluster.API.Write(context.Background(), request)[0]
	for _, warning := range result.Warnings {
		_, _ = fmt.Fprintln(c.ts.Stderr(), "Warning:", warning)
	}
	return result.Err
}

func (c *command) apply() error {
	return c.applyText(strings.NewReplacer("$UID", c.ts.Getenv("UID")).Replace(c.ts.ReadFile(c.words[0])))
}

func (c *command) install() error {
	return c.applyText(map[string]string{"snapshots": snapshots.Definitions, "vpa": vpa.Definitions}[c.words[0]])
}

func (c *command) applyText(text string) error {
	documents := utilyaml.NewYAMLReader(bufio.NewReader(strings.NewReader(text)))
	for {
		document, err := documents.Read()
		if errors.Is(err, io.EOF) {
			return nil
		}
		c.ts.Check(err)
		var head metav1.PartialObjectMetadata
		c.ts.Check(yaml.Unmarshal(document, &head))
		kind, key := c.target(head.Kind + "/" + head.Name)
		if head.Namespace != "" {
			key.Namespace = head.Namespace
		}
		request := api.Request{Verb: api.Patch, Kind: kind, Key: key, PatchType: types.ApplyYAMLPatchType, Patch: document, Force: true}
		if err := c.write(request); err != nil {
			return err
		}
	}
}

func (c *command) patch() error {
	patch, err := yaml.YAMLToJSON([]byte(c.words[1]))
	c.ts.Check(err)
	patchType := map[string]types.PatchType{"": types.StrategicMergePatchType, "merge": types.MergePatchType, "json": types.JSONPatchType}
	return c.writeEach(api.Request{Verb: api.Patch, Patch: patch, PatchType: patchType[c.options["type"]]})
}

func (c *command) delete() error {
	request := api.Request{Verb: api.Delete}
	if policy := c.options["cascade"]; policy != "" {
		request.Delete.PropagationPolicy = new(metav1.DeletionPropagation(policy))
	}
	if grace := c.number("grace", -1); grace >= 0 {
		request.Delete.GracePeriodSeconds = new(int64(grace))
	}
	return c.writeEach(request)
}

func (c *command) evict() error {
	c.options["sub"] = "eviction"
	_, pods, err := c.find()
	for _, pod := range pods {
		eviction := &policyv1.Eviction{ObjectMeta: metav1.ObjectMeta{Name: pod.GetName()}}
		err = errors.Join(err, c.write(api.Request{Verb: api.Create, Kind: kinds.Pod, Key: object.KeyOf(pod), Object: eviction}))
	}
	return err
}

func (c *command) writeEach(request api.Request) error {
	kind, objects, err := c.find()
	for _, obj := range objects {
		request.Kind, request.Key = kind, object.KeyOf(obj)
		err = errors.Join(err, c.write(request))
	}
	return err
}

func (c *command) find() (*kinds.Kind, []object.Object, error) {
	kind, key := c.target(c.words[0])
	if key.Name != "" {
		obj, err := c.cluster.API.Get(context.Background(), kind, key, "")
		if err != nil {
			return kind, nil, err
		}
		return kind, []object.Object{obj}, nil
	}
	page, err := c.cluster.API.List(context.Background(), kind, key.Namespace,
		metav1.ListOptions{LabelSelector: c.options["labels"], FieldSelector: c.options["fields"]})
	c.ts.Check(err)
	return kind, page.Items, nil
}

func (c *command) get() error {
	kind, objects, err := c.find()
	table := tabwriter.NewWriter(c.ts.Stdout(), 0, 0, 2, ' ', 0)
	for _, obj := range objects {
		for _, cell := range kind.Row(obj, c.clock.Now()).Cells {
			_, _ = fmt.Fprint(table, cell, "\t")
		}
		_, _ = fmt.Fprintln(table)
	}
	return errors.Join(err, table.Flush())
}

// values evaluates a JSONPath on each object, and leaves out those where it finds nothing.
func (c *command) values(path string) ([]string, error) { return c.reader(path)() }

// reader returns values as a function that is cheap to call after every commit: stored objects
// never change, so each is evaluated once.
func (c *command) reader(path string) func() ([]string, error) {
	query, known := jsonpath.New("").AllowMissingKeys(true), map[object.Object]string{}
	c.ts.Check(query.Parse("{" + path + "}"))
	return func() (values []string, err error) {
		_, objects, err := c.find()
		for _, obj := range objects {
			if _, evaluated := known[obj]; !evaluated {
				fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(obj)
				c.ts.Check(err)
				var value strings.Builder
				c.ts.Check(query.Execute(&value, fields))
				known[obj] = value.String()
			}
			if known[obj] != "" {
				values = append(values, known[obj])
			}
		}
		return values, err
	}
}

func (c *command) field() error {
	values, err := c.values(c.words[1])
	got := strings.Join(values, " ")
	_, _ = fmt.Fprintln(c.ts.Stdout(), got)
	if len(c.words) > 2 && err == nil && got != c.words[2] {
		return fmt.Errorf("got %q, want %q", got, c.words[2])
	}
	return err
}

func (c *command) count() error {
	_, objects, err := c.find()
	if got := strconv.Itoa(len(objects)); got != c.words[1] {
		return errors.Join(c.get(), fmt.Errorf("got %s, want %s", got, c.words[1]))
	}
	return err
}

func (c *command) name() error {
	path := ".metadata.name"
	if len(c.words) > 2 {
		path = c.words[2]
	}
	values, err := c.values(path)
	if len(values) == 0 {
		return errors.Join(err, errors.New("nothing found"))
	}
	c.ts.Setenv(c.words[1], values[0])
	return nil
}

func (c *command) always() error {
	if c.words[0] == "off" {
		c.invariants = nil
		return nil
	}
	least, most := int(c.number("min", 0)), int(c.number("max", 1e9))
	read := c.reader(c.words[1])
	c.invariants = append(c.invariants, func() error {
		values, err := read()
		total := 0
		for _, value := range values {
			if n, err := strconv.Atoi(value); err == nil {
				total += n
			} else {
				total++
			}
		}
		if total < least || total > most {
			return fmt.Errorf("%s %s came to %d, outside %d to %d", c.words[0], c.words[1], total, least, most)
		}
		return err
	})
	return nil
}
