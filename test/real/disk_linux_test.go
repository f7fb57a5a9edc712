package real

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/proa-project/proa/internal/testhost"
)

// syncs decides whether each fdatasync of some processes succeeds.
type syncs struct {
	// left is how many more succeed before all fail. A commit makes two: for its pages, and for the root.
	left, failed atomic.Int64
}

// over runs start on a thread whose children ask before each fdatasync.
func (s *syncs) over(start func() error) error {
	started := make(chan error)
	go func() {
		runtime.LockOSThread() // for good, since a filter cannot be taken off
		filter := []unix.SockFilter{
			{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS},
			{Code: unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, K: unix.SYS_FDATASYNC, Jf: 1},
			{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_USER_NOTIF},
			{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ALLOW},
		}
		program := unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
		listener, _, failure := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, unix.SECCOMP_FILTER_FLAG_NEW_LISTENER, uintptr(unsafe.Pointer(&program)))
		if failure != 0 {
			started <- failure
			return
		}
		go s.answer(listener)
		started <- start()
	}()
	return <-started
}

func (s *syncs) answer(listener uintptr) {
	defer func() { _ = unix.Close(int(listener)) }()
	for {
		waiting := []unix.PollFd{{Fd: int32(listener), Events: unix.POLLIN}}
		if _, _ = unix.Poll(waiting, -1); waiting[0].Revents&unix.POLLHUP != 0 {
			return
		}
		var asked struct {
			id uint64
			_  [72]byte
		}
		if waiting[0].Revents == 0 {
			continue
		}
		if _, _, failure := unix.Syscall(unix.SYS_IOCTL, listener, unix.SECCOMP_IOCTL_NOTIF_RECV, uintptr(unsafe.Pointer(&asked))); failure != 0 {
			continue
		}
		told := struct {
			id, _ uint64
			errno int32
			flags uint32
		}{id: asked.id, flags: unix.SECCOMP_USER_NOTIF_FLAG_CONTINUE}
		if s.left.Add(-1) < 0 {
			told.errno, told.flags = -int32(unix.EIO), 0
			s.failed.Add(1)
		}
		_, _, _ = unix.Syscall(unix.SYS_IOCTL, listener, unix.SECCOMP_IOCTL_NOTIF_SEND, uintptr(unsafe.Pointer(&told))) // the process may have been killed
	}
}

func TestTheEmbeddedStoreOutlivesFaults(t *testing.T) {
	testhost.Require(t)
	const plenty = 1 << 40
	disk := t.TempDir()
	must(0, unix.Mount("tmpfs", disk, "tmpfs", 0, "size=64m"))
	t.Cleanup(func() { _ = unix.Unmount(disk, unix.MNT_DETACH) })
	c, synced := newCluster(t), &syncs{}
	c.dir = filepath.Join(disk, "data")
	start := func() {
		synced.left.Store(plenty)
		c.check(synced.over(func() error {
			if output, err := c.try("up", "--detach", "--sim-nodes", "1"); err != nil {
				return fmt.Errorf("%w: %s", err, output)
			}
			return nil
		}))
	}
	start()
	c.connect()
	large := func() error {
		_, err := c.CoreV1().ConfigMaps("kube-public").Create(t.Context(), &corev1.ConfigMap{
			ObjectMeta: metav1.ObjectMeta{GenerateName: "large-"}, Data: map[string]string{"a": strings.Repeat("x", 500_000)},
		}, metav1.CreateOptions{})
		return err
	}
	h := record(t, *faultSeed, c.CoreV1().RESTClient())
	inflict(h, map[string]fault{
		"it is killed": func(*rand.Rand) func() {
			c.signal(syscall.SIGKILL)
			return start
		},
		"the disk is full": func(*rand.Rand) func() {
			ballast := filepath.Join(disk, "ballast")
			if err := os.WriteFile(ballast, make([]byte, 64<<20), 0o600); !errors.Is(err, unix.ENOSPC) {
				t.Fatal(err)
			}
			c.until("a large write", "true", func() string { return fmt.Sprint(strings.Contains(fmt.Sprint(large()), "no space left on device")) })
			return func() {
				c.check(os.Remove(ballast))
				c.check(c.CoreV1().ConfigMaps("kube-public").DeleteCollection(t.Context(), metav1.DeleteOptions{}, metav1.ListOptions{}))
			}
		},
		"syncs fail": func(random *rand.Rand) func() {
			before := synced.failed.Load()
			synced.left.Store(random.Int64N(4))
			c.until("a failed sync", "true", func() string { return fmt.Sprint(synced.failed.Load() > before) })
			if large() == nil {
				t.Error("durability: a write was acknowledged without a sync")
			}
			return func() {
				// If it was the root's sync, only a new start can tell what the file holds.
				synced.left.Store(plenty)
				if c.RESTClient().Get().AbsPath("/readyz").Do(t.Context()).Error() != nil {
					c.signal(syscall.SIGTERM)
					start()
				}
			}
		},
	}, func(int) {})
	h.check()
}
