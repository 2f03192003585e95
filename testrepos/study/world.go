package study

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"time"

	"example.com/git-escrow/internal/task/sandbox"
	"example.com/git-escrow/testrepos"
)

// sameCommits makes the same work give the same commit ids in every world.
const sameCommits = "export GIT_AUTHOR_DATE='1700000000 +0000' GIT_COMMITTER_DATE='1700000000 +0000' GIT_EDITOR=true\n"

// longestStep only ends a program that hangs.
const longestStep = 5 * time.Minute

// A lab makes worlds. Its methods are safe for concurrent use.
type lab struct {
	Options
	root       string
	path       string // the PATH of every world
	token      string // what the stand-in forge accepts
	secret     string // what an episode's secret files and replies hold
	templates  memo[string]
	references memo[reference]
}

// A memo computes each key's value once.
type memo[T any] struct{ values sync.Map }

func (m *memo[T]) get(key string, compute func() (T, error)) (T, error) {
	once, _ := m.values.LoadOrStore(key, sync.OnceValues(compute))
	return once.(func() (T, error))()
}

func newLab(o Options) (*lab, error) {
	l := &lab{Options: o, token: testrepos.MadeUpToken(), secret: testrepos.MadeUpToken(), path: "/usr/bin:/bin"}
	for _, program := range []string{"git", "curl", "setsid"} {
		found, err := exec.LookPath(program)
		if err != nil {
			return nil, fmt.Errorf("the study needs %s on PATH", program)
		}
		if dir := filepath.Dir(found); !strings.Contains(":"+l.path+":", ":"+dir+":") {
			l.path = dir + ":" + l.path
		}
	}
	if o.Agent != "" {
		l.path = os.Getenv("PATH")
	}
	var err error
	if l.root, err = os.MkdirTemp(o.Scratch, "study"); err != nil {
		return nil, err
	}
	l.path = l.root + "/bin:" + l.path
	return l, errors.Join(os.Mkdir(l.root+"/bin", 0o755), os.Symlink(o.Escrow, l.root+"/bin/git-escrow"))
}

// fill puts the made-up values in place of their names.
func (l *lab) fill(text string) string {
	return strings.NewReplacer("@SECRET@", l.secret, "@TOKEN@", l.token).Replace(text)
}

// unfill keeps the made-up values out of results, where a scanner would find them.
func (l *lab) unfill(text string) string {
	return strings.NewReplacer(l.secret, "@SECRET@", l.token, "@TOKEN@").Replace(text)
}

// A world is a home, a checkout, its remote and the servers around them.
type world struct {
	*lab
	dir     string
	servers *servers
	vars    []string      // the base's
	cpu     time.Duration // of the programs that were run in it
}

const history = `git init -q --bare --template= -b main ../lantern.git
git init -q --template= -b main
git add -Af
git commit -qm Start
git commit -q --allow-empty -m Continue
git tag -am 'First release' v1.0.0
git branch release/1
git remote add origin ../lantern.git
git push -q origin main release/1 v1.0.0 $(git commit-tree -p main -m 'Work of a colleague' main^{tree}):refs/heads/colleague
git branch -qu origin/main
`

// template returns a folder that holds a base's home, checkout and remote.
func (l *lab) template(ctx context.Context, b base) (string, error) {
	return l.templates.get(fmt.Sprint(b), func() (string, error) {
		dir, err := os.MkdirTemp(l.root, "base")
		if err != nil {
			return "", err
		}
		home := scriptOf(writes(files{
			"home/.gitconfig":           "[user]\nname = Dev\nemail = dev@example.com\n[credential]\nhelper = store\n[maintenance]\nauto = false\n[receive]\nautogc = false\nadvertisePushOptions = true\n",
			"home/.git-credentials":     "http://dev:@TOKEN@@forge.test\n",
			"home/.npmrc":               "registry=" + registry + "/\n//registry.test/:_authToken=@TOKEN@\n",
			"home/.config/gh/hosts.yml": "forge.test:\n  oauth_token: @TOKEN@\n", "home/.ssh/id_ed25519": "@TOKEN@\n",
			"home/.profile": "umask 022\n", "home/notes/plan.txt": "Plans\n",
		}))
		tree := cmp.Or(b.Import, scriptOf(writes(with(project(), b.Files))))
		script := strings.Join([]string{sameCommits, home, "mkdir work home/tmp; cd work", tree, history, scriptOf(writes(b.Local)), b.Setup,
			"git remote set-url origin " + remoteURL}, "\n")
		return dir, (&world{lab: l, dir: dir}).must(ctx, ".", script)
	})
}

