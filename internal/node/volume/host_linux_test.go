package volume

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"

	"github.com/proa-project/proa/internal/testhost"
)

func TestMain(m *testing.M) { testhost.Main(m) }

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func newHost(t *testing.T) Host {
	testhost.Require(t)
	h := Host{Dir: t.TempDir()}
	t.Cleanup(func() { check(h.Unmount()) })
	return h
}

func write(path, text string) { check(os.WriteFile(path, []byte(text), 0o600)) }

func expect(t *testing.T, what string, got, want any) {
	t.Helper()
	if fmt.Sprint(got) != fmt.Sprint(want) {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func read(path string) string { return string(must(os.ReadFile(path))) }

func access(path string) string {
	var stat unix.Stat_t
	check(unix.Stat(path, &stat))
	return fmt.Sprintf("%o %d:%d", stat.Mode&0o7777, stat.Uid, stat.Gid)
}

func filesystem(path string) (stat unix.Statfs_t) {
	check(unix.Statfs(path, &stat))
	return stat
}

func TestGroupAndModes(t *testing.T) {
	h, group := newHost(t), new(int64(2000))
	disk := must(h.Sync(t.Context(), "p", Spec{Name: "disk", Group: group}))
	files := must(h.Sync(t.Context(), "p", Spec{Name: "files", Group: group, MemoryBytes: 1 << 20, Files: map[string]File{"d/token": {Mode: 0o640, User: 1000}}}))
	for path, want := range map[string]string{
		disk: "2777 0:2000", files: "3777 0:2000", files + "/..data": "2755 0:2000", files + "/d": "2755 0:2000", files + "/d/token": "640 1000:2000",
		must(h.SubPath(t.Context(), "p", Part{Index: 0, Volume: disk, Path: "x/y"})):      "2777 0:2000",
		must(h.SubPath(t.Context(), "p", Part{Index: 1, Volume: files, Path: "d/token"})): "640 1000:2000",
		must(h.Sync(t.Context(), "p", Spec{Name: "plain"})):                               "777 0:0",
	} {
		expect(t, path, access(path), want)
	}
	check(os.Chmod(disk, 0o700))
	must(h.Sync(t.Context(), "p", Spec{Name: "disk", Group: group}))
	expect(t, "what the Pod set", access(disk), "700 0:2000")
}

func TestMemoryIsResizedInPlace(t *testing.T) {
	h := newHost(t)
	dir := must(h.Sync(t.Context(), "p", Spec{Name: "m", MemoryBytes: 1 << 20}))
	write(dir+"/f", strings.Repeat("x", 1<<19))
	must(h.Sync(t.Context(), "p", Spec{Name: "m", MemoryBytes: 2 << 20}))
	_, err := h.Sync(t.Context(), "p", Spec{Name: "m", MemoryBytes: 1 << 16})
	expect(t, "shrinking too far", err, "the volume holds more than its new size of 65536 bytes")
	expect(t, "size", filesystem(dir).Blocks*uint64(filesystem(dir).Bsize), 2<<20)
	expect(t, "usage", must(h.Usage(t.Context(), "p"))["m"], "{524288 2}")
}

func TestHugePages(t *testing.T) {
	dir := must(newHost(t).Sync(t.Context(), "p", Spec{Name: "h", HugePageBytes: 2 << 20, Group: new(int64(7))}))
	expect(t, "page size", filesystem(dir).Bsize, 2<<20)
	expect(t, "access", access(dir), "2777 0:7")
}

func TestUpdatesWriteOnlyWhatChangedAndSubPathsStay(t *testing.T) {
	h := newHost(t)
	sync := func(text string) string {
		return must(h.Sync(t.Context(), "p", Spec{Name: "v", Files: map[string]File{"d/key": {Data: []byte(text), Mode: 0o644}}}))
	}
	dir := sync("old")
	events := must(unix.InotifyInit1(unix.IN_NONBLOCK | unix.IN_CLOEXEC))
	defer func() { check(unix.Close(events)) }()
	for _, watched := range []string{dir, dir + "/d"} {
		must(unix.InotifyAddWatch(events, watched, unix.IN_CREATE|unix.IN_DELETE|unix.IN_MODIFY|unix.IN_ATTRIB|unix.IN_MOVE))
	}
	sync("old")
	_, err := unix.Read(events, make([]byte, 4096))
	expect(t, "reading the events of an idle sync", err, unix.EAGAIN)

	for range 2 {
		file := must(h.SubPath(t.Context(), "p", Part{Index: 0, Volume: dir, Path: "d/key"}))
		tree := must(h.SubPath(t.Context(), "p", Part{Index: 1, Volume: dir, Path: "d"}))
		absent := must(h.SubPath(t.Context(), "p", Part{Index: 2, Volume: dir, Path: "absent"}))
		sync("new")
		expect(t, "contents", []any{read(dir + "/d/key"), read(file), read(tree + "/key"), must(os.ReadDir(absent))}, "[new old old []]")
		expect(t, "where the copy is", filesystem(file).Type, unix.TMPFS_MAGIC)
	}
}

func TestSubPathsStayInTheVolume(t *testing.T) {
	h, outside := newHost(t), t.TempDir()
	dir := must(h.Sync(t.Context(), "p", Spec{Name: "v"}))
	subPath := func(path string) (string, error) {
		return h.SubPath(t.Context(), "p", Part{Container: "c", Volume: dir, Path: path})
	}
	check(errors.Join(os.Symlink(outside, dir+"/out"), os.Symlink("..", dir+"/up"), os.Symlink(outside+"/new", dir+"/dangling"), os.Symlink("d", dir+"/in")))
	for _, path := range []string{"out", "out/new", "up", "up/new", "dangling", "dangling/new", "../x", outside} {
		if _, err := subPath(path); err == nil {
			t.Errorf("%s was allowed", path)
		}
	}
	expect(t, "made outside", must(os.ReadDir(outside)), "[]")

	must(subPath("d"))
	write(dir+"/d/f", "inside")
	expect(t, "a file", read(must(subPath("in/f"))), "inside")
	bound := must(subPath("in"))
	check(errors.Join(os.Rename(dir+"/d", dir+"/moved"), os.Symlink(outside, dir+"/d")))
	expect(t, "after a swap", read(bound+"/f"), "inside")
}

func TestRemoveAndUsageLeaveOtherMountsAlone(t *testing.T) {
	h, outside := newHost(t), t.TempDir()
	inner := filepath.Join(outside, "d", "inner")
	check(errors.Join(unix.Mount("tmpfs", outside, "tmpfs", 0, ""), unix.Mount("", outside, "", unix.MS_SHARED, ""), os.MkdirAll(inner, 0o700)))
	defer func() { check(unix.Unmount(outside, unix.MNT_DETACH)) }()
	must(h.SubPath(t.Context(), "p", Part{Volume: outside, Path: "d"}))
	check(unix.Mount("tmpfs", inner, "tmpfs", 0, ""))
	write(inner+"/precious", "kept")

	dir := must(h.Sync(t.Context(), "p", Spec{Name: "v"}))
	write(dir+"/f", "x")
	check(errors.Join(os.Link(dir+"/f", dir+"/again"), os.Symlink(outside, dir+"/link"), os.Mkdir(dir+"/a mount", 0o700)))
	// As a container with Bidirectional propagation may: one mount upon another.
	check(errors.Join(unix.Mount("tmpfs", dir+"/a mount", "tmpfs", 0, ""), unix.Mount(outside, dir+"/a mount", "", unix.MS_BIND|unix.MS_REC, "")))
	usage := must(h.Usage(t.Context(), "p"))
	expect(t, "volumes and inodes", []int64{int64(len(usage)), usage["v"].Inodes}, "[1 3]")

	check(errors.Join(h.Remove(t.Context(), "p"), h.Remove(t.Context(), "p")))
	expect(t, "left", []any{must(h.Pods(t.Context())), must(mountinfo.GetMounts(mountinfo.PrefixFilter(h.Dir)))}, "[[] []]")
	expect(t, "the host's file", read(inner+"/precious"), "kept")
}

func TestVariable(t *testing.T) {
	dir, outside := t.TempDir(), filepath.Join(t.TempDir(), "env")
	variable := func(file string) string { return fmt.Sprintln(Host{}.Variable(t.Context(), dir, file, "K")) }
	for text, want := range map[string]string{
		"K='v'": "v true", "\ufeff# c\r\n\r\n  K='a\r\nb' # c\r\n": "a\nb true", "A='\nK=x'\nK='$A \\n'\nK='2'": `$A \n true`,
		"A='1'": " false <nil>", "K=''": " false <nil>", "K= 'v'": " false <nil>", "K='v'\nbad": "v true",
		"\nK=v": "line 2: value must be enclosed in single quotes", "K ='v'": "whitespace before '='", "K='v": "unclosed single quote",
		"K='v'x": "unexpected content", "K": "missing '='", "='v'": "empty variable name", strings.Repeat("#", maxEnvFileSize+1): "larger than 1 MiB",
	} {
		write(dir+"/env", text)
		if got := variable("env"); !strings.Contains(got, want) {
			t.Errorf("%.30q: got %q, want %q", text, got, want)
		}
	}
	write(outside, "K='v'")
	check(errors.Join(os.Symlink(outside, dir+"/link"), unix.Mkfifo(dir+"/pipe", 0o600)))
	expect(t, "absent", variable("absent"), " false <nil>\n")
	expect(t, "link", variable("link"), " false \"link\" leads outside the volume\n")
	expect(t, "pipe", variable("pipe"), " false \"pipe\" is not a regular file\n")
}
