package sandbox

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// The new root is put together in memory, on top of a folder that every host has.
const (
	workshop = "/tmp"
	newRoot  = workshop + "/root"
)

const (
	writable = unix.MOUNT_ATTR_NOSUID | unix.MOUNT_ATTR_NODEV
	readOnly = writable | unix.MOUNT_ATTR_RDONLY
)

// A builder makes the new root.
type builder struct {
	root *os.File
	made int // names things in the workshop
}

// build makes the root that spec describes, enters it and lets go of the host's.
func build(spec Spec) error {
	steps, err := plan(spec)
	if err != nil {
		return err
	}
	defer unix.Umask(unix.Umask(0))
	b := &builder{}
	if err := b.begin(); err != nil {
		return unavailable(err)
	}
	defer b.root.Close()
	for _, s := range steps {
		err := b.mount(s)
		if err == nil {
			err = b.amend(s)
		} else if s.Optional {
			err = nil
		}
		if s.close(); err != nil {
			return fmt.Errorf("cannot put %s in the sandbox: %w", s.Target, err)
		}
	}
	return enter()
}

func (b *builder) begin() (err error) {
	if err := errors.Join(mountMemory(workshop), os.Mkdir(newRoot, 0o755), mountMemory(newRoot)); err != nil {
		return fmt.Errorf("cannot mount a tmpfs: %w", err)
	}
	if b.root, err = os.OpenFile(newRoot, unix.O_PATH, 0); err != nil {
		return err
	}
	return errors.Join(mountProc(), b.mountDev())
}

func enter() error {
	if err := os.Chdir(newRoot); err != nil {
		return err
	}
	if err := unix.PivotRoot(".", "."); err != nil {
		return fmt.Errorf("cannot enter the new root: %w", err)
	}
	if err := unix.Unmount(".", unix.MNT_DETACH); err != nil {
		return fmt.Errorf("cannot leave the host's root: %w", err)
	}
	return errors.Join(os.Chdir("/"), unix.MountSetattr(unix.AT_FDCWD, "/", 0, &unix.MountAttr{Attr_set: readOnly}))
}

func mountMemory(at string) error {
	return unix.Mount("tmpfs", at, "tmpfs", unix.MS_NOSUID|unix.MS_NODEV, "mode=0755")
}

func mountProc() error {
	flags := uintptr(unix.MS_NOSUID | unix.MS_NODEV | unix.MS_NOEXEC)
	if os.Geteuid() == 0 {
		// The kernel's settings check for user 0, and not for a capability.
		flags |= unix.MS_RDONLY
	}
	if err := errors.Join(os.Mkdir(newRoot+"/proc", 0o755), unix.Mount("proc", newRoot+"/proc", "proc", flags, "")); err != nil {
		return fmt.Errorf("cannot mount /proc: %w", err)
	}
	return nil
}

func (b *builder) mountDev() error {
	const dev = newRoot + "/dev/"
	err := errors.Join(
		os.MkdirAll(dev+"pts", 0o755), os.Mkdir(dev+"shm", 0o755), mountMemory(dev+"shm"),
		unix.Mount("devpts", dev+"pts", "devpts", unix.MS_NOSUID|unix.MS_NOEXEC, "newinstance,ptmxmode=0666,mode=0620"),
		os.Symlink("pts/ptmx", dev+"ptmx"), os.Symlink("/proc/self/fd", dev+"fd"),
		os.Symlink("fd/0", dev+"stdin"), os.Symlink("fd/1", dev+"stdout"), os.Symlink("fd/2", dev+"stderr"),
	)
	// On a read-only mount a device works, and its owner and mode cannot be changed.
	const device = readOnly &^ unix.MOUNT_ATTR_NODEV
	for _, name := range []string{"null", "zero", "full", "random", "urandom", "tty"} {
		err = errors.Join(err, b.bind("/dev/"+name, "/dev/"+name, device))
	}
	if err != nil {
		return fmt.Errorf("cannot make /dev: %w", err)
	}
	return nil
}

