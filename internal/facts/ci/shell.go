package ci

import (
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"example.com/git-escrow/internal/facts"
)

const (
	maxParsed  = 128 << 10 // longer scripts are read line by line, which bounds the parser's recursion
	maxNesting = 4         // of scripts in strings, as with sh -c
	maxWord    = 4 << 10
	maxOrigins = 32

	// An expression in a script is replaced by its number between these marks.
	markOpen, markClose = "\uE000", "\uE001"

	// Origins that are no context.
	fromDownload = "download " // and the host
	fromBlob     = "blob"      // decoded from text in the script itself
	fromDecoder  = "decoder"   // decoded from something else
)

// A word is a shell word as far as it can be known: each unknown part is a *.
type word struct {
	text    string
	origins []string // where those parts come from: contexts, or the constants above
}

// A command is one simple command, without wrappers such as sudo.
type command struct {
	words []string
	dir   string // relative to where the script starts
	line  int
}

// A script is what shell code is seen to do.
type script struct {
	commands []command
	traits   []facts.Trait
}

// A shell follows a script. It does not run it: branches all count, in order.
type shell struct {
	script
	outer   func(name string) (word, bool) // the environment
	marks   []word
	vars    map[string]word
	written map[string][]string // the origins of files that it wrote, by base name
	dir     string
	line    int
	depth   int
	budget  int // bytes left for variables and nested scripts, in proportion to the code
}

func newShell(outer func(string) (word, bool)) *shell {
	return &shell{outer: outer, vars: map[string]word{}, written: map[string][]string{}}
}

// readScript follows plain shell code that starts on the given line.
func readScript(code string, line int) script {
	sh := newShell(nil)
	sh.run(code, line)
	return sh.script
}

func (sh *shell) run(code string, line int) {
	if sh.depth == 0 {
		sh.budget = max(sh.budget, 0) + 8*len(code) + 1<<10
	}
	if sh.depth++; sh.depth <= maxNesting && sh.spend(code) {
		sh.runLines(strings.ReplaceAll(code, "\r", "_"), line) // the parser takes it for a space, and shells do not
	}
	sh.depth--
}

func (sh *shell) spend(text string) bool {
	if len(text) > sh.budget {
		return false
	}
	sh.budget -= len(text)
	return true
}

func (sh *shell) runLines(code string, line int) {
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
			sh.line = line + i
			sh.loosely(text)
		}
	}
}

// loosely follows a line that is not shell, taking brackets for pipes.
func (sh *shell) loosely(text string) {
	var input []word
	pieces := strings.FieldsFunc(text, func(r rune) bool { return strings.ContainsRune("|;&()", r) })
	for _, piece := range pieces {
		var words []word
		for field := range strings.FieldsSeq(piece) {
			words = append(words, sh.literal(strings.Trim(field, `"'`)))
		}
		input = sh.call(words, input)
	}
	if lower := strings.ToLower(text); containsAny(lower, "iex invoke-expression") {
		if containsAny(lower, "downloadstring iwr irm invoke-webrequest invoke-restmethod") {
			sh.note("remote-script", sourceIn(strings.FieldsFunc(text, func(r rune) bool { return strings.ContainsRune(`"'() `, r) })))
		} else if strings.Contains(lower, "frombase64string") {
			sh.note("decoded-script", "PowerShell")
		}
	}
}

func (sh *shell) note(kind, detail string) {
	sh.traits = append(sh.traits, facts.Trait{Kind: kind, Detail: detail, Line: sh.line})
}

func (sh *shell) statements(stmts []*syntax.Stmt, line int) (output []word) {
	for _, stmt := range stmts {
		output = append(output, sh.statement(stmt, line, nil)...)
	}
	return output
}

// statement follows one statement and returns what it prints.
func (sh *shell) statement(stmt *syntax.Stmt, line int, input []word) (output []word) {
	for _, r := range stmt.Redirs {
		switch {
		case r.Hdoc != nil:
			input = []word{sh.expand(r.Hdoc, line)}
		case r.Op == syntax.WordHdoc:
			input = []word{sh.expand(r.Word, line)}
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

func (sh *shell) compound(stmt *syntax.Stmt, line int, input []word) (output []word) {
	switch cmd := stmt.Cmd.(type) {
	case nil:
		return input
	case *syntax.CallExpr:
		var words []word
		for _, assign := range cmd.Assigns {
			sh.assign(assign, line)
		}
		for _, arg := range cmd.Args {
			words = append(words, sh.expand(arg, line))
		}
		if sh.depth == 1 {
			sh.line = line + int(stmt.Pos().Line()) - 1
		}
		return sh.call(words, input)
	case *syntax.BinaryCmd:
		return sh.binary(cmd, line, input)
	case *syntax.Subshell:
		defer func(dir string) { sh.dir = dir }(sh.dir)
	case *syntax.ForClause:
		if loop, ok := cmd.Loop.(*syntax.WordIter); ok && len(loop.Items) == 1 {
			sh.vars[loop.Name.Value] = sh.expand(loop.Items[0], line)
			return sh.statements(cmd.Do, line)
		}
	}
	syntax.Walk(stmt.Cmd, func(n syntax.Node) bool {
		switch n := n.(type) {
		case *syntax.Stmt:
			output = append(output, sh.statement(n, line, input)...)
			output = output[:min(len(output), maxOrigins)]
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

func (sh *shell) binary(cmd *syntax.BinaryCmd, line int, input []word) []word {
	first := len(sh.traits)
	output := sh.statement(cmd.X, line, input)
	if cmd.Op == syntax.Pipe || cmd.Op == syntax.PipeAll {
		return sh.statement(cmd.Y, line, output)
	}
	last, next := len(sh.traits), len(sh.commands)
	output = append(output, sh.statement(cmd.Y, line, nil)...)
	if cmd.Op == syntax.OrStmt && len(sh.commands) == next+1 {
		if words := sh.commands[next].words; isAny(words[0], "true : echo") || slices.Equal(words, []string{"exit", "0"}) {
			soften(sh.traits[first:last])
		}
	}
	return output[:min(len(output), maxOrigins)]
}
