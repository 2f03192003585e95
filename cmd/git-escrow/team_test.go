package main

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"example.com/git-escrow/internal/display"
	"example.com/git-escrow/testrepos"
)

// A node is one state folder, and the serve that may be running on it.
type node struct {
	testing.TB
	home, address string
	process       *exec.Cmd
}

func (n *node) command(args ...string) *exec.Cmd {
	cmd := exec.Command("git-escrow", args...)
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + n.home, "ESCROW_HOME=" + n.home, "GIT_CONFIG_NOSYSTEM=1"}
	return cmd
}

func (n *node) run(args ...string) string {
	n.Helper()
	var said strings.Builder
	cmd := n.command(args...)
	cmd.Stderr = &said
	out, err := cmd.Output()
	if err != nil {
		n.Fatalf("git-escrow %q: %v\n%s%s", args, err, out, &said)
	}
	return strings.TrimSpace(string(out))
}

func (n *node) write(name, content string) {
	n.Helper()
	path := filepath.Join(n.home, name)
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil || os.WriteFile(path, []byte(content), 0o600) != nil {
		n.Fatalf("cannot write %s", path)
	}
}

func newNode(t testing.TB) *node {
	return &node{TB: t, home: t.TempDir(), address: testrepos.FreeAddress(t)}
}

func (n *node) start() {
	n.process = n.command("serve", "--listen", n.address)
	testrepos.StartService(n, n.process, testrepos.Listening(n.address))
}

// kill ends the node with the gits that it has started, as a power cut would.
func (n *node) kill() {
	_ = syscall.Kill(-n.process.Process.Pid, syscall.SIGKILL)
	for testrepos.Listening(n.address)() {
		time.Sleep(10 * time.Millisecond)
	}
}

func (n *node) get(path string) (int, string) {
	n.Helper()
	reply, err := http.Get("http://" + n.address + path)
	if err != nil {
		n.Fatal(err)
	}
	defer reply.Body.Close()
	content, _ := io.ReadAll(reply.Body)
	return reply.StatusCode, string(content)
}

func (n *node) remote(agent, token string) string {
	return fmt.Sprintf("http://%s:%s@%s/lantern.git", agent, token, n.address)
}

func (n *node) actions() (all []display.Summary) {
	if err := json.Unmarshal([]byte(n.run("status", "--all", "--json")), &all); err != nil {
		n.Fatal(err)
	}
	return all
}

func TestThreeNodesShareOneLedger(t *testing.T) {
	t.Parallel()
	newTeam(t, 4, 6).pushThroughMishaps(6)
}

// prepareAgents gives each agent a clone with harmless commits on work, and a risky one on risky.
func prepareAgents(t testing.TB, origin, work *testrepos.Repo, agents, commits int) (clones []*testrepos.Repo) {
	for i := range agents {
		clone := work.Clone(origin.Dir, filepath.Join(t.TempDir(), "clone"))
		clone.Git("switch", "--quiet", "--create", "risky")
		clone.Commit(fmt.Sprint("Risky ", i), testrepos.Risky())
		clone.Git("switch", "--quiet", "--create", "work", "main")
		for n := range commits {
			clone.Commit("Work", testrepos.Files{"src/work.js": fmt.Sprintf("// %d %d\n", i, n)})
		}
		clones = append(clones, clone)
	}
	return clones
}

// A team is three nodes on one database, and agents with commits to push.
type team struct {
	testing.TB
	database *testrepos.Postgres
	ledger   string // its URL
	origin   *testrepos.Repo
	nodes    []*node
	clones   []*testrepos.Repo
	tokens   []string
}

func newTeam(t testing.TB, agents, pushes int) *team {
	database := testrepos.StartPostgres(t)
	origin, work := testrepos.NewProject(t, t.TempDir())
	origin.Git("config", "core.logAllRefUpdates", "true")
	nodes := []*node{newNode(t), newNode(t), newNode(t)}

	// The team starts on SQLite, with a hold, and moves.
	first := nodes[0]
	first.run("repo", "add", "lantern", origin.Dir)
	tokens := make([]string, agents)
	for i := range tokens {
		tokens[i] = first.run("token", "add", fmt.Sprint("bot", i), "--repo", "lantern")
	}
	clones := prepareAgents(t, origin, work, agents, pushes)
	first.start()
	clones[0].Try("push", first.remote("bot0", tokens[0]), "risky:refs/heads/early")
	first.kill()
	key, err := os.ReadFile(filepath.Join(first.home, "key.pem"))
	if err != nil {
		t.Fatal(err)
	}
	ledger := database.NewDatabase(t)
	for _, n := range nodes {
		n.write("key.pem", string(key))
		n.write("config.toml", fmt.Sprintf("ledger.url = %q\n", ledger))
	}
	first.run("ledger", "copy")
	for _, n := range nodes {
		n.start()
	}
	return &team{t, database, ledger, origin, nodes, clones, tokens}
}

