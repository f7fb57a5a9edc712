package supervisor

import (
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strconv"

	"golang.org/x/sys/unix"
)

const (
	maxPacket = 64 << 10
	maxFiles  = 3
)

// socket is a unix socket that can carry open files.
type socket struct {
	*os.File
	buffer []byte
}

// openSocket makes a socket and lets attach bind or connect it. It goes through the open
// directory, because a socket's address holds only 108 bytes.
func openSocket(path string, kind int, attach func(fd int, address unix.Sockaddr) error) (*socket, error) {
	dir, err := os.Open(filepath.Dir(path))
	if err != nil {
		return nil, err
	}
	defer closeAll(dir)
	fd, err := unix.Socket(unix.AF_UNIX, kind|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0)
	if err != nil {
		return nil, os.NewSyscallError("socket", err)
	}
	short := "/proc/self/fd/" + strconv.Itoa(int(dir.Fd())) + "/" + filepath.Base(path)
	if err := attach(fd, &unix.SockaddrUnix{Name: short}); err != nil {
		_ = unix.Close(fd)
		return nil, &fs.PathError{Op: "open socket", Path: path, Err: err}
	}
	return &socket{File: os.NewFile(uintptr(fd), path)}, nil
}

func listen(path string, kind int) (*socket, error) {
	if err := os.RemoveAll(path); err != nil {
		return nil, err
	}
	return openSocket(path, kind, func(fd int, address unix.Sockaddr) error {
		if err := cmp.Or(unix.Bind(fd, address), os.Chmod(path, 0o600)); err != nil {
			return err
		}
		return unix.Listen(fd, unix.SOMAXCONN)
	})
}

func (s *socket) accept() (*socket, error) {
	var accepted int
	err := whenReadable(s.File, func(fd int) (err error) {
		accepted, _, err = unix.Accept4(fd, unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK)
		return err
	})
	if err != nil {
		return nil, err
	}
	return &socket{File: os.NewFile(uintptr(accepted), s.Name())}, nil
}

func (s *socket) send(m message, files ...*os.File) error {
	data, err := json.Marshal(m)
	if err != nil {
		return err
	}
	var rights []byte
	if len(files) > 0 {
		fds := make([]int, len(files))
		for i, file := range files {
			// Fd would make the file blocking for everyone who shares it.
			if err := control(file, func(fd int) error { fds[i] = fd; return nil }); err != nil {
				return err
			}
		}
		rights = unix.UnixRights(fds...)
		defer runtime.KeepAlive(files)
	}
	raw, err := s.SyscallConn()
	if err != nil {
		return err
	}
	waitErr := raw.Write(func(fd uintptr) bool {
		err = unix.Sendmsg(int(fd), data, rights, nil, unix.MSG_NOSIGNAL)
		return !errors.Is(err, unix.EAGAIN)
	})
	return cmp.Or(waitErr, err)
}

func (s *socket) receive() (m message, files []*os.File, err error) {
	data, files, err := s.receivePacket()
	if err == nil {
		err = json.Unmarshal(data, &m)
	}
	return m, files, err
}

func (s *socket) receivePacket() (data []byte, files []*os.File, err error) {
	if s.buffer == nil {
		s.buffer = make([]byte, maxPacket)
	}
	rights := make([]byte, unix.CmsgSpace(4*maxFiles))
	var n, rightsLength int
	err = whenReadable(s.File, func(fd int) (err error) {
		n, rightsLength, _, _, err = unix.Recvmsg(fd, s.buffer, rights, unix.MSG_CMSG_CLOEXEC)
		return err
	})
	if err != nil || n == 0 {
		return nil, nil, cmp.Or(err, io.EOF)
	}
	controls, err := unix.ParseSocketControlMessage(rights[:rightsLength])
	if err != nil || len(controls) == 0 {
		return s.buffer[:n], nil, err
	}
	fds, err := unix.ParseUnixRights(&controls[0])
	for _, fd := range fds {
		files = append(files, os.NewFile(uintptr(fd), "received"))
	}
	return s.buffer[:n], files, err
}

// whenReadable calls read until it no longer fails for want of data.
func whenReadable(file *os.File, read func(fd int) error) error {
	raw, err := file.SyscallConn()
	if err != nil {
		return err
	}
	waitErr := raw.Read(func(fd uintptr) bool {
		err = read(int(fd))
		return !errors.Is(err, unix.EAGAIN)
	})
	return cmp.Or(waitErr, err)
}

func control(file *os.File, use func(fd int) error) error {
	raw, err := file.SyscallConn()
	if err != nil {
		return err
	}
	controlErr := raw.Control(func(fd uintptr) { err = use(int(fd)) })
	return cmp.Or(controlErr, err)
}

// Duplicate returns another handle on an open file, to be closed on its own.
func Duplicate(file *os.File) (duplicate *os.File, err error) {
	err = control(file, func(fd int) error {
		fd, err := unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 0)
		if err == nil {
			duplicate = os.NewFile(uintptr(fd), file.Name())
		}
		return err
	})
	return duplicate, err
}

// closeAll closes files that hold nothing unwritten. Some may be nil or closed already.
func closeAll(files ...*os.File) {
	for _, file := range files {
		_ = file.Close()
	}
}
