package sandbox

import (
	"encoding/binary"
	"runtime"

	"golang.org/x/sys/unix"
)

// A fileCall changes a file's mode, owner or times, of which Landlock knows nothing.
type fileCall struct {
	dir, name, flags int // which arguments those are, or none
	value            int // the first argument that says what to set
	noFollow         bool
	change           func(c *call, value int, path string) error
}

const none = -1

var fileCalls = func() map[uint32]fileCall {
	calls := map[uint32]fileCall{
		unix.SYS_FCHMOD:    {0, none, none, 1, false, changeMode},
		unix.SYS_FCHMODAT:  {0, 1, none, 2, false, changeMode},
		unix.SYS_FCHMODAT2: {0, 1, 3, 2, false, changeMode},
		unix.SYS_FCHOWN:    {0, none, none, 1, false, changeOwner},
		unix.SYS_FCHOWNAT:  {0, 1, 4, 2, false, changeOwner},
		unix.SYS_UTIMENSAT: {0, 1, 3, 2, false, changeTimes(2, 1)},
	}
	if runtime.GOARCH == "amd64" {
		const chmod, chown, lchown, utime, utimes, futimesat = 90, 92, 94, 132, 235, 261
		calls[chmod] = fileCall{none, 0, none, 1, false, changeMode}
		calls[chown] = fileCall{none, 0, none, 1, false, changeOwner}
		calls[lchown] = fileCall{none, 0, none, 1, true, changeOwner}
		calls[utime] = fileCall{none, 0, none, 1, false, changeTimes(1, 0)}
		calls[utimes] = fileCall{none, 0, none, 1, false, changeTimes(2, 1000)}
		calls[futimesat] = fileCall{0, 1, none, 2, false, changeTimes(2, 1000)}
	}
	return calls
}()

// carryOut makes the change if the file is one that the task may write.
func (f fileCall) carryOut(c *call, a access) (err error) {
	dir, name, flags, how := unix.AT_FDCWD, "", 0, 0
	if f.dir != none {
		dir = c.integer(f.dir)
	}
	if f.flags != none {
		flags = c.integer(f.flags)
	}
	if f.name != none && (c.args[f.name] != 0 || dir == unix.AT_FDCWD) {
		if name, err = c.text(c.args[f.name]); err != nil {
			return err
		} else if name == "" && flags&unix.AT_EMPTY_PATH == 0 {
			return unix.ENOENT
		}
	}
	if f.noFollow || flags&unix.AT_SYMLINK_NOFOLLOW != 0 {
		how = unix.O_NOFOLLOW
	}
	file, real, err := c.find(dir, name, how)
	if err != nil {
		return err
	}
	defer file.Close()
	if !a.mayWrite(real) {
		return unix.EPERM
	}
	return f.change(c, f.value, fdPath(file)) // which leads to that very file, even if it is a symlink
}

func changeMode(c *call, value int, path string) error {
	return unix.Chmod(path, uint32(c.args[value]))
}

func changeOwner(c *call, value int, path string) error {
	return unix.Chown(path, c.integer(value), c.integer(value+1))
}

// changeTimes reads two times of so many words each. A second word counts units of so many nanoseconds.
func changeTimes(words int, unit int64) func(*call, int, string) error {
	return func(c *call, value int, path string) error {
		if c.args[value] == 0 {
			return unix.UtimesNanoAt(unix.AT_FDCWD, path, nil, 0)
		}
		read, err := c.memory(c.args[value], 2*8*words)
		given := make([]int64, 2*words)
		if _, short := binary.Decode(read, binary.NativeEndian, given); err != nil || short != nil {
			return unix.EFAULT
		}
		return unix.UtimesNanoAt(unix.AT_FDCWD, path, []unix.Timespec{
			{Sec: given[0], Nsec: given[words-1] * unit}, {Sec: given[words], Nsec: given[2*words-1] * unit},
		}, 0)
	}
}