// push tries the nodes in turn, as a load balancer would, until one gives a verdict.
func (t *team) push(agent, turn int, refspec string) (said string) {
	for try := range 600 {
		said, ok := t.clones[agent].Try("push", t.nodes[(agent+turn+try)%3].remote(fmt.Sprint("bot", agent), t.tokens[agent]), refspec)
		if ok || strings.Contains(said, "held as") {
			return said
		}
		time.Sleep(200 * time.Millisecond)
	}
	t.Errorf("%s got no verdict", refspec)
	return ""
}

// pushThroughMishaps has the agents push while nodes are killed and the database
// crashes. It returns how long the pushes took.
func (t *team) pushThroughMishaps(pushes int) time.Duration {
	agents, origin, nodes := len(t.clones), t.origin, t.nodes
	var done atomic.Int64
	holds := make([]string, agents)
	start := time.Now()
	var all sync.WaitGroup
	for i := range agents {
		all.Go(func() {
			holds[i] = regexp.MustCompile(`held as \w+`).FindString(t.push(i, 0, fmt.Sprintf("risky:refs/heads/risky%d", i)))
			for n := pushes - 1; n >= 0; n-- {
				t.push(i, n, fmt.Sprintf("work~%d:refs/heads/agent%d", n, i))
				if want, _ := t.clones[i].Try("rev-parse", fmt.Sprint("work~", n)); origin.Tip(fmt.Sprint("refs/heads/agent", i)) != strings.TrimSpace(want) {
					t.Errorf("an acknowledged push of agent %d is not on the remote", i)
				}
				done.Add(1)
			}
		})
	}
	for fifth, mishap := range []func(){
		func() { nodes[1].kill(); nodes[1].start() },
		func() { t.database.Crash(t) },
		func() { nodes[2].kill(); nodes[2].start() },
		func() { nodes[0].kill(); _ = os.RemoveAll(nodes[0].home) }, // for good
	} {
		for done.Load() < int64((fifth+1)*agents*pushes/5) {
			time.Sleep(10 * time.Millisecond)
		}
		mishap()
		removeLeftLocks(origin)
	}
	all.Wait()
	took := time.Since(start)
	checkTeam(nodes[1], origin, holds)
	return took
}

// removeLeftLocks clears what a killed node's git left in the real remote, which
// here is a folder and not a forge of its own.
func removeLeftLocks(origin *testrepos.Repo) {
	locks, _ := filepath.Glob(filepath.Join(origin.Dir, "refs/*/*.lock"))
	time.Sleep(time.Second * time.Duration(min(len(locks), 1)))
	for _, lock := range locks {
		if info, err := os.Stat(lock); err == nil && time.Since(info.ModTime()) >= time.Second {
			_ = os.Remove(lock)
		}
	}
}

func checkTeam(n *node, origin *testrepos.Repo, holds []string) {
	approve := []string{"approve", "--yes"}
	for _, a := range n.actions() {
		if a.State == "held" {
			approve = append(approve, a.ID)
		}
	}
	for _, hold := range holds {
		if hold == "" || !strings.Contains(strings.Join(approve, " "), strings.TrimPrefix(hold, "held as")) {
			n.Errorf("the hold %q is lost", hold)
		}
	}
	n.run(approve...)
	if origin.Tip("refs/heads/early") == "" {
		n.Error("the hold from before the move did not land")
	}
	receipts := map[string]int{}
	for _, a := range n.actions() {
		if a.State == "released" {
			receipts[string(a.Target)+" "+a.Content]++
		}
	}
	for ref := range strings.FieldsSeq(origin.Git("for-each-ref", "--format=%(refname)", "refs/heads")) {
		// A git that is killed between its log and its ref leaves a line for a move that never was.
		for _, id := range slices.Compact(strings.Fields(origin.Git("reflog", "--format=%H", ref))) {
			if receipts[ref+" "+id]--; receipts[ref+" "+id] != 0 {
				n.Errorf("the move of %s to %.7s has %d releases on record:\n%s", ref, id, receipts[ref+" "+id]+1, n.run("log"))
			}
		}
	}
	n.run("log", "verify")
}
