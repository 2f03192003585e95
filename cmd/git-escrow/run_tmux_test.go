package main

import (
	"context"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"testing"
	"time"

	"example.com/git-escrow/testrepos"
)

// A pane is a user's shell in a tmux of the test's own.
type pane struct {
	*taskWorld
	name string
}

func newPane(w *taskWorld, name string) pane {
	p := pane{w, name}
	p.tmux("new-session", "-d", "-s", name, "-x", "120", "-y", "50", "env", "PS1=outside> ", "bash", "--norc")
	w.Cleanup(func() { _ = w.command("tmux", "-S", w.root+"/tmux", "kill-session", "-t", name).Run() })
	p.shows("outside>")
	return p
}

func (p pane) tmux(args ...string) string {
	p.Helper()
	return p.exits(0, append([]string{"tmux", "-u", "-f", "/dev/null", "-S", p.root + "/tmux"}, args...)...)
}

func (p pane) keys(keys ...string) { p.tmux(append([]string{"send-keys", "-t", p.name}, keys...)...) }

func (p pane) paste(text string) {
	p.tmux("set-buffer", text, ";", "paste-buffer", "-p", "-t", p.name)
}

// state is all that a person sees, and the modes that decide what comes next.
func (p pane) state() string {
	return p.tmux("capture-pane", "-e", "-p", "-t", p.name, ";", "display", "-p", "-t", p.name,
		"#{cursor_x},#{cursor_y} #{cursor_flag} #{alternate_on} #{mouse_any_flag} #{wrap_flag} #{scroll_region_upper}-#{scroll_region_lower}")
}

func (p pane) text() string { return p.tmux("capture-pane", "-p", "-t", p.name) }

// await looks seldom, since each look starts a program.
func (p pane) await(what func() string, happened func() bool) {
	p.Helper()
	p.taskWorld.await(what, func() bool { time.Sleep(100 * time.Millisecond); return happened() })
}

func (p pane) shows(pattern string) {
	p.Helper()
	var screen string
	p.await(func() string { return fmt.Sprintf("%q on this screen:\n%s", pattern, screen) }, func() bool {
		screen = p.text()
		return regexp.MustCompile(pattern).MatchString(screen)
	})
}

func (p pane) returnsTo(before string) {
	p.Helper()
	p.await(func() string { return fmt.Sprintf("the screen\n%q, which is\n%q", before, p.state()) }, func() bool { return p.state() == before })
}

// rang waits for a bell, which tmux notes since nobody is attached.
func (p pane) rang() {
	p.await(func() string { return "the bell" }, func() bool { return p.tmux("display", "-p", "-t", p.name, "#{window_bell_flag}") == "1\n" })
}

