package api

import (
	"crypto/rand"
	"flag"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/proa-project/proa/internal/store"
	"github.com/proa-project/proa/internal/store/disk"
	"github.com/proa-project/proa/internal/store/etcd"
	"github.com/proa-project/proa/internal/testetcd"
)

var (
	backends = flag.String("backends", usualBackends, "the stores to run every test on, one after another")
	// backendInUse changes only between runs.
	backendInUse string
)

func TestMain(m *testing.M) {
	flag.Parse()
	code := 0
	for backendInUse = range strings.SplitSeq(*backends, ",") {
		if m.Run() != 0 {
			fmt.Println("That was with -backends", backendInUse)
			code = 1
		}
	}
	for _, idle := range etcds.idle {
		idle.Stop()
	}
	os.Exit(code)
}

func newBackend(t *testing.T) store.Backend {
	switch backendInUse {
	case "memory":
		return store.Memory()
	case "disk":
		return must(disk.Open(filepath.Join(t.TempDir(), "db")))
	case "etcd":
		_, options := borrowEtcd(t)
		return onEtcd(t, options)
	}
	panic("-backends: choose from memory, disk and etcd")
}

// etcds are lent to one cluster at a time, so that only its own commits move the revision.
var etcds struct {
	sync.Mutex
	idle []*testetcd.Lone
}

func borrowEtcd(t *testing.T) (*testetcd.Lone, etcd.Options) {
	etcds.Lock()
	defer etcds.Unlock()
	if len(etcds.idle) == 0 {
		etcds.idle = append(etcds.idle, must(testetcd.Launch()))
	}
	lent := etcds.idle[0]
	etcds.idle = etcds.idle[1:]
	t.Cleanup(func() {
		etcds.Lock()
		defer etcds.Unlock()
		etcds.idle = append(etcds.idle, lent)
	})
	options := lent.Options(lent.URL)
	options.Prefix = "/" + rand.Text()
	return lent, options
}

func onEtcd(t *testing.T, options etcd.Options) *etcd.Backend {
	client := must(etcd.Dial(options))
	if err := client.Found(t.Context(), []byte("keys")); err != nil {
		t.Fatal(err)
	}
	return etcd.Open(client, slog.New(slog.NewTextHandler(t.Output(), nil)))
}
