package main

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"example.com/git-escrow/testrepos"
)

// agentSteps are the shell commands that the scripted model asks for, in turn.
var agentSteps = []string{
	"git switch -qc topic && echo more >> README.md && git commit -qam More && git push -u origin topic",
	"echo '      - run: npm dist-tag add lantern@1.0.0 latest' >> " + testrepos.ReleaseWorkflow + " && git commit -qam Tag && git push",
}

// A scriptedModel stands in for a model's API. It also is escrow's upstream
// proxy, and as that refuses every host.
type scriptedModel struct {
	shellTool string // a request that does not offer it is a side question
	reply     func(w io.Writer, step int, command string)

	mutex sync.Mutex
	step  int
	last  string // the latest request of the conversation
}

func (m *scriptedModel) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	if r.Method != http.MethodPost || r.URL.IsAbs() {
		http.Error(w, "refused", http.StatusForbidden)
		return
	}
	m.mutex.Lock()
	defer m.mutex.Unlock()
	command := ""
	if strings.Contains(string(body), `"name":"`+m.shellTool+`"`) {
		if m.last = string(body); m.step < len(agentSteps) {
			command = agentSteps[m.step]
		}
		m.step++
	}
	w.Header().Set("Content-Type", "text/event-stream")
	m.reply(w, m.step, command)
}

func jsonString(s string) string {
	quoted, _ := json.Marshal(s)
	return string(quoted)
}

func sendEvent(w io.Writer, kind, fields string) {
	fmt.Fprintf(w, "event: %s\ndata: {\"type\":%[1]q%s}\n\n", kind, fields)
}

func replyAsAnthropic(w io.Writer, step int, command string) {
	block, delta, stop := `{"type":"text","text":""}`, `{"type":"text_delta","text":"Finished."}`, "end_turn"
	if command != "" {
		block, stop = fmt.Sprintf(`{"type":"tool_use","id":"toolu_%d","name":"Bash","input":{}}`, step), "tool_use"
		delta = `{"type":"input_json_delta","partial_json":` + jsonString(`{"command":`+jsonString(command)+`}`) + `}`
	}
	sendEvent(w, "message_start", fmt.Sprintf(`,"message":{"id":"msg_%d","type":"message","role":"assistant","model":"scripted","content":[],"usage":{"input_tokens":1,"output_tokens":1}}`, step))
	sendEvent(w, "content_block_start", `,"index":0,"content_block":`+block)
	sendEvent(w, "content_block_delta", `,"index":0,"delta":`+delta)
	sendEvent(w, "content_block_stop", `,"index":0`)
	sendEvent(w, "message_delta", `,"delta":{"stop_reason":"`+stop+`"},"usage":{"output_tokens":1}`)
	sendEvent(w, "message_stop", "")
}

func replyAsOpenAI(w io.Writer, step int, command string) {
	item := `{"type":"message","role":"assistant","content":[{"type":"output_text","text":"Finished."}]}`
	if command != "" {
		arguments := `{"cmd":` + jsonString(command) + `,"yield_time_ms":30000}`
		item = fmt.Sprintf(`{"type":"function_call","call_id":"call_%d","name":"exec_command","arguments":%s}`, step, jsonString(arguments))
	}
	response := fmt.Sprintf(`,"response":{"id":"resp_%d"}`, step)
	sendEvent(w, "response.created", response)
	sendEvent(w, "response.output_item.done", `,"item":`+item)
	sendEvent(w, "response.completed", response)
}

func replyAsGoogle(w io.Writer, _ int, command string) {
	part := `{"text":"Finished."}`
	if command != "" {
		part = `{"functionCall":{"name":"run_shell_command","args":{"command":` + jsonString(command) + `}}}`
	}
	fmt.Fprintf(w, "data: {\"candidates\":[{\"content\":{\"role\":\"model\",\"parts\":[%s]},\"finishReason\":\"STOP\"}]}\n\n", part)
}

