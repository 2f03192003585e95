package main

import (
	"cmp"
	"errors"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"syscall"

	"example.com/git-escrow/internal/display"
)

func wantsColour(f *os.File) bool {
	return isTerminal(f) && os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb"
}

// printed runs write with a printer on standard output.
func printed(write func(*display.Printer) error) error {
	p := display.NewPrinter(os.Stdout, wantsColour(os.Stdout))
	return cmp.Or(write(p), p.Flush())
}

// paged is printed through the user's pager, on a terminal.
func paged(write func(*display.Printer) error) error {
	return throughPager(func(out io.Writer) error {
		p := display.NewPrinter(out, wantsColour(os.Stdout))
		return cmp.Or(write(p), p.Flush())
	})
}

func throughPager(write func(io.Writer) error) error {
	program := cmp.Or(os.Getenv("GIT_PAGER"), os.Getenv("PAGER"))
	if _, err := exec.LookPath("less"); program == "" && err == nil {
		program = "less"
	}
	if program == "" || !isTerminal(os.Stdout) {
		return write(os.Stdout)
	}
	pager := exec.Command("sh", "-c", program)
	pager.Env = append([]string{"LESS=FRX"}, os.Environ()...)
	pager.Stdout, pager.Stderr = os.Stdout, os.Stderr
	in, err := pager.StdinPipe()
	if err == nil {
		err = pager.Start()
	}
	if err != nil {
		return err
	}
	// Ctrl-C is the pager's while it has the terminal.
	interrupts := make(chan os.Signal, 1)
	signal.Notify(interrupts, os.Interrupt)
	defer signal.Stop(interrupts)
	if err = write(in); errors.Is(err, syscall.EPIPE) {
		err = nil // the reader has seen enough
	}
	_ = in.Close()
	if failed := pager.Wait(); failed != nil && err == nil {
		err = errors.New("the pager failed, so this may not have been shown; check GIT_PAGER and PAGER")
	}
	return err
}
