package main

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"

	"github.com/urfave/cli/v2"
	"golang.org/x/term"

	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/task/terminal"
	"example.com/git-escrow/internal/text"
)

// The exit statuses.
const (
	exitDone   = 0
	exitFailed = 1
	exitUsage  = 2
	exitHeld   = 3
	exitDenied = 4 // or not verified
)

// An exitError ends the program with a status, and a message if err is not nil.
type exitError struct {
	status int
	err    error
}

func (e exitError) Error() string {
	if e.err == nil {
		return fmt.Sprintf("exit status %d", e.status)
	}
	return e.err.Error()
}

func (e exitError) Unwrap() error { return e.err }

// exitWith returns the quiet exit with a status.
func exitWith(status int) error {
	if status == exitDone {
		return nil
	}
	return exitError{status: status}
}

// worse returns the status of a command whose parts ended with a and b.
func worse(a, b int) int {
	order := []int{exitDone, exitHeld, exitDenied, exitFailed, exitUsage}
	return order[max(slices.Index(order, a), slices.Index(order, b))]
}

// exitFor returns the quiet exit that goes with a verdict.
func exitFor(verdict facts.Verdict) error {
	switch verdict {
	case facts.Allow:
		return nil
	case facts.Hold:
		return exitError{status: exitHeld}
	default:
		return exitError{status: exitDenied}
	}
}

// report prints how a command ended, and returns its exit status.
func report(err error) int {
	exit := exitError{status: exitFailed, err: err}
	var misuse cli.ExitCoder
	switch {
	case err == nil:
		return exitDone
	case errors.As(err, &exit):
	case errors.As(err, &misuse) && strings.HasPrefix(err.Error(), "No help topic"):
		exit.status = exitUsage
	}
	if exit.err != nil {
		say("%v", err)
	}
	if errors.Is(err, syscall.ENOSPC) {
		say("the disk is full; \"git escrow gc\" frees the space of what has landed or been discarded. If that fails too, free 1 MiB by other means first")
	}
	return exit.status
}

// say tells the user something on standard error. Results go to standard output.
func say(format string, args ...any) {
	fmt.Fprintln(terminal.Stderr, "escrow:", text.Block(fmt.Sprintf(format, args...)))
}

// printJSON prints a result as one line.
func printJSON(result any) error { return json.NewEncoder(os.Stdout).Encode(result) }

var yesFlag = &cli.BoolFlag{Name: "yes", Aliases: []string{"y"}, Usage: "do not ask first", DisableDefaultText: true}

var jsonFlag = &cli.BoolFlag{Name: "json", Usage: "print JSON", DisableDefaultText: true}

func isTerminal(f *os.File) bool { return term.IsTerminal(int(f.Fd())) }

var errNoTerminal = errors.New("there is no terminal to ask on; run this in a terminal, or add --yes once you have looked")

// confirm shows a person something and asks them, unless --yes was given.
// Nil means yes.
func confirm(c *cli.Context, question string, show func() error) error {
	if c.Bool(yesFlag.Name) {
		return nil
	}
	if !isTerminal(os.Stdin) {
		return errNoTerminal
	}
	if err := show(); err != nil {
		return err
	}
	if answer := strings.ToLower(ask(question + " [y/N]")); answer != "y" && answer != "yes" {
		return errDeclined
	}
	return nil
}

var errDeclined = errors.New("nothing was done")

// ask returns the line that a person types in answer.
func ask(question string) string {
	fmt.Fprintf(os.Stderr, "%s ", text.Line(question))
	answer, _ := bufio.NewReader(os.Stdin).ReadString('\n')
	return strings.TrimSpace(answer)
}