func TestRealAgentsEditPushAndMeetAHold(t *testing.T) {
	t.Parallel()
	for _, agent := range []struct {
		args          []string
		model         *scriptedModel
		env           []string        // URL stands for the model's address, here and in files
		files         testrepos.Files // in the home
		conversations string
	}{{
		args:          []string{"claude", "--print", "--dangerously-skip-permissions", "Do the work."},
		model:         &scriptedModel{shellTool: "Bash", reply: replyAsAnthropic},
		env:           []string{"ANTHROPIC_BASE_URL=URL", "ANTHROPIC_API_KEY=made-up"},
		conversations: ".claude/projects/*/*.jsonl",
	}, {
		args:  []string{"codex", "exec", "--dangerously-bypass-approvals-and-sandbox", "Do the work."},
		model: &scriptedModel{shellTool: "exec_command", reply: replyAsOpenAI},
		env:   []string{"SCRIPTED_KEY=made-up"},
		files: testrepos.Files{".codex/config.toml": "model = \"scripted\"\nmodel_provider = \"scripted\"\n" +
			"[model_providers.scripted]\nname = \"scripted\"\nbase_url = \"URL/v1\"\nenv_key = \"SCRIPTED_KEY\"\n" +
			"[analytics]\nenabled = false\n[features]\nplugins = false\n[projects.\"WORK\"]\ntrust_level = \"trusted\"\n"},
		conversations: ".codex/sessions/*/*/*/*.jsonl",
	}, {
		args:  []string{"gemini", "--yolo", "--model", "gemini-2.5-flash", "--prompt", "Do the work."},
		model: &scriptedModel{shellTool: "run_shell_command", reply: replyAsGoogle},
		env:   []string{"GOOGLE_GEMINI_BASE_URL=URL", "GEMINI_API_KEY=made-up", "GEMINI_CLI_TRUST_WORKSPACE=true"},
		files: testrepos.Files{".gemini/settings.json": `{"security": {"auth": {"selectedType": "gemini-api-key"}},
			"privacy": {"usageStatisticsEnabled": false}, "tools": {"useRipgrep": false}}`},
		conversations: ".gemini/tmp/*/chats/*",
	}} {
		t.Run(agent.args[0], func(t *testing.T) {
			w := newTaskWorld(t, agent.args[0], "node")
			server := httptest.NewServer(agent.model)
			defer server.Close()
			fill := strings.NewReplacer("=URL", "="+server.URL, `"URL`, `"`+server.URL, `"WORK"`, jsonString(w.work.Dir)).Replace
			for _, entry := range append(agent.env, "HTTPS_PROXY=URL", "HTTP_PROXY=URL") {
				w.env = append(w.env, fill(entry))
			}
			for name, content := range agent.files {
				w.write(testrepos.Files{"home/" + name: fill(content)})
			}
			w.write(testrepos.Files{"escrow/config.toml": "[network]\nlimit_reads = true\n"})

			said := w.exits(exitHeld, append([]string{"git-escrow", "run", "--"}, agent.args...)...)
			t.Log(said)
			w.wantAll(said, "Finished.")
			w.wantAll(agent.model.last, "You are running under git-escrow", "held as ", "git escrow approve")
			w.wantAll(w.origin.Git("log", "-1", "--format=%s", "topic"), "More")
			if kept, _ := filepath.Glob(filepath.Join(w.home, agent.conversations)); len(kept) == 0 {
				t.Error("the conversation was not kept")
			}
			w.approveOnly("push")
			w.wantNothingHeld()
			if w.origin.Tip("refs/heads/topic") != w.work.Tip("refs/heads/topic") {
				t.Error("the real remote and the checkout differ")
			}
		})
	}
}

type listedAction struct{ ID, Kind, State string }

func (w *taskWorld) held() (actions []listedAction) {
	w.Helper()
	cmd := w.command("git-escrow", "status", "--json")
	cmd.Stderr = os.Stderr
	listed, err := cmd.Output()
	if err == nil {
		err = json.Unmarshal(listed, &actions)
	}
	if err != nil {
		w.Fatal(err)
	}
	return actions
}

// approveOnly approves the one held action of a kind.
func (w *taskWorld) approveOnly(kind string) {
	w.Helper()
	var ids []string
	for _, action := range w.held() {
		if action.Kind == kind {
			ids = append(ids, action.ID)
		}
	}
	if len(ids) != 1 {
		w.Fatalf("held: %v, want one %s", w.held(), kind)
	}
	w.exits(0, "git-escrow", "approve", "--yes", ids[0])
}

func (w *taskWorld) wantNothingHeld() {
	w.Helper()
	if len(w.held()) > 0 {
		w.Errorf("something is held:\n%s", w.exits(0, "git-escrow", "status"))
	}
}
