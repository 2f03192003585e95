package ci

import (
	"cmp"
	"path"
	"slices"
	"strings"

	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/facts/match"
	"example.com/git-escrow/internal/facts/script"
	"example.com/git-escrow/internal/text"
)

const maxCallers = 20

// runBy returns the jobs that run a part of a file that changes, what those parts now do, and where.
func (c *comparison) runBy(name string) ([]facts.Caller, []facts.Trait, *facts.Reach) {
	if len(c.new.runs[name])+len(c.old.runs[name]) == 0 {
		return nil, nil, nil
	}
	var callers []facts.Caller
	var was, now []facts.Trait
	var reached reach
	told, counted := map[[2]string]bool{}, map[string]bool{}
	for _, r := range slices.Concat(c.new.runs[name], c.old.runs[name]) {
		oldPart, newPart := c.before.part(name, r), c.after.part(name, r)
		if oldPart.Sum == newPart.Sum || slices.Contains(r.job.Privileges, unreadable) && (c.old.unread[name] || c.new.unread[name]) {
			continue // the same, or a file that is judged for its own flaw or repair
		}
		reached.add(r.job.ofFiles())
		if !counted[r.part] {
			counted[r.part], was, now = true, append(was, oldPart.Traits...), append(now, newPart.Traits...)
		}
		if key := [2]string{r.job.path, r.job.ID}; !told[key] {
			told[key] = len(r.job.Privileges) > 0
			callers = append(callers, facts.Caller{Path: text.Raw(r.job.path), Job: r.job.ID, Part: r.part, Privileges: set(r.job.Privileges)})
		}
	}
	if len(callers) == 0 {
		return nil, nil, nil
	}
	slices.SortStableFunc(callers, func(a, b facts.Caller) int {
		return cmp.Or(min(1, len(b.Privileges))-min(1, len(a.Privileges)), cmp.Compare(a.Path, b.Path), cmp.Compare(a.Job, b.Job))
	})
	callers = slices.CompactFunc(callers, func(a, b facts.Caller) bool { return a.Path == b.Path && a.Job == b.Job })
	return callers[:min(len(callers), maxCallers)], c.exportTraits(now, was), reached.export()
}

// part returns the part of a file that a job runs, or an empty one.
func (v *view) part(name string, r run) *script.Part {
	p := v.program(name, r.lang)
	if found := p[r.part]; found != nil {
		return found
	} else if whole := p[""]; whole != nil && len(p) == 1 { // it cannot be told into parts
		return whole
	}
	return &script.Part{}
}

// switches returns the folder of workflows that is put out of use, or back in
// use, because a folder that a forge prefers comes or goes.
func (c *comparison) switches(name string) string {
	folder, others := fallbacks(name)
	if folder == "" || c.before.stat(folder, false).Mode == c.after.stat(folder, false).Mode {
		return ""
	}
	for _, other := range others {
		if len(c.after.list(other)) > 0 {
			return other
		}
	}
	return ""
}

// bundle describes a file in the build folder of a JavaScript action.
func (c *comparison) bundle(name string) *facts.Bundle {
	if !match.Suffix(name, ".js .cjs .mjs") {
		return nil
	}
	for built := path.Dir(name); built != "."; built = path.Dir(built) {
		if !match.Is(path.Base(built), "dist build bundle out") {
			continue
		}
		home := strings.TrimSuffix(built, path.Base(built))
		for _, metadata := range []string{home + "action.yml", home + "action.yaml"} {
			if f := (github{}).load(c.after, nil, knownPath{metadata, "github", kindAction}); f != nil && f.runsBelow(built) {
				return &facts.Bundle{Action: text.Raw(metadata), Sources: c.changesSources(home, built)}
			}
		}
	}
	return nil
}

func (f *file) runsBelow(dir string) bool {
	return len(f.jobs) == 1 && slices.ContainsFunc(f.jobs[0].commands, func(c script.Command) bool {
		return c.Words[0] == script.RunsFile && strings.HasPrefix(c.Words[1], dir+"/")
	})
}

func (c *comparison) changesSources(home, built string) bool {
	if found, asked := c.sources[built]; asked {
		return found
	}
	c.sources[built] = slices.ContainsFunc(c.changes, func(change facts.Change) bool {
		name := string(change.Path)
		return strings.HasPrefix(name, home) && !strings.HasPrefix(name, built+"/") && !match.Part(name[len(home):], "test spec") &&
			match.Suffix(name, ".js .cjs .mjs .ts .mts .cts package.json package-lock.json yarn.lock pnpm-lock.yaml bun.lock")
	})
	return c.sources[built]
}
