package review

import (
	"path"
	"slices"
	"strings"
)

// Highlighting looks at one line at a time, in one pass, so no file can make it
// slow or colour its later lines as a comment. It only adds colour to the text.

type tokenKind byte

const (
	comment tokenKind = 1 + iota
	literal
	keyword
	key
	variable
	stressed tokenKind = 8 // goes with any of them
)

func (k tokenKind) class() string {
	class := [stressed]string{comment: "c", literal: "s", keyword: "k", key: "y", variable: "v"}[k&^stressed]
	if k&stressed != 0 {
		return strings.TrimSpace(class + " edit")
	}
	return class
}

// A language is as much of a syntax as one line shows.
type language struct {
	files    string // extensions and whole names, in lower case
	comment  string // starts a comment that runs to the line's end
	quotes   string
	keys     string // what follows a key
	dollars  bool   // whether $NAME and ${...} stand for values
	keywords string
}

var languages = [...]language{
	{files: ".yml .yaml", comment: "#", quotes: `"'`, keys: ":", dollars: true, keywords: "true false null"},
	{files: ".json .jsonc .json5", comment: "//", quotes: `"`, keys: ":", keywords: "true false null"},
	{files: ".toml .ini .cfg .conf .properties .env .npmrc .gitmodules .gitconfig .lock", comment: "#", quotes: `"'`, keys: "=", dollars: true, keywords: "true false"},
	{files: ".sh .bash .zsh .envrc .mk makefile gnumakefile justfile", comment: "#", quotes: `"'`, dollars: true,
		keywords: "if then elif else fi for while until do done case esac in function return exit export local set eval exec source include"},
	{files: "dockerfile containerfile .dockerfile", comment: "#", quotes: `"'`, dollars: true,
		keywords: "FROM AS RUN CMD COPY ADD ENV ARG USER WORKDIR ENTRYPOINT EXPOSE VOLUME LABEL"},
	{files: ".py .pyi .bzl", comment: "#", quotes: `"'`,
		keywords: "def class return if elif else for while in not and or is import from as with try except finally raise lambda yield async await pass None True False"},
	{files: ".rb .gemspec gemfile rakefile .pl .ex .exs", comment: "#", quotes: `"'`,
		keywords: "def class module end do if elsif else unless while return require use sub my begin rescue nil true false"},
	{files: ".rego .tf .hcl .nix", comment: "#", quotes: "\"`", dollars: true,
		keywords: "package import default if contains some every in not with else resource module variable provider true false null"},
	{files: ".go go.mod", comment: "//", quotes: "\"'`",
		keywords: "package import func type struct interface map chan var const return if else for range switch case default select go defer break continue nil true false require replace"},
	{files: ".js .mjs .cjs .jsx .ts .mts .cts .tsx .vue .svelte", comment: "//", quotes: "\"'`", dollars: true,
		keywords: "function class const let var return if else for of in while switch case import export from default new async await try catch throw type interface extends null undefined true false"},
	{files: ".rs", comment: "//", quotes: `"`,
		keywords: "fn let mut const static struct enum trait impl pub use mod match if else for in while loop return unsafe async await self true false"},
	{files: ".c .h .cc .cpp .hpp .java .kt .kts .cs .swift .scala .groovy .gradle .php .dart jenkinsfile", comment: "//", quotes: `"'`,
		keywords: "include define import package using class struct enum interface public private protected static const final void int char bool fun func function val var let new return if else for while switch case try catch throw null true false"},
	{files: ".xml .html .htm .svg .csproj .css .scss", quotes: `"`, keys: "=:"},
	{files: ".sql .lua", comment: "--", quotes: `"'`,
		keywords: "SELECT FROM WHERE INSERT UPDATE DELETE CREATE ALTER DROP TABLE GRANT local function end if then else return"},
}

// languageOf returns nil for a file that is shown as plain text.
func languageOf(file string) *language {
	name := strings.ToLower(path.Base(file))
	for i := range languages {
		if slices.ContainsFunc(strings.Fields(languages[i].files), func(f string) bool { return f == name || f == path.Ext(name) }) {
			return &languages[i]
		}
	}
	return nil
}

// kinds returns the kind of each byte of a line.
func (l *language) kinds(line string) []tokenKind {
	kinds := make([]tokenKind, len(line))
	for at := 0; l != nil && at < len(line); {
		kind, size := l.token(line, at)
		for end := at + size; at < end; at++ {
			kinds[at] = kind
		}
	}
	return kinds
}

func (l *language) token(line string, at int) (tokenKind, int) {
	rest, afterSpace := line[at:], at == 0 || line[at-1] == ' ' || line[at-1] == '\t'
	switch {
	case l.comment != "" && afterSpace && strings.HasPrefix(rest, l.comment):
		return comment, len(rest)
	case strings.IndexByte(l.quotes, rest[0]) >= 0 && (at == 0 || !isWordByte(line[at-1])):
		size := quoted(rest)
		if l.isKey(rest[size:], true) {
			return key, size
		}
		return literal, size
	case l.dollars && strings.HasPrefix(rest, "${"):
		inside := strings.IndexByte(rest+"}", '}')
		return variable, len(rest) - len(strings.TrimLeft(rest[inside:], "}"))
	case l.dollars && rest[0] == '$':
		return variable, 1 + l.word(rest[1:])
	}
	size := l.word(rest)
	switch {
	case size == 0:
		return 0, 1
	case afterSpace && l.isKey(rest[size:], false):
		return key, size
	case strings.Contains(" "+l.keywords+" ", " "+rest[:size]+" "):
		return keyword, size
	case strings.Trim(rest[:size], "0123456789") == "" && afterSpace && !strings.HasPrefix(rest[size:], "."):
		return literal, size
	}
	return 0, size
}

func isWordByte(b byte) bool {
	return b == '_' || b >= 0x80 || '0' <= b && b <= '9' || 'a' <= b|0x20 && b|0x20 <= 'z'
}

func (l *language) word(s string) (size int) {
	for size < len(s) && (isWordByte(s[size]) || l.keys != "" && size > 0 && (s[size] == '-' || s[size] == '.')) {
		size++
	}
	return size
}

// isKey reports whether what follows a name makes it a key. A bare one needs a space after its colon, unlike a URL.
func (l *language) isKey(after string, inQuotes bool) bool {
	after = strings.TrimLeft(after, " ")
	return after != "" && strings.IndexByte(l.keys, after[0]) >= 0 && (inQuotes || after[0] == '=' || len(after) == 1 || after[1] == ' ')
}

// quoted returns the length of the string that s starts with.
func quoted(s string) int {
	for at := 1; at < len(s); at++ {
		switch s[at] {
		case '\\':
			at++
		case s[0]:
			return at + 1
		}
	}
	return len(s)
}
