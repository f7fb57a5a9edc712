//go:build linux

package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/proa-project/proa/internal/testhost"
)

const testImage = "images.test/app:1"

type options struct {
	settings
	proa, dir            string
	peer, peerKubeconfig string
	peerAPI              string
	image, sleep         string
	archive              string
	rows                 string
	clusters             int
}

func main() {
	testhost.Init()
	log.SetFlags(0)
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	var err error
	if len(os.Args) == 3 && os.Args[1] == jobArgument {
		err = performJob(ctx, os.Args[2])
	} else {
		err = parseFlags().run(ctx)
	}
	stop()
	if err != nil {
		log.Fatal("bench: ", err)
	}
}

func parseFlags() *options {
	o := &options{}
	flag.StringVar(&o.proa, "proa", "bin/proa", "the `program` to measure")
	flag.StringVar(&o.peer, "peer", "", "a shell `command` that starts another cluster in the empty directory $DIR, and returns once it is ready")
	flag.StringVar(&o.peerAPI, "peer-api", "", "a shell `command` like -peer that starts only the API server and its store")
	flag.StringVar(&o.peerKubeconfig, "peer-kubeconfig", "$DIR/kubeconfig", "the `file` that the peer's command leaves")
	flag.StringVar(&o.image, "image", "", "the `name` of an image that the peer already has")
	flag.StringVar(&o.sleep, "sleep", "sleep 86400", "the `words` of a command that sleeps in that image")
	flag.StringVar(&o.archive, "archive", "", "a `file` that holds that image, for Proa (default: Proa runs its own test image)")
	flag.StringVar(&o.dir, "dir", "/var/tmp", "a `directory` on a real disk, for the clusters' data")
	flag.StringVar(&o.rows, "rows", "", "the rows to measure, with commas between (default: all of "+strings.Join(namesOf(allRows), ", ")+")")
	flag.IntVar(&o.Repeat, "repeat", 3, "how often to repeat the cold start, and each Pod and API measurement on one cluster")
	flag.IntVar(&o.clusters, "clusters", 1, "how often to repeat everything, on fresh clusters")
	flag.Float64Var(&o.Size, "size", 1, "the fraction of each row's Pods, nodes and requests to use, for a quick check")
	flag.DurationVar(&o.Settle, "settle", 5*time.Second, "how long a cluster rests before its memory is read; twice this after a start")
	flag.DurationVar(&o.Idle, "idle", 20*time.Second, "how long to measure idle CPU; nodes send a heartbeat every 10s")
	flag.DurationVar(&o.Timeout, "timeout", 15*time.Minute, "the longest that one cluster may take")
	flag.Parse()
	o.RealNode = testhost.Available()
	return o
}

func (o *options) check(rows []row) error {
	var disk unix.Statfs_t
	if err := unix.Statfs(o.dir, &disk); err != nil {
		return fmt.Errorf("-dir %s: %w", o.dir, err)
	}
	if _, err := os.Stat(o.proa); err != nil {
		return fmt.Errorf("-proa: %w", err)
	}
	switch kind := uint32(disk.Type); {
	case flag.NArg() > 0:
		return fmt.Errorf("unexpected argument %q", flag.Arg(0))
	case kind == unix.TMPFS_MAGIC || kind == unix.RAMFS_MAGIC:
		return fmt.Errorf("%s is in memory, where no write is durable: give -dir a directory on a disk", o.dir)
	case o.Repeat < 1 || o.clusters < 1 || o.Idle <= 0 || o.Timeout <= 0:
		return errors.New("-repeat, -clusters, -idle and -timeout must be more than 0")
	case !(o.Size > 0 && o.Size <= 1):
		return errors.New("-size must be more than 0 and at most 1")
	case o.image == "" && (o.archive != "" || o.peer != "" && len(rowsOf(podTrial, rows)) > 0):
		return errors.New("name the image for Pods with -image")
	}
	return nil
}

