package ci

import (
	"path"
	"slices"
	"strings"

	"example.com/git-escrow/internal/facts/match"
	"example.com/git-escrow/policies/data"
)

// Some tools' settings mostly say what is built, as the source does. Only the rest of them counts.

var inertSettings = data.Table("inert_settings")

// inertKeys returns the keys of a file below which no value runs code or names a destination.
func inertKeys(name string) (keys []string) {
	for _, row := range inertSettings {
		if match.Glob("*/"+row[0], "/"+name) {
			keys = append(keys, row[1:]...)
		}
	}
	return keys
}

// withoutInert returns settings without the keys, which are joined by dots. Lists do not count as a level.
func withoutInert(n *node, at string, keys []string) *node {
	out := *n
	out.index, out.fields = nil, nil
	out.items = mapped(n.items, func(_ int, item **node) { *item = withoutInert(*item, at, keys) })
	for _, f := range n.fields {
		tagged := false
		if slices.Contains(keys, at+f.key) {
			if f.value.walk(func(n *node) { tagged = tagged || n.tag != "" }); !tagged { // a tag can make YAML call a function
				continue
			}
		}
		f.value = withoutInert(f.value, at+f.key+".", keys)
		out.fields = append(out.fields, f)
	}
	return &out
}

const (
	plainText = `'[\w@./*:~^$ -]*'|"[\w@./*:~^$ -]*"`
	blank     = `\s+|//[^\r\n\x{2028}\x{2029}]*\r?\n` // or a comment
	// Below these keys, a bundler takes a string for a command, or for code to load or to put in.
	activeKeys = `onsuccess hook plugin loader use exec command require import config transform compiler implementation
		banner footer intro outro inject define env server script extends workspace outdir output file copy
		postcss preprocess cache root cwd context exports`
)

var (
	bundlerFile = match.Regexp(`^(webpack|rollup|vite|tsup|tsdown|rolldown)\.config\.[cm]?[jt]s$`)
	bundlerHead = match.Regexp(`^(?:` + blank + `)*(import\s*\{\s*defineConfig\s*\}\s*from\s*(?:'\w+'|"\w+");?)?(?:` + blank + `)*((?:export\s+default|module\.exports\s*=)\s*(?:defineConfig\s*\()?)`)
	dataToken   = match.Regexp(`^(?:` + blank + `|(\w+|` + plainText + `)\s*:|` + plainText + `|(?:true|false|null|\d+)\b|[{}\[\],]|\)?;?\s*$)`)
)

// bundlerSum returns a digest for a bundler's settings that hold nothing but plain values, which
// leaves out those that only choose what is built. It returns "" for any other file.
func bundlerSum(name, code string) string {
	if !bundlerFile().MatchString(path.Base(name)) {
		return ""
	}
	head := bundlerHead().FindStringSubmatch(code)
	if head == nil {
		return ""
	}
	kept, depth, activeAt, afterValue := []string{strings.Join(strings.Fields(head[1]+" "+head[2]), " ")}, 0, -1, false
	for rest := code[len(head[0]):]; rest != ""; {
		found := dataToken().FindStringSubmatch(rest)
		if found == nil || found[0] == "" {
			return ""
		}
		token, key := strings.TrimSpace(found[0]), strings.ToLower(found[1])
		if rest = rest[len(found[0]):]; token == "" || strings.HasPrefix(token, "//") {
			continue
		}
		if token == "[" && afterValue { // an index, which can reach a function
			return ""
		}
		afterValue = key == "" && !strings.Contains("{[,", token)
		if activeAt < 0 && isActiveKey(key) {
			activeAt = depth
		}
		switch token {
		case "{", "[":
			depth++
		case "}", "]":
			depth--
		}
		if depth < activeAt || depth == activeAt && token == "," {
			activeAt = -1
		} else if activeAt >= 0 {
			kept = append(kept, token)
		}
	}
	return digest(kept...)
}

// isActiveKey takes a key with a slash for the name of a module or an output, whatever words are in it.
func isActiveKey(key string) bool {
	return strings.Contains(key, "..") || !strings.Contains(key, "/") && match.Part(strings.TrimSuffix(key, "compileroptions"), activeKeys)
}