func (b *builder) mount(s *step) error {
	switch {
	case s.Target == "/":
		return nil
	case s.Kind == ReadOnly:
		return b.bind(fdPath(s.from), s.Target, readOnly)
	case s.Kind == Bind, s.Kind == Memory && s.Source != "":
		return b.bind(fdPath(s.from), s.Target, writable)
	}
	at, err := b.reach(s.Target, true)
	if err != nil {
		return err
	}
	defer at.Close()
	if s.Kind == Memory {
		return mountMemory(fdPath(at))
	}
	return b.mountOverlay(s, at)
}

func (b *builder) mountOverlay(s *step, at *os.File) error {
	lower := fdPath(s.from)
	if len(s.files)+len(s.hidden) > 0 {
		layer := b.newName()
		if err := makeLayer(layer, s); err != nil {
			return err
		}
		lower = layer + ":" + lower
	}
	// Without volatile, unmounting would wait for every other writer on the disk.
	options := fmt.Sprintf("lowerdir=%s,upperdir=%s,workdir=%s,userxattr,volatile", lower, fdPath(s.upper), fdPath(s.work))
	if err := unix.Mount("overlay", fdPath(at), "overlay", unix.MS_NOSUID|unix.MS_NODEV, options); err != nil {
		return fmt.Errorf("overlayfs refused it: %w", err)
	}
	return nil
}

// bind shows source, with all that is mounted below it, at target in the new root.
func (b *builder) bind(source, target string, attributes uint64) error {
	info, err := os.Stat(source)
	if err != nil {
		return err
	}
	tree, err := unix.OpenTree(unix.AT_FDCWD, source, unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC|unix.AT_RECURSIVE)
	if err != nil {
		return err
	}
	defer unix.Close(tree)
	if err := unix.MountSetattr(tree, "", unix.AT_EMPTY_PATH|unix.AT_RECURSIVE, &unix.MountAttr{Attr_set: attributes}); err != nil {
		return err
	}
	at, err := b.reach(target, info.IsDir())
	if err != nil {
		return err
	}
	defer at.Close()
	return unix.MoveMount(tree, "", int(at.Fd()), "", unix.MOVE_MOUNT_F_EMPTY_PATH|unix.MOVE_MOUNT_T_EMPTY_PATH)
}

// find opens a path in the new root. No symlink leads out of that: an earlier
// command may have planted one.
func (b *builder) find(path string) (*os.File, error) {
	how := &unix.OpenHow{Flags: unix.O_PATH | unix.O_CLOEXEC, Resolve: unix.RESOLVE_IN_ROOT | unix.RESOLVE_NO_MAGICLINKS}
	for {
		fd, err := unix.Openat2(int(b.root.Fd()), path, how)
		if err == nil {
			return os.NewFile(uintptr(fd), path), nil
		} else if !errors.Is(err, unix.EAGAIN) { // a rename or mount elsewhere got in between
			return nil, err
		}
	}
}

// reach is find that makes a missing folder or empty file.
func (b *builder) reach(path string, folder bool) (*os.File, error) {
	found, err := b.find(path)
	if !errors.Is(err, fs.ErrNotExist) {
		return found, err
	}
	parent, err := b.reach(filepath.Dir(path), true)
	if err != nil {
		return nil, err
	}
	defer parent.Close()
	if folder {
		err = unix.Mkdirat(int(parent.Fd()), filepath.Base(path), 0o755)
	} else {
		err = unix.Mknodat(int(parent.Fd()), filepath.Base(path), unix.S_IFREG|0o644, 0)
	}
	if err != nil {
		return nil, err
	}
	return b.find(path)
}

func (b *builder) newName() string {
	b.made++
	return fmt.Sprintf("%s/%d", workshop, b.made)
}
