package ci

import (
	"path"
	"slices"
	"strings"

	"example.com/git-escrow/internal/facts/match"
	"example.com/git-escrow/internal/facts/script"
	"example.com/git-escrow/internal/git"
)

// maxTraced bounds the work of following all the jobs of one tree.
const maxTraced = 500_000

// toolWords are in the names of folders that hold a project's own tools.
const toolWords = "script scripts tool tools tooling ci hack build release publish deploy infra ops dev action actions"

// A run is a job's use of a part of a file.
type run struct {
	job  *job
	lang language
	part string
}

// A tracer finds the files that one job runs, and those that they run.
type tracer struct {
	*view
	*snapshot
	job     *job
	visited map[[3]string]bool
	depth   int
	path    []workPath // the folders that it puts on PATH
}

// A workPath is a path as a command wrote it, with what it starts from.
type workPath struct {
	name string
	at   workDir
}

// A workDir says what the relative paths in a command start from.
type workDir struct {
	dir    string // the working folder
	script string // the file that it is in; empty for the job itself
}

func (v *view) trace(s *snapshot, j *job) {
	t := tracer{view: v, snapshot: s, job: j, visited: map[[3]string]bool{}}
	t.commands(j.commands, workDir{})
}

func (t *tracer) spend() bool {
	t.traced++
	return t.traced <= maxTraced && t.err == nil
}

func (t *tracer) commands(commands []script.Command, from workDir) {
	if t.depth++; t.depth > maxDepth {
		t.traced = maxTraced + 1
	}
	for _, c := range commands {
		at := workDir{script.ChangeDir(from.dir, c.Dir), from.script}
		if strings.HasPrefix(at.dir, "*") { // as after cd "$(dirname "$0")/.."
			at.dir = path.Join(path.Dir(from.script), strings.TrimLeft(at.dir, "*"))
		}
		if t.spend() {
			t.job.roams = t.job.roams || switchesCommit(c)
			t.command(c.Words, at)
		}
	}
	t.depth--
}

// locate returns the files that a word can name.
func (t *tracer) locate(name string, at workDir) (files []string) {
	name = strings.ReplaceAll(name, `\`, "/")
	bases := []string{at.dir, ""}
	if rest, unknownStart := strings.CutPrefix(name, "*/"); unknownStart || strings.HasPrefix(name, "/") {
		home := path.Dir(at.script)
		name, bases = strings.TrimPrefix(rest, "/"), []string{home, at.dir, "", path.Dir(home)}
	} else if at.script != "" {
		bases = append(bases, path.Dir(at.script))
	}
	if strings.Trim(name, "*./") == "" || strings.Contains(name, "://") || len(name) > script.MaxWord {
		return nil
	}
	for _, base := range bases {
		full := path.Join(base, name)
		files = t.glob("", full)
		for _, prefix := range t.job.prefixes {
			if inside, ok := strings.CutPrefix(full, prefix+"/"); ok && len(files) == 0 {
				files = t.glob("", inside)
			}
		}
		if len(files) > 0 {
			break
		}
	}
	return files
}

// glob returns the files below dir that fit a pattern, and notes the links that lead to them.
func (t *tracer) glob(dir, pattern string) (files []string) {
	fixed, rest := pattern, ""
	if star := strings.Index(pattern, "*"); star >= 0 {
		slash := strings.LastIndex(pattern[:star], "/")
		fixed, rest = pattern[:max(slash, 0)], pattern[slash+1:]
	}
	target, entry, through := t.resolve(path.Join(dir, fixed))
	for _, link := range through {
		t.use(link, opaque, "")
	}
	if rest == "" && exists(entry) && t.spend() {
		return []string{target}
	} else if rest == "" || entry.Mode != git.ModeTree {
		return nil
	}
	first, rest, _ := strings.Cut(rest, "/")
	for _, child := range t.list(target) {
		if t.spend() && match.Glob(first, child.Name) && !strings.Contains(child.Name, "*") {
			files = append(files, t.glob(target, path.Join(child.Name, rest))...)
		}
	}
	return files
}

func (t *tracer) use(name string, lang language, part string) {
	if r := (run{t.job, lang, part}); !t.recorded[runKey{name, r}] {
		t.recorded[runKey{name, r}], t.runs[name] = true, append(t.runs[name], r)
	}
}

// enter follows one part of a file, and returns it unless it is missing or was followed before.
func (t *tracer) enter(name string, lang language, partName, dir string) *script.Part {
	key := [3]string{name, string(rune(lang)) + partName, dir}
	if t.visited[key] || !t.spend() {
		return nil
	}
	t.visited[key] = true
	t.use(name, lang, partName)
	p := t.program(name, lang)[partName]
	if p == nil {
		return nil
	}
	for _, trait := range p.Traits {
		if trait.Kind == "publishes" {
			t.job.grant("publishes")
		}
		t.known["trait "+trait.Kind+trait.Detail] = true
	}
	t.commands(p.Commands, workDir{dir, name})
	return p
}

func (t *tracer) follow(name string, lang language, at workDir) (found bool) {
	for _, file := range t.locate(name, at) {
		found = true
		if match.Suffix(file, ".yml .yaml") && t.job.parts == nil { // a template of a system with no model here
			lang = configCode
		}
		t.enter(file, lang, "", at.dir)
	}
	return found
}

// followImport follows a script's own modules.
func (t *tracer) followImport(name string, at workDir) {
	for _, candidate := range script.OwnModule(at.script, at.dir, name) {
		if t.isPackageSource(candidate, at.script) {
			return
		}
		for _, file := range t.glob("", candidate) {
			t.enter(file, opaque, "", at.dir)
			return
		}
	}
}

// isPackageSource reports whether a file is in the source folder of one of the repository's
// packages, and the script that imports it is not. A tool of the project's own is no such package.
func (t *tracer) isPackageSource(name, importer string) bool {
	home, _, found := strings.Cut(name, "/src/")
	if !found || importer == "" || strings.HasPrefix(importer, home+"/src/") || match.Prefix(name, ".") ||
		match.AnyIs(strings.FieldsFunc(home, func(r rune) bool { return strings.ContainsRune("/-_", r) }), toolWords) {
		return false
	}
	return exists(t.stat(home+"/package.json", false)) || exists(t.stat(home+"/pyproject.toml", false))
}

// flagValues returns the values that args give to any of the flags.
func flagValues(args []string, flags string) (found []string) {
	for i, arg := range args {
		if flag, value, joined := strings.Cut(arg, "="); joined && match.Is(flag, flags) {
			found = append(found, value)
		} else if match.Is(arg, flags) && i+1 < len(args) {
			found = append(found, args[i+1])
		}
	}
	return found
}

// without returns the operands that are not the values of the flags.
func without(args []string, flags string) []string {
	taken := flagValues(args, flags)
	return slices.DeleteFunc(script.Operands(args), func(arg string) bool { return slices.Contains(taken, arg) })
}
