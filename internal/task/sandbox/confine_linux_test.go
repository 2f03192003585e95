package sandbox

import (
	"fmt"
	"os"
	"testing"

	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"
)

// decide runs the filter in an interpreter, so that each processor's can be tried on any.
func decide(t *testing.T, code instructions, arch, number, first, second uint32) uint32 {
	t.Helper()
	raw := make([]bpf.RawInstruction, len(code))
	for i, c := range code {
		raw[i] = bpf.RawInstruction{Op: c.Code, Jt: c.Jt, Jf: c.Jf, K: c.K}
	}
	program, _ := bpf.Disassemble(raw)
	machine, err := bpf.NewVM(program)
	check(t, err)
	data := make([]byte, 64)
	for at, word := range map[int]uint32{atNumber: number, atArch: arch, atFirstArgument: first, atSecondArgument: second} {
		copy(data[at:], []byte{byte(word >> 24), byte(word >> 16), byte(word >> 8), byte(word)}) // the interpreter's byte order
	}
	result, err := machine.Run(data)
	check(t, err)
	return uint32(result)
}

func TestTheFilterCoversEveryConvention(t *testing.T) {
	for processor, conventions := range conventionsOf {
		code := filter(conventions)
		for _, c := range conventions {
			for _, call := range []struct {
				name                        string
				number, first, second, want uint32
			}{
				{"typing into the terminal", c.ioctl, 0, unix.TIOCSTI, refuse},
				{"pasting on the console", c.ioctl, 0, unix.TIOCLINUX, refuse},
				{"the terminal's size", c.ioctl, 0, unix.TIOCGWINSZ, allow},
				{"a socket to the hypervisor", c.socket, unix.AF_VSOCK, 0, refuse},
				{"a TCP socket", c.socket, unix.AF_INET, 0, allow},
				{"a keyring", c.keys[2], 0, 0, unknown},
				{"an x32 call", x32Calls + 514, 0, unix.TIOCSTI, unknown},
				{"another call", 3, unix.AF_VSOCK, unix.TIOCSTI, allow},
			} {
				if got := decide(t, code, c.arch, call.number, call.first, call.second); got != call.want {
					t.Errorf("%s, convention %#x: %s gives %#x, want %#x", processor, c.arch, call.name, got, call.want)
				}
			}
		}
		if got := decide(t, code, unix.AUDIT_ARCH_RISCV64, 3, 0, 0); got != unknown {
			t.Errorf("%s: a foreign convention gives %#x", processor, got)
		}
	}
}

func TestThisProcessorsNumbersAreRight(t *testing.T) {
	for _, conventions := range conventionsOf {
		c := conventions[0]
		if c.ioctl == unix.SYS_IOCTL && c.socket == unix.SYS_SOCKET && c.keys[0] == unix.SYS_ADD_KEY && c.keys[1] == unix.SYS_REQUEST_KEY && c.keys[2] == unix.SYS_KEYCTL {
			return
		}
	}
	t.Error("no convention has this processor's numbers")
}

// The null device is no terminal, so without the filter the answer would be ENOTTY.
func TestACommandCannotTypeIntoATerminal(t *testing.T) {
	if _, err := os.Stat("/usr/bin/perl"); err != nil {
		t.Skip("perl is not in /usr/bin")
	}
	script := fmt.Sprintf(`perl -e 'for $request (%d, %d) { ioctl(STDIN, $request, $buffer = "x"); print "$!\n" }'`, unix.TIOCSTI, unix.TIOCGWINSZ)
	if got := must(t, newBox(t, Spec{}), script); got != "Operation not permitted\nInappropriate ioctl for device" {
		t.Errorf("typing and asking for the size give %q", got)
	}
}
