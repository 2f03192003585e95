package ci

import (
	"path"
	"slices"
	"strings"

	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/facts/match"
	"example.com/git-escrow/internal/facts/script"
	"example.com/git-escrow/policies/data"
)

var (
	actionTable    = data.Table("actions")
	keyFiles       = data.Of("key_files", "upload")
	publishActions = data.Words("actions", "publishes")
	signActions    = data.Words("actions", "signs")
	scanActions    = data.Words("actions", "scanner")
	agentActions   = data.Words("actions", "agent")
	cacheActions   = data.Words("actions", "cache")
	agentPrograms  = data.Words("tools", "agent")
)

// readUses reads the action or workflow that a step or a job uses, and returns its name.
func (r *jobReader) readUses(n *node) string {
	uses := n.get("uses")
	if uses.empty() {
		return ""
	}
	if image, ok := strings.CutPrefix(uses.text, "docker://"); ok {
		r.Images = append(r.Images, imageUse(image, uses.line))
		r.readInputs(n, "")
		return "docker://" + r.Images[len(r.Images)-1].Name
	}
	if match.Prefix(uses.text, "./ $/") || uses.text == "." {
		c := call{path: path.Clean(strings.TrimPrefix(uses.text, "$/")), line: uses.line, tainted: map[string]string{}}
		for _, f := range n.get("with").entries() {
			names := r.originsIn(n, f.value.text)
			if i := slices.IndexFunc(names, script.Untrusted); i >= 0 {
				c.tainted[strings.ToLower(f.key)] = names[i]
			}
		}
		if r.calls = append(r.calls, c); r.head {
			r.note("runs-head", "a local action", uses.line)
		}
		r.readInputs(n, "")
		return "./" + c.path
	}
	use := actionUse(uses.text, uses.line)
	r.Actions = append(r.Actions, use)
	r.readAction(n, use)
	// A repository can call its own by their full names, and its name is not known here.
	if name, _, _ := strings.Cut(uses.text, "@"); strings.Contains(name, "/.github/") {
		r.calls = append(r.calls, call{path: name[strings.LastIndex(name, "/.github/")+1:], line: uses.line, fromBranch: use.Pin == "branch" && leavesCommit(use.Ref)})
	}
	return use.Name
}

// readAction notes what a well-known action does.
func (r *jobReader) readAction(step *node, use facts.Use) {
	name, with := use.Name, step.get("with")
	if host, rest, _ := strings.Cut(name, "/"); strings.Contains(host, ".") {
		name = rest
	}
	note := func(kind string, when bool) {
		if when {
			r.note(kind, name, use.Line)
		}
	}
	input := func(key string) string { return strings.ToLower(with.get(key).str()) }
	on := func(key string) bool { return input(key) != "" && input(key) != "false" }
	rehearses := on("dry-run") || on("install-only") ||
		strings.Contains(input("args"), "--snapshot") && !strings.Contains(input("args"), "${{") || match.Prefix(input("args"), "check build")
	note("publishes", match.Prefix(name, publishActions) && !rehearses || name == "docker/build-push-action" && on("push"))
	note("signs", match.Prefix(name, signActions))
	note("scanner", match.Prefix(name, scanActions))
	note("skips-validation", name == "pypa/gh-action-pypi-publish" && (input("attestations") == "false" || input("verify-metadata") == "false"))
	note("restores-cache", match.Is(name, cacheActions) ||
		on("cache") || on("enable-cache") || on("bundler-cache") || on("cache-from"))
	downloads := strings.Contains(name, "download-artifact")
	note("foreign-artifact", downloads && (on("run-id") || use.Owner != "actions" && use.Owner != "forgejo"))
	r.consumes = r.consumes || downloads
	r.noteHandover(step, name)
	switch {
	case name == "actions/checkout":
		r.readCheckout(step)
	case strings.HasSuffix(name, "/upload-artifact"):
		r.readUpload(with)
	case name == "docker/login-action" && on("password") && !strings.Contains(input("password"), "${{"):
		r.note("inline-credentials", "a registry password", use.Line)
	case match.Prefix(name, agentActions):
		r.noteAgent(step, name)
	}
	r.readInputs(step, name)
}

func (r *jobReader) readCheckout(step *node) {
	with := step.get("with")
	if prefix := with.get("path").str(); prefix != "" {
		r.prefixes = append(r.prefixes, path.Clean(prefix))
	}
	r.persists = r.persists || with.get("persist-credentials").str() != "false"
	ref := with.get("ref").str()
	r.roams = r.roams || leavesCommit(ref)
	if slices.ContainsFunc(r.originsIn(step, ref), namesHead) || strings.Contains(ref, "refs/pull/") {
		r.note("checks-out-head", "", step.line)
		r.head = r.head || with.get("path").empty() // in a folder of its own, it may be only data
	} else if with.get("path").empty() {
		r.head = false
	}
}

func (r *jobReader) readUpload(with *node) {
	paths := with.get("path")
	for name := range strings.SplitSeq(paths.str(), "\n") {
		if name = path.Clean(canonical(strings.TrimSpace(name)) + "/x/.."); name == "/" || strings.HasPrefix(name, "!") {
			continue
		}
		base := path.Base(name)
		if r.persists && (match.Is(name, ". .. * ** **/* .git .git/config") || name == "${{ github.workspace }}") {
			r.note("exposes-files", "the checkout, with its token", paths.line)
		} else if match.AnyGlob(keyFiles, base) {
			r.note("exposes-files", base, paths.line)
		}
	}
}

// readInputs follows the commands and files that an action is given.
func (r *jobReader) readInputs(step *node, action string) {
	with := step.get("with")
	for _, f := range with.entries() {
		switch key := strings.ToLower(f.key); {
		case key == "script" && action == "actions/github-script":
			r.noteExpansions(step, f.value)
			r.commands = append(r.commands, script.ImportCommands(f.value.text, "", f.line)...)
		case match.Is(key, "run script inlinescript entrypoint publish") || match.Suffix(key, "command cmd"):
			r.readScript(step, f.value)
			r.noteExpansions(step, f.value)
		case match.Part(key, "config dockerfile"):
			r.runs(f.value.text, f.line)
		}
	}
	for _, row := range actionTable {
		if tool := row[1]; row[0] == "runs" && match.Prefix(action, strings.Join(row[2:], " ")) {
			args := strings.Fields(r.wordOf(step, with.get("args").str()).Text)
			r.commands = append(r.commands, script.Command{Words: append([]string{tool}, args...), Dir: with.get("workdir").str(), Line: step.line})
			for _, trait := range script.CommandTraits(tool, args) {
				if trait.Kind == "skips-validation" {
					r.note(trait.Kind, trait.Detail, step.line)
				}
			}
		}
	}
	if action == "docker/build-push-action" {
		name := with.get("file").str()
		if name == "" {
			name = path.Join(with.get("context").str(), "Dockerfile")
		}
		r.runs(r.wordOf(step, name).Text, step.line)
	}
}
