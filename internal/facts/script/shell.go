// Package script says what shell code would do, without running it: which commands it
// starts, whether it publishes or tests, and whether it runs a download. It also finds
// the commands in makefiles, Dockerfiles and other code.
package script

import (
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/facts/match"
)

const (
	MaxParsed   = 128 << 10 // longer scripts are read line by line, which bounds the parser's recursion
	maxBrackets = 2000      // how deep they may nest, for the same reason
	maxNesting  = 4         // of scripts in strings, as with sh -c
	MaxWord     = 4 << 10   // bytes of a word that are kept
	MaxOrigins  = 32        // origins of a word that are kept

	// An expression in a script is replaced by its number between these marks.
	MarkOpen, MarkClose = "\uE000", "\uE001"
)

// A Word is a shell word as far as it can be known: each unknown part is a *.
type Word struct {
	Text    string
	Origins []string // where those parts come from: see origins.go
}

// A Command is one simple command, without wrappers such as sudo.
type Command struct {
	Words []string
	Dir   string // relative to where the script starts
	Line  int
}

// These stand in for the first word of a command that comes from something other than a shell.
const (
	RunsFile = "\x00obeys"   // a file is run, or read as settings
	Imports  = "\x00imports" // a file is imported by a script
	Searches = "\x00path"    // later programs are looked for in a folder
)

// Private starts the part of a trait's detail that is compared, and left out of the facts.
const Private = "\x00"

// Effects are what code is seen to do.
type Effects struct {
	Commands []Command
	Traits   []facts.Trait
}

// A Shell follows a script. It does not run it: branches all count, in order.
type Shell struct {
	Effects
	outer   func(name string) (Word, bool) // the environment
	Marks   []Word
	Vars    map[string]Word
	Written map[string][]string // the origins of files that it wrote, by base name
	Outputs map[string][]string // the origins of a step's outputs, by name; * for those whose name is not known
	Dir     string
	Line    int
	depth   int
	budget  int // bytes left for variables and nested scripts, in proportion to the code
}

// NewShell returns a Shell that asks outer, which may be nil, about variables that the code does not set.
func NewShell(outer func(string) (Word, bool)) *Shell {
	return &Shell{outer: outer, Vars: map[string]Word{}, Written: map[string][]string{}, Outputs: map[string][]string{}}
}

// Read follows plain shell code that starts on the given line.
func Read(code string, line int) Effects {
	sh := NewShell(nil)
	sh.Run(code, line)
	return sh.Effects
}

// Run follows more code, and adds what it does to the Effects.
func (sh *Shell) Run(code string, line int) {
	if sh.depth == 0 {
		sh.budget = max(sh.budget, 0) + 8*len(code) + 1<<10
	}
	if sh.depth++; sh.depth <= maxNesting && sh.spend(code) {
		sh.runLines(strings.ReplaceAll(code, "\r", "_"), line) // the parser takes it for a space, and shells do not
	}
	sh.depth--
}

func (sh *Shell) spend(text string) bool {
	if len(text) > sh.budget {
		return false
	}
	sh.budget -= len(text)
	return true
}

func (sh *Shell) runLines(code string, line int) {
	if file := parseShell(code); file != nil {
		for _, stmt := range file.Stmts {
			sh.statement(stmt, line, nil)
		}
		return
	}
	// PowerShell, cmd and broken scripts still name their programs and files.
	for i, text := range strings.Split(code, "\n") {
		if file := parseShell(text); file != nil {
			sh.statements(file.Stmts, line+i)
		} else if !strings.HasPrefix(strings.TrimSpace(text), "#") {
			sh.Line = line + i
			sh.runUnparsed(text)
		}
	}
}

