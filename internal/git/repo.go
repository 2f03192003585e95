package git

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
)

// A Repo is a git directory, read with none of the user's settings. It holds
// no process or file, and is safe for concurrent use.
type Repo struct {
	// Dir is the git directory.
	Dir string

	objects    string   // where new objects go, if not in Dir
	alternates []string // read as well
	workTree   string   // takes the place of core.worktree
}

// At returns the repository whose git directory is dir.
func At(dir string) *Repo { return &Repo{Dir: dir} }

// Init makes a bare repository with no hooks. The format is "sha1" or "sha256".
func Init(ctx context.Context, dir, format string) (*Repo, error) {
	args := []string{"init", "--quiet", "--bare", "--template=", "--initial-branch=main", "--object-format=" + format, "--", dir}
	return At(dir), call{args: args, env: ownEnv()}.run(ctx)
}

// WithObjects returns a view of r that also reads the object folder dir, and
// writes new objects only there. A stage and a hook's quarantine are such views.
func (r *Repo) WithObjects(dir string) *Repo {
	return &Repo{Dir: r.Dir, objects: dir, alternates: append(slices.Clone(r.alternates), r.ObjectDir())}
}

// ObjectDir is the folder that takes new objects.
func (r *Repo) ObjectDir() string {
	if r.objects != "" {
		return r.objects
	}
	return filepath.Join(r.Dir, "objects")
}

// git prepares a call in the repository, under escrow's own environment.
func (r *Repo) git(args ...string) call {
	return r.under(ownEnv(), args)
}

// under prepares a call in the repository, under the given environment.
func (r *Repo) under(env, args []string) call {
	if r.objects != "" {
		quoted := make([]string, len(r.alternates))
		for i, dir := range r.alternates {
			quoted[i] = `"` + strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(dir) + `"`
		}
		env = append(env, "GIT_OBJECT_DIRECTORY="+r.objects, "GIT_ALTERNATE_OBJECT_DIRECTORIES="+strings.Join(quoted, ":"))
	}
	if r.workTree != "" {
		env = append(env, "GIT_WORK_TREE="+r.workTree)
	}
	// A checkout's own settings could otherwise start programs.
	fixed := []string{"--git-dir=" + r.Dir, "-c", "core.fsmonitor=false", "-c", "core.hooksPath=/nonexistent"}
	return call{args: append(fixed, args...), env: env}
}

// Refs returns the object id of every ref under the prefixes, by full name.
func (r *Repo) Refs(ctx context.Context, prefixes ...string) (map[string]string, error) {
	return r.pickRefs(ctx, append([]string{"--"}, prefixes...)...)
}

func (r *Repo) pickRefs(ctx context.Context, args ...string) (map[string]string, error) {
	out, err := r.git(append([]string{"for-each-ref", "--format=%(objectname) %(refname)"}, args...)...).output(ctx)
	if err != nil {
		return nil, err
	}
	refs := map[string]string{}
	for line := range strings.Lines(string(out)) {
		id, name, _ := strings.Cut(strings.TrimSuffix(line, "\n"), " ")
		refs[name] = id
	}
	return refs, nil
}

// Head returns the ref that HEAD names, born or not, or "" if it is detached.
func (r *Repo) Head(ctx context.Context) (string, error) { return r.Symbolic(ctx, "HEAD") }

// Resolve returns the id of a revision that a person typed.
func (r *Repo) Resolve(ctx context.Context, revision string) (string, error) {
	id, err := r.git("rev-parse", "--quiet", "--verify", "--end-of-options", revision+"^{object}").line(ctx)
	if exited(err, 1) {
		return "", fmt.Errorf("no such revision: %q", revision)
	}
	return id, err
}

// IsID reports whether s is a full object id in lower case.
func IsID(s string) bool {
	return (len(s) == 40 || len(s) == 64) && strings.Trim(s, "0123456789abcdef") == ""
}

// OrNone returns id, or "" for git's all-zero id. Outside this package and the
// wire, "" is the only spelling of "no object".
func OrNone(id string) string {
	if strings.Trim(id, "0") == "" {
		return ""
	}
	return id
}

// Symbolic returns the ref that a symbolic ref names, or "" if it is not one.
func (r *Repo) Symbolic(ctx context.Context, name string) (string, error) {
	ref, err := r.git("symbolic-ref", "--quiet", "--", name).line(ctx)
	if exited(err, 1) {
		return "", nil
	}
	return ref, err
}
