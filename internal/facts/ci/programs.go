package ci

import (
	"cmp"
	"encoding/json"
	"path"
	"strings"

	"example.com/git-escrow/internal/facts/match"
	"example.com/git-escrow/internal/facts/script"
	"example.com/git-escrow/internal/text"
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

func parseProgram(name string, lang language, content []byte, limit int) script.Program {
	code := string(content)
	switch lang {
	case makefile:
		return script.ReadMakefile(code)
	case packageFile:
		return parsePackage(content)
	case configCode:
		return script.Program{"": parseConfig(name, content, limit)}
	}
	whole := &script.Part{Sum: digest(code)}
	switch interpreter, hasShebang := script.Interpreter(code); {
	case text.IsBinary(content):
	case hasShebang && match.Is(interpreter, script.Shells), !hasShebang && (lang == shellCode || match.Suffix(name, ".sh .bash")):
		whole.Effects, whole.Sum = script.Read(code, 1), script.Sum(code)
	case match.Suffix(name, ".ps1 .bat .cmd"):
		whole.Effects = script.Read(code, 1)
	case match.Suffix(name, ".yml .yaml .json .toml .releaserc"):
		if root, err := parseSettings(name, content, limit); err != nil {
			whole.Commands = parseConfig(name, content, limit).Commands
		} else if root != nil {
			whole.Sum = withoutInert(root, "", inertKeys(name)).sum(nil)
			whole.Commands = hookCommands(root)
		}
	case strings.Contains(strings.ToLower(path.Base(name)), "dockerfile"), match.Suffix(name, "Containerfile"):
		whole.Commands = script.ImageCommands(code)
	case match.Suffix(strings.ToLower(name), "justfile tox.ini"):
		whole.Commands = script.RecipeCommands(code)
	default:
		whole.Sum = cmp.Or(bundlerSum(name, code), whole.Sum)
		whole.Commands = append(script.ImportCommands(code, "", 0), script.SpawnedCommands(code)...)
	}
	return script.Program{"": whole}
}

func parsePackage(content []byte) script.Program {
	var manifest map[string]json.RawMessage // not a struct, whose keys would ignore case
	var scripts map[string]any
	if json.Unmarshal(content, &manifest) != nil || manifest["scripts"] != nil && json.Unmarshal(manifest["scripts"], &scripts) != nil {
		return script.Program{"": {Sum: digest(string(content))}}
	}
	p := script.Program{}
	for name, value := range scripts {
		code, _ := value.(string)
		p["script "+name] = &script.Part{Effects: script.Read(code, 0), Sum: script.Sum(code)}
	}
	for _, key := range []string{"release", "release-it"} {
		var settings any
		if json.Unmarshal(manifest[key], &settings) == nil {
			root := nodeOf(settings)
			p["key "+key] = &script.Part{Effects: script.Effects{Commands: hookCommands(root)}, Sum: root.sum(nil)}
		}
	}
	return p
}