func (o *options) run(ctx context.Context) (err error) {
	rows, err := pickRows(o.rows)
	if err != nil {
		return err
	}
	rows, notes := o.feasible(rows)
	if err := o.check(rows); err != nil {
		return err
	}
	work, err := os.MkdirTemp(o.dir, "proa-bench")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(work)) }()
	if work, err = filepath.Abs(work); err != nil {
		return err
	}
	subjects, err := o.subjects(work, len(rowsOf(podTrial, rows)) > 0)
	if err != nil {
		return err
	}
	results, failures := o.measure(ctx, work, subjects, rows)
	fmt.Print(table(rows, results))
	for _, note := range notes {
		fmt.Println("\n" + note)
	}
	return failures
}

// feasible drops the rows that cannot be measured here, and says how to read the rest.
func (o *options) feasible(rows []row) (kept []row, notes []string) {
	var dropped []row
	for _, r := range rows {
		switch {
		case r.trial.needsRealNode && !o.RealNode:
			dropped = append(dropped, r)
		case r.trial == embeddedTrial && o.peer != "" && o.peerAPI == "":
			notes = append(notes, "Left out, since it needs -peer-api: "+r.name+".")
		default:
			kept = append(kept, r)
		}
	}
	if !o.RealNode {
		notes = append(notes, "Without root, Proa's node was simulated.")
	}
	if len(dropped) > 0 {
		notes = append(notes, "Left out, since they need a real node: "+strings.Join(namesOf(dropped), ", ")+".")
	}
	if o.peer != "" && o.archive == "" && len(rowsOf(podTrial, kept)) > 0 {
		notes = append(notes, "The two clusters ran different images. Give -archive to make them the same.")
	}
	if o.Size < 1 {
		notes = append(notes, fmt.Sprintf("Counts were %v of those stated, so these figures only show that the benchmark works.", o.Size))
	}
	return kept, notes
}

// subjects returns Proa, and then the peer if there is one.
func (o *options) subjects(work string, needImage bool) ([]subject, error) {
	program, err := filepath.Abs(o.proa)
	if err != nil {
		return nil, err
	}
	proa := subject{
		Name: "Proa", Start: `"$PROA" up --detach --data-dir "$DIR" --port 0`, Kubeconfig: "$DIR/kubeconfig",
		LoadImage: `"$PROA" image load --data-dir "$DIR" "$ARCHIVE"`, Image: o.image, Sleep: strings.Fields(o.sleep),
	}
	if !o.RealNode {
		proa.Start += " --sim-nodes 1"
	}
	archive := o.archive
	if archive == "" && needImage {
		archive, proa.Image, proa.Sleep = filepath.Join(work, "image.tar"), testImage, []string{"/bin/app", "sleep"}
		if err := testhost.WriteArchive(archive, testImage); err != nil {
			return nil, err
		}
	}
	proa.Env = []string{"PROA=" + program, "ARCHIVE=" + archive}
	if o.peer == "" {
		return []subject{proa}, nil
	}
	return []subject{proa, {Name: "Peer", Start: o.peer, StartAPI: o.peerAPI, Kubeconfig: o.peerKubeconfig, Image: o.image, Sleep: strings.Fields(o.sleep)}}, nil
}

// measure lets the subjects take turns, so that a slow spell of the machine hits both. A
// trial that fails costs only its own rows.
func (o *options) measure(ctx context.Context, work string, subjects []subject, rows []row) (results []samples, failures error) {
	for range subjects {
		results = append(results, samples{})
	}
	for _, t := range allTrials {
		wanted := namesOf(rowsOf(t, rows))
		if len(wanted) == 0 {
			continue
		}
		clusters := o.clusters
		if t == startTrial || t == embeddedTrial {
			clusters *= o.Repeat
		}
		for range clusters {
			for i, s := range subjects {
				if ctx.Err() != nil {
					return results, errors.New("interrupted")
				}
				log.Printf("%s: %s", s.Name, strings.Join(wanted, ", "))
				taken, err := job{Subject: s, Settings: o.settings, Rows: wanted}.launch(work)
				if err != nil {
					failures = errors.Join(failures, fmt.Errorf("%s: %s: %w", s.Name, strings.Join(wanted, ", "), err))
				}
				for name, values := range taken {
					results[i][name] = slices.Concat(results[i][name], values)
				}
			}
		}
	}
	return results, failures
}