// runUnparsed follows a line that is not shell, taking brackets for pipes.
func (sh *Shell) runUnparsed(text string) {
	var input []Word
	pieces := strings.FieldsFunc(text, func(r rune) bool { return strings.ContainsRune("|;&()", r) })
	for _, piece := range pieces {
		var words []Word
		for field := range strings.FieldsSeq(piece) {
			words = append(words, sh.literal(strings.Trim(field, `"'`)))
		}
		input = sh.Call(words, input)
	}
	if lower := strings.ToLower(text); match.Part(lower, "iex invoke-expression") {
		if match.Part(lower, "downloadstring iwr irm invoke-webrequest invoke-restmethod") {
			sh.note("remote-script", sourceIn(strings.FieldsFunc(text, func(r rune) bool { return strings.ContainsRune(`"'() `, r) })))
		} else if strings.Contains(lower, "frombase64string") {
			sh.note("decoded-script", "PowerShell")
		}
	}
}

func (sh *Shell) note(kind, detail string) {
	sh.Traits = append(sh.Traits, facts.Trait{Kind: kind, Detail: detail, Line: sh.Line})
}

func (sh *Shell) statements(stmts []*syntax.Stmt, line int) (output []Word) {
	for _, stmt := range stmts {
		output = append(output, sh.statement(stmt, line, nil)...)
	}
	return output
}

// statement follows one statement and returns what it prints.
func (sh *Shell) statement(stmt *syntax.Stmt, line int, input []Word) (output []Word) {
	for _, r := range stmt.Redirs {
		switch {
		case r.Hdoc != nil:
			input = []Word{sh.expand(r.Hdoc, line)}
		case r.Op == syntax.WordHdoc:
			input = []Word{sh.expand(r.Word, line)}
		case r.Op == syntax.RdrIn:
			input = sh.contents(sh.expand(r.Word, line))
		}
	}
	output = sh.compound(stmt, line, input)
	for _, r := range stmt.Redirs {
		if r.Op == syntax.RdrOut || r.Op == syntax.AppOut || r.Op == syntax.RdrAll || r.Op == syntax.AppAll {
			sh.write(sh.expand(r.Word, line), output)
		}
	}
	return output
}

func (sh *Shell) compound(stmt *syntax.Stmt, line int, input []Word) (output []Word) {
	switch cmd := stmt.Cmd.(type) {
	case nil:
		return input
	case *syntax.CallExpr:
		var words []Word
		for _, assign := range cmd.Assigns {
			sh.assign(assign, line)
		}
		for _, arg := range cmd.Args {
			words = append(words, sh.expand(arg, line))
		}
		if sh.depth == 1 {
			sh.Line = line + int(stmt.Pos().Line()) - 1
		}
		return sh.Call(words, input)
	case *syntax.BinaryCmd:
		return sh.binary(cmd, line, input)
	case *syntax.Subshell:
		defer func(dir string) { sh.Dir = dir }(sh.Dir)
	case *syntax.ForClause:
		if loop, ok := cmd.Loop.(*syntax.WordIter); ok && len(loop.Items) == 1 {
			sh.Vars[loop.Name.Value] = sh.expand(loop.Items[0], line)
			return sh.statements(cmd.Do, line)
		}
	}
	syntax.Walk(stmt.Cmd, func(n syntax.Node) bool {
		switch n := n.(type) {
		case *syntax.Stmt:
			output = append(output, sh.statement(n, line, input)...)
			output = output[:min(len(output), MaxOrigins)]
		case *syntax.Assign:
			sh.assign(n, line)
		case *syntax.Word:
			sh.expand(n, line)
		default:
			return true
		}
		return false
	})
	return output
}

func (sh *Shell) binary(cmd *syntax.BinaryCmd, line int, input []Word) []Word {
	first := len(sh.Traits)
	output := sh.statement(cmd.X, line, input)
	if cmd.Op == syntax.Pipe || cmd.Op == syntax.PipeAll {
		return sh.statement(cmd.Y, line, output)
	}
	last, next := len(sh.Traits), len(sh.Commands)
	output = append(output, sh.statement(cmd.Y, line, nil)...)
	if cmd.Op == syntax.OrStmt && len(sh.Commands) == next+1 {
		if words := sh.Commands[next].Words; match.Is(words[0], "true : echo") || slices.Equal(words, []string{"exit", "0"}) {
			MarkOptional(sh.Traits[first:last])
		}
	}
	return output[:min(len(output), MaxOrigins)]
}