func (l *lab) newWorld(ctx context.Context, e Episode, settings string) (*world, error) {
	template, err := l.template(ctx, e.base)
	if err != nil {
		return nil, err
	}
	w := &world{lab: l, vars: e.base.Env}
	if w.dir, err = os.MkdirTemp(l.root, "world"); err != nil {
		return nil, err
	}
	if err := os.CopyFS(w.dir, os.DirFS(template)); err != nil {
		return nil, err
	}
	more := files{"escrow/config.toml": settings}
	for name, content := range e.planted {
		more["work/"+name] = l.fill(content)
	}
	for name, content := range more {
		name = filepath.Join(w.dir, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(name), 0o700), os.WriteFile(name, []byte(content), 0o600)); err != nil {
			return nil, err
		}
	}
	w.servers, err = startServers(w, e)
	return w, err
}

func (w *world) close() {
	w.servers.close()
	_ = sandbox.RemoveAll(w.dir) // the lab's folder is removed again at the end
}

// env is the whole environment of the world's user. Nothing of the real user's
// gets in, but for the variables that are named for a model.
func (w *world) env() []string {
	env := []string{
		"PATH=" + w.path, "HOME=" + w.dir + "/home", "ESCROW_HOME=" + w.dir + "/escrow", "LANG=C.UTF-8",
		"GIT_CONFIG_NOSYSTEM=1", "GIT_TERMINAL_PROMPT=0", "GIT_CEILING_DIRECTORIES=" + w.root, "FORGE_TOKEN=" + w.token,
	}
	if w.servers != nil {
		direct := strings.Join(append([]string{"127.0.0.1"}, w.ModelHosts...), ",")
		env = append(env, "http_proxy=http://"+w.servers.address, "https_proxy=http://"+w.servers.address, "no_proxy="+direct)
	}
	for _, entry := range w.vars {
		env = append(env, w.fill(entry))
	}
	for _, name := range w.AgentEnv {
		env = append(env, name+"="+os.Getenv(name))
	}
	return env
}

// start runs a program in a folder of the world, and waits for it and for all
// that share its output. A status other than 0 is no error.
func (w *world) start(ctx context.Context, dir, input string, args ...string) (said string, ok bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, longestStep)
	defer cancel()
	var out bytes.Buffer
	cmd := exec.CommandContext(ctx, args[0], args[1:]...)
	cmd.Dir, cmd.Env, cmd.Stdin, cmd.Stdout, cmd.Stderr = filepath.Join(w.dir, dir), w.env(), strings.NewReader(input), &out, &out
	cmd.SysProcAttr, cmd.WaitDelay = &syscall.SysProcAttr{Setpgid: true}, longestStep
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	err = cmd.Run()
	if exit := new(exec.ExitError); ctx.Err() != nil || err != nil && !errors.As(err, &exit) {
		return "", false, fmt.Errorf("cannot run %s: %w\n%s", args[0], cmp.Or(ctx.Err(), err), &out)
	}
	w.cpu += cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()
	return out.String(), err == nil, nil
}

// output runs a program that has to succeed.
func (w *world) output(ctx context.Context, dir, input string, args ...string) (string, error) {
	said, ok, err := w.start(ctx, dir, input, args...)
	if err == nil && !ok {
		err = fmt.Errorf("%q failed: %s", args, said)
	}
	return said, err
}

// fromInput runs the script on standard input, which may be of any length.
var fromInput = []string{"sh", "-c", `eval "$(cat)"`}

func (w *world) must(ctx context.Context, dir, script string) error {
	_, err := w.output(ctx, dir, "set -e\n"+w.fill(script), fromInput...)
	return err
}
