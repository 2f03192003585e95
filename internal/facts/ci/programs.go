package ci

import (
	"encoding/json"
	"path"
	"regexp"
	"strings"
	"sync"

	"example.com/git-escrow/internal/text"
)

const (
	// Made-up programs, for commands that come from something other than a shell.
	obeys   = "\x00obeys"   // a file is run, or read as settings
	imports = "\x00imports" // a file is imported by a script
)

// A language says how a file that jobs run is read.
type language int

const (
	opaque language = iota
	shellCode
	makefile
	packageFile
	configCode // another CI system's file, whose values may be commands
)

// A program is a file that jobs run, in parts that can be run apart: make's
// targets and variables, or npm's scripts. The part "" is whatever always counts.
type program map[string]*part

type part struct {
	script
	sum  string
	next []string // the other parts that it needs
}

func parseProgram(name string, lang language, content []byte, limit int) program {
	code := string(content)
	switch lang {
	case makefile:
		return parseMakefile(code)
	case packageFile:
		return parsePackage(content)
	case configCode:
		return program{"": parseConfig(name, content, limit)}
	}
	first, _, _ := strings.Cut(code, "\n")
	whole := &part{sum: digest(code)}
	shebang := unwrap(wordsOf(strings.TrimPrefix(first, "#!")))
	switch hasShebang := strings.HasPrefix(first, "#!") && len(shebang) > 0; {
	case text.IsBinary(content):
	case hasShebang && isAny(programName(shebang[0].text), shells), !hasShebang && (lang == shellCode || hasAnySuffix(name, ".sh .bash")):
		whole.script, whole.sum = readScript(code, 1), shellSum(code)
	case hasAnySuffix(name, ".ps1 .bat .cmd"):
		whole.script = readScript(code, 1)
	case hasAnySuffix(name, ".yml .yaml .json .toml .releaserc"):
		if root, err := parseSettings(name, content, limit); err != nil {
			whole.commands = parseConfig(name, content, limit).commands
		} else if root != nil {
			whole.sum = root.sum(nil)
			whole.commands = hookCommands(root)
		}
	case strings.Contains(strings.ToLower(path.Base(name)), "dockerfile"), hasAnySuffix(name, "Containerfile"):
		whole.commands = imageCommands(code)
	case hasAnySuffix(strings.ToLower(name), "justfile tox.ini"):
		whole.commands = recipeCommands(code)
	default:
		whole.commands = append(importCommands(code, "", 0), spawnedCommands(code)...)
	}
	return program{"": whole}
}

func wordsOf(s string) (words []word) {
	for field := range strings.FieldsSeq(s) {
		words = append(words, word{text: field})
	}
	return words
}

func parsePackage(content []byte) program {
	var manifest map[string]json.RawMessage // not a struct, whose keys would ignore case
	var scripts map[string]any
	if json.Unmarshal(content, &manifest) != nil || manifest["scripts"] != nil && json.Unmarshal(manifest["scripts"], &scripts) != nil {
		return program{"": {sum: digest(string(content))}}
	}
	p := program{}
	for name, value := range scripts {
		code, _ := value.(string)
		p["script "+name] = &part{script: readScript(code, 0), sum: shellSum(code)}
	}
	for _, key := range []string{"release", "release-it"} {
		var settings any
		if json.Unmarshal(manifest[key], &settings) == nil {
			root := nodeOf(settings)
			p["key "+key] = &part{script: script{commands: hookCommands(root)}, sum: root.sum(nil)}
		}
	}
	return p
}

// importPattern finds the local files that JavaScript, Ruby and Python import.
var importPattern = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?m)\b(?:require|import|from)\s*\(?\s*["'\x60](?:\$\{[^}\n]*\})?(\.{0,2}/[^"'\x60\n]+)` +
		`|\brequire_relative\s*\(?["']([^"'\n]+)|^\s*(?:from|import)\s+\.?(\w[\w.]*)(?:\s+import\b|\s+as\b|\s*$)`)
})

func importCommands(code, dir string, line int) (commands []command) {
	if len(code) > maxParsed {
		return nil // a bundle, which has its imports inside
	}
	for _, found := range importPattern().FindAllStringSubmatch(code, -1) {
		name := strings.TrimPrefix(found[1], "/") + found[2]
		if found[3] != "" {
			name = strings.ReplaceAll(found[3], ".", "/") + ".py"
		}
		commands = append(commands, command{words: []string{imports, name}, dir: dir, line: line})
	}
	return commands
}