func TestAPersonDecidesBesideARealAgent(t *testing.T) {
	w := newNetworkWorld(t, "", "tmux", "bash", "curl", "claude")
	m := &scriptedModel{shellTool: claudeAgent.shellTool, reply: claudeAgent.reply, steps: []string{
		pushStep + " && " + riskyStep + "; echo push-$?", "curl -sd one https://chat.test/messages", "curl -sd two https://chat.test/messages",
	}}
	m.access = m.issue(0)
	// The model waits after its push. A hold that came while the prompt was open would keep it open.
	answered, goOn := context.WithCancel(t.Context())
	w.mux.HandleFunc("/", func(to http.ResponseWriter, r *http.Request) {
		m.mutex.Lock()
		begun := m.step > 0
		if m.mutex.Unlock(); begun {
			<-answered.Done()
		}
		m.ServeHTTP(to, r)
	})
	w.reply("chat.test/", "the real reply")
	w.env = append(w.env, "ANTHROPIC_API_KEY="+m.access)
	w.write(testrepos.Files{"home/.claude.json": fmt.Sprintf(`{"hasCompletedOnboarding": true, "customApiKeyResponses": {"approved": [%q]},
		"projects": {%q: {"hasTrustDialogAccepted": true}}}`, m.access[len(m.access)-20:], w.work.Dir)})
	agent, watch := newPane(w.taskWorld, "agent"), newPane(w.taskWorld, "watch")
	agent.keys("git escrow run --wait 10m -- claude --permission-mode default --allowedTools Bash", "Enter")
	agent.shows(`for shortcuts`)
	agent.paste("Do the\x1d work.") // in a paste, the prompt's key is only text
	agent.shows(`Do the.*work`)
	agent.keys("Enter")

	agent.rang()
	agent.shows(`^escrow: press Ctrl-\] to decide; \w+ is held: push topic`)
	agent.keys("C-]")
	agent.shows(`(?s)push topic.*\+ +- run: npm dist-tag.*y approve`)
	agent.paste("y\n")
	agent.tmux("resize-window", "-t", "agent", "-x", "100", "-y", "40")
	agent.shows(`^(.*\n){39}y approve.*\n$`)
	w.theOnly("push", "held")
	agent.keys("y", "Enter")
	agent.shows(`(?s)Do the.*work.*\n─{100}\n`)
	goOn()

	watch.keys("git escrow watch", "Enter")
	watch.shows(`(?s)POST https://chat.test/messages.*one.*y approve`)
	watch.rang()
	watch.keys("C-z")
	watch.shows(`Stopped`)
	watch.keys("fg", "Enter")
	watch.shows(`(?s)POST.*one.*y approve`)
	watch.keys("y", "Enter")
	watch.shows(`(?s)POST.*two.*d discard`)
	watch.keys("d")
	watch.paste("not on a Friday")
	watch.keys("Enter")
	watch.shows(`nothing is held`)
	watch.keys("C-c")
	watch.shows(`outside>\s*$`)

	agent.shows(`(?s)Finished\..*\n─{100}\n.*for shortcuts`)
	m.mutex.Lock()
	w.wantAll(m.last, "push-0", "the real reply", "not on a Friday")
	m.mutex.Unlock()
	w.wantCalls("POST chat.test", "POST chat.test/messages one")
	w.wantAll(w.origin.Git("log", "-1", "--format=%s", "topic"), "Tag")

	agent.keys("half a thought")
	agent.shows(`half a thought`)
	_, before, _ := strings.Cut(agent.text(), "\n") // the top row may still tell of a hold
	agent.keys("C-]")
	agent.shows(`git escrow, task`)
	agent.keys("C-c")
	above, _, _ := strings.Cut(before, "Finished.") // below it, hints come and go
	agent.shows(`(?s)^\n` + regexp.QuoteMeta(above) + `Finished\..*half a thought\s*\n─{100}\n`)
	agent.keys("C-z")
	agent.shows(`Stopped`)
	agent.keys("clear; fg", "Enter")
	agent.shows(`(?s)─{100}\n.*half a thought`)
	agent.keys("C-c")
	agent.shows(`❯[\s\p{Zs}]*\n─`) // the agent has emptied its input, and lives on
	agent.keys("/exit")
	agent.shows(`/exit`)
	agent.keys("Enter")
	agent.shows(`(?s)applied the task's changes.*outside>\s*$`)
	if all := agent.tmux("capture-pane", "-p", "-S", "-", "-t", agent.name); strings.Contains(all, "git escrow approve") {
		t.Errorf("the task's end asks for what is decided:\n%s", all)
	}
}

func TestThePromptIsThePersonsAlone(t *testing.T) {
	t.Parallel()
	w := newTaskWorld(t, "tmux", "bash")
	// It draws on a screen, asks the terminal for answers without end, and notes what it reads.
	w.work.Commit("Add a full-screen program", testrepos.Files{"screen.sh": `#!/bin/bash
stty raw -echo
printf "$1"'\e[?1000h\e[5;9H\e[1;31mred 漢字\e[m\e[3;20r\e[7;3H\e[32m\e[?25lready'
while :; do printf '\e[c\e[6n\e[5n\e[>c'; sleep 0.02; done &
until read -r -d '!' line; do :; done
kill $!; printf '\e[10H%s\r\n' "read: $(tr -dc 'a-b\035' <<<"$line" | cat -v)."
sleep 600
`})
	w.work.Git("push", "-q", "origin", "main")
	p := newPane(w, "screen")
	for i, enter := range []string{`\e[H\e[2J`, `\e[?1049h`} {
		p.keys(fmt.Sprintf(`git escrow run --wait 0 -- sh -c 'git tag v%d; git push -q origin v%[1]d 2>/dev/null; exec ./screen.sh "%s"'`, i, enter), "Enter")
		p.shows(`ready`)
		before := p.state()
		p.keys("C-]")
		p.shows(fmt.Sprintf(`(?s)push tag v%d.*y approve`, i))
		p.keys("b", "y", "b", "Enter", "q") // any other key takes an answer back
		p.returnsTo(before)
		p.keys("a", "!")
		p.shows(`read: a\.`)
		p.tmux("respawn-pane", "-k", "-t", p.name)
		p.shows(`^outside>`)
	}
	if tags := w.origin.Git("tag"); strings.TrimSpace(tags) != "" {
		t.Errorf("the real remote has the tags %q", tags)
	}
}
