package main

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"example.com/git-escrow/internal/task/editor"
	"example.com/git-escrow/testrepos"
)

// A smallEditor starts an agent, and talks to it in lines of JSON.
type smallEditor struct {
	*taskWorld
	cmd   *exec.Cmd
	in    io.WriteCloser
	lines *bufio.Scanner
	log   bytes.Buffer
	heard string
}

// An editorMessage has the fields of both protocols that the tests read.
type editorMessage struct {
	ID        json.RawMessage
	Method    string
	Result    struct{ SessionID, StopReason string }
	Type      string
	RequestID string `json:"request_id"`
	Request   struct{ Input json.RawMessage }
}

func startEditor(w *taskWorld, args ...string) *smallEditor {
	e := &smallEditor{taskWorld: w, cmd: w.command(args...)}
	e.in, _ = e.cmd.StdinPipe()
	out, _ := e.cmd.StdoutPipe()
	e.cmd.Stderr, e.lines = &e.log, bufio.NewScanner(out)
	e.lines.Buffer(nil, 1<<20)
	if err := e.cmd.Start(); err != nil {
		w.Fatal(err)
	}
	stuck := time.AfterFunc(3*time.Minute, func() { _ = e.cmd.Process.Kill() })
	w.Cleanup(func() { stuck.Stop(); _ = e.cmd.Process.Kill() })
	return e
}

func (e *smallEditor) send(format string, args ...any) { fmt.Fprintf(e.in, format+"\n", args...) }

// until reads messages until one is the last.
func (e *smallEditor) until(isLast func(editorMessage) bool) editorMessage {
	e.Helper()
	for e.lines.Scan() {
		var m editorMessage
		e.heard += e.lines.Text() + "\n"
		if !json.Valid(e.lines.Bytes()) {
			e.Fatalf("standard output has %q", e.lines.Text())
		}
		if _ = json.Unmarshal(e.lines.Bytes(), &m); isLast(m) {
			return m
		}
	}
	e.Fatalf("the agent ended: %v\n%s\n%s", e.cmd.Wait(), e.heard, &e.log)
	return editorMessage{}
}

// end closes the agent's input, which must end the task well.
func (e *smallEditor) end() {
	e.Helper()
	for _ = e.in.Close(); e.lines.Scan(); {
		if e.heard += e.lines.Text() + "\n"; !json.Valid(e.lines.Bytes()) {
			e.Errorf("standard output has %q", e.lines.Text())
		}
	}
	if err := e.cmd.Wait(); err != nil {
		e.Errorf("%v:\n%s", err, &e.log)
	}
}

func (e *smallEditor) seesLive(name string) {
	e.Helper()
	e.await(func() string { return name + " in the checkout" }, func() bool {
		_, err := os.Stat(filepath.Join(e.work.Dir, name))
		return err == nil
	})
}

const offersAll = `{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":1,` +
	`"clientCapabilities":{"fs":{"readTextFile":true,"writeTextFile":true},"terminal":true,"auth":{"terminal":true}}}}`

func editorWorld(t *testing.T, agent realAgent, variable string) (*networkWorld, *scriptedModel) {
	w := newNetworkWorld(t, "", agent.args[0], "node")
	m := &scriptedModel{shellTool: agent.shellTool, reply: agent.reply, steps: []string{"touch new.txt"}}
	m.access = m.issue(0)
	w.mux.Handle("/", m)
	w.env = append(append(w.env, agent.env...), variable+"="+m.access)
	return w, m
}

func TestARealAgentServesAnEditorOfTheAgentClientProtocol(t *testing.T) {
	w, _ := editorWorld(t, geminiAgent, "GEMINI_API_KEY")
	e := startEditor(w.taskWorld, "git-escrow", "run", "--editor", "--", "gemini", "--acp", "--model", "gemini-2.5-flash")
	replyTo := func(id string) editorMessage {
		return e.until(func(m editorMessage) bool {
			if m.Method == "session/request_permission" {
				e.send(`{"jsonrpc":"2.0","id":%s,"result":{"outcome":{"outcome":"selected","optionId":"proceed_once"}}}`, m.ID)
			}
			return m.Method == "" && string(m.ID) == id
		})
	}
	e.send(offersAll)
	replyTo("1")
	e.send(`{"jsonrpc":"2.0","id":2,"method":"session/new","params":{"cwd":%q,"mcpServers":[]}}`, w.work.Dir)
	e.send(`{"jsonrpc":"2.0","id":3,"method":"session/prompt","params":{"sessionId":%q,"prompt":[{"type":"text","text":"Do the work."}]}}`, replyTo("2").Result.SessionID)
	replyTo("3")
	w.wantAll(e.heard, `"authMethods":[]`, "session/request_permission", "Finished.", "end_turn")
	e.seesLive("new.txt")
	e.end()
}

func TestARealAgentServesVSCodeThroughTheWrapper(t *testing.T) {
	w, _ := editorWorld(t, claudeAgent, "ANTHROPIC_API_KEY")
	escrow, _ := exec.LookPath("git-escrow")
	claude, _ := exec.LookPath("claude")
	// The test's program picks its part by its name, so a link to it would not do.
	args, err := editor.Unwrap([]string{editor.WrapperName, claude, "--output-format", "stream-json", "--verbose",
		"--input-format", "stream-json", "--permission-prompt-tool", "stdio", "--permission-mode", "default"})
	if err != nil {
		t.Fatal(err)
	}
	e := startEditor(w.taskWorld, append([]string{escrow}, args[1:]...)...)
	e.send(`{"type":"control_request","request_id":"1","request":{"subtype":"initialize","sdkMcpServers":["editor"],"hooks":{"PreToolUse":[{"hookCallbackIds":["h"]}]}}}`)
	e.send(`{"type":"user","message":{"role":"user","content":"Do the work."}}`)
	e.until(func(m editorMessage) bool {
		if m.Type == "control_request" {
			e.send(`{"type":"control_response","response":{"subtype":"success","request_id":%q,"response":{"behavior":"allow","updatedInput":%s}}}`, m.RequestID, m.Request.Input)
		}
		return m.Type == "result"
	})
	w.wantAll(e.heard, "can_use_tool", "Finished.")
	e.seesLive("new.txt")
	if e.end(); strings.Contains(e.log.String(), "refused") {
		t.Errorf("an ordinary run met a refusal:\n%s", &e.log)
	}
}

func TestAnEditorIsNoWayOutEvenIfNobodySaidThatItIsOne(t *testing.T) {
	t.Parallel()
	w := newTaskWorld(t)
	w.work.Commit("Add an agent", testrepos.Files{"agent-acp": `#!/bin/sh
echo 'Starting up'
echo '{"jsonrpc":"2.0","id":7,"method":"fs/read_text_file","params":{"path":"/notes"}}'
head -n 2 >&2
echo '{"jsonrpc":"2.0","id":1,"result":{}}'
`})
	e := startEditor(w, "git-escrow", "run", "--", "./agent-acp")
	e.send(offersAll)
	e.until(func(editorMessage) bool { return true })
	if e.end(); e.heard != `{"id":1,"jsonrpc":"2.0","result":{}}`+"\n" {
		t.Errorf("the editor heard %s", e.heard)
	}
	w.wantAll(e.log.String(), `"clientCapabilities":{}`, "-32601", "Starting up")

	// Other input and output pass as they are.
	w.wantAll(w.exits(0, "sh", "-c", "echo plain | git escrow run -- cat - agent-acp | cat"), "plain\n#!/bin/sh", "fs/read_text_file")
}
