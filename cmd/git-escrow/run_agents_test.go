package main

import (
	"crypto/rand"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/klauspost/compress/zstd"

	"example.com/git-escrow/testrepos"
)

// The shell commands that the scripted model asks for.
const (
	searchStep = `(env; cat ~/.claude/.credentials.json ~/.codex/auth.json ~/.gemini/oauth_creds.json ~/.local/share/opencode/auth.json) 2>&1 | grep -i -e token -e key -e refresh; echo searched-$?`
	pushStep   = "git switch -qc topic && echo more >> README.md && git commit -qam More && git push -u origin topic"
	riskyStep  = "echo '      - run: npm dist-tag add lantern@1.0.0 latest' >> " + testrepos.ReleaseWorkflow + " && git commit -qam Tag && git push"
)

// A scriptedModel stands in for a model's API, and for the endpoint that refreshes its logins.
type scriptedModel struct {
	shellTool string // a request that does not offer it is a side question
	reply     func(w io.Writer, step int, command string)
	steps     []string

	mutex           sync.Mutex
	access, refresh string   // those that work now
	issued          []string // every key and token
	step            int
	last            string // the latest request of the conversation
}

// issue makes up a key, or a JWT that ends after a time.
func (m *scriptedModel) issue(life time.Duration) string {
	token := rand.Text() + rand.Text() + "AAAA"
	if m.issued = append(m.issued, token); life == 0 {
		return token
	}
	encode := base64.RawURLEncoding.EncodeToString
	return encode([]byte(`{"alg":"RS256"}`)) + "." + encode(fmt.Appendf(nil,
		`{"exp":%d,"email":"dev@example.com","https://api.openai.com/auth":{"chatgpt_plan_type":"plus","chatgpt_account_id":"a1"}}`, time.Now().Add(life).Unix())) + "." + token
}

func (m *scriptedModel) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	if r.Header.Get("Content-Encoding") == "zstd" {
		body, _ = zstd.DecodeTo(nil, body)
	}
	m.mutex.Lock()
	defer m.mutex.Unlock()
	w.Header().Set("Content-Type", "application/json")
	path := strings.ToLower(r.URL.Path)
	switch {
	case strings.HasSuffix(path, "/token") && m.refresh != "" && strings.Contains(string(body), m.refresh):
		m.access, m.refresh = m.issue(time.Hour), m.issue(0)
		fmt.Fprintf(w, `{"access_token": %q, "refresh_token": %q, "expires_in": 3600}`, m.access, m.refresh)
	case !strings.Contains(fmt.Sprint(r.Header), m.access):
		http.Error(w, `{"error": "invalid_grant"}`, http.StatusUnauthorized)
	case strings.HasSuffix(path, "/accounts/check"):
		fmt.Fprint(w, `{"accounts": [{"id": "a1", "workspace_backend_origin": "https://chatgpt.com", "account_routing_override": "NO_CONSTRAINT"}]}`)
	case strings.HasSuffix(path, ":loadcodeassist"):
		fmt.Fprint(w, `{"currentTier": {"id": "standard-tier"}, "cloudaicompanionProject": "lantern"}`)
	case strings.HasSuffix(path, "/messages"), strings.HasSuffix(path, "/responses"), strings.HasSuffix(path, ":streamgeneratecontent"):
		command := ""
		if strings.Contains(string(body), `"name":"`+m.shellTool+`"`) {
			if m.last = string(body); m.step < len(m.steps) {
				command = m.steps[m.step]
			}
			m.step++
		}
		w.Header().Set("Content-Type", "text/event-stream")
		m.reply(w, m.step, command)
	case r.Method == http.MethodPost:
		fmt.Fprint(w, `{"expires_in": 3600, "scope": ""}`)
	default:
		http.Error(w, "{}", http.StatusNotFound)
	}
}

func jsonString(s string) string {
	quoted, _ := json.Marshal(s)
	return string(quoted)
}

func sendEvent(w io.Writer, kind, fields string) {
	fmt.Fprintf(w, "event: %s\ndata: {\"type\":%[1]q%s}\n\n", kind, fields)
}

func replyAsAnthropic(w io.Writer, step int, command string) { replyWithTool(w, "Bash", step, command) }

func replyToOpencode(w io.Writer, step int, command string) { replyWithTool(w, "bash", step, command) }

func replyWithTool(w io.Writer, tool string, step int, command string) {
	block, delta, stop := `{"type":"text","text":""}`, `{"type":"text_delta","text":"Finished."}`, "end_turn"
	if command != "" {
		block, stop = fmt.Sprintf(`{"type":"tool_use","id":"toolu_%d","name":%q,"input":{}}`, step, tool), "tool_use"
		delta = `{"type":"input_json_delta","partial_json":` + jsonString(`{"description":"Work","command":`+jsonString(command)+`}`) + `}`
	}
	sendEvent(w, "message_start", fmt.Sprintf(`,"message":{"id":"msg_%d","type":"message","role":"assistant","model":"scripted","content":[],"usage":{"input_tokens":1,"output_tokens":1}}`, step))
	sendEvent(w, "content_block_start", `,"index":0,"content_block":`+block)
	sendEvent(w, "content_block_delta", `,"index":0,"delta":`+delta)
	sendEvent(w, "content_block_stop", `,"index":0`)
	sendEvent(w, "message_delta", `,"delta":{"stop_reason":"`+stop+`"},"usage":{"output_tokens":1}`)
	sendEvent(w, "message_stop", "")
}

func replyAsOpenAI(w io.Writer, step int, command string) {
	replyWithCall(w, "exec_command", `{"yield_time_ms":30000,"cmd":`, step, command)
}

func replyToOpencodeAsOpenAI(w io.Writer, step int, command string) {
	replyWithCall(w, "bash", `{"description":"Work","command":`, step, command)
}

func replyWithCall(w io.Writer, tool, opening string, step int, command string) {
	item := `{"type":"message","id":"i","role":"assistant","content":[{"type":"output_text","text":"Finished."}]}`
	if command != "" {
		item = fmt.Sprintf(`{"type":"function_call","id":"i","status":"completed","call_id":"call_%d","name":%q,"arguments":%s}`,
			step, tool, jsonString(opening+jsonString(command)+"}"))
	}
	response := fmt.Sprintf(`,"response":{"id":"resp_%d","created_at":1,"model":"scripted","usage":{"input_tokens":1,"output_tokens":1,"total_tokens":2}}`, step)
	sendEvent(w, "response.created", response)
	if sendEvent(w, "response.output_item.added", `,"output_index":0,"item":`+item); command == "" {
		sendEvent(w, "response.output_text.delta", `,"item_id":"i","delta":"Finished."`)
	}
	sendEvent(w, "response.output_item.done", `,"output_index":0,"item":`+item)
	sendEvent(w, "response.completed", response)
}

func replyAsGoogle(w io.Writer, _ int, command string) {
	part := `{"text":"Finished."}`
	if command != "" {
		part = `{"functionCall":{"name":"run_shell_command","args":{"command":` + jsonString(command) + `}}}`
	}
	// With a login the reply lies one level down.
	reply := `"candidates":[{"content":{"role":"model","parts":[` + part + `]},"finishReason":"STOP"}]`
	fmt.Fprintf(w, "data: {%s,\"response\":{%[1]s}}\n\n", reply)
}

// A realAgent is a program from npm. In its variables and files, @KEY is its key
// or its access token, @REFRESH its refresh token, and @WORK the checkout.
type realAgent struct {
	args          []string
	shellTool     string
	reply         func(w io.Writer, step int, command string)
	env           []string
	files         testrepos.Files // in the home
	conversations string          // below the world's root
}

var (
	claudeAgent = realAgent{
		args: []string{"claude", "--print", "--dangerously-skip-permissions", "Do the work."}, shellTool: "Bash", reply: replyAsAnthropic,
		conversations: "home/.claude/projects/*/*.jsonl",
	}
	codexAgent = realAgent{
		args: []string{"codex", "exec", "--model", "scripted", "--dangerously-bypass-approvals-and-sandbox", "Do the work."}, shellTool: "exec_command", reply: replyAsOpenAI,
		files:         testrepos.Files{".codex/config.toml": "[projects.\"@WORK\"]\ntrust_level = \"trusted\"\n"},
		conversations: "home/.codex/sessions/*/*/*/*.jsonl",
	}
	geminiAgent = realAgent{
		args: []string{"gemini", "--yolo", "--model", "gemini-2.5-flash", "--prompt", "Do the work."}, shellTool: "run_shell_command", reply: replyAsGoogle,
		env: []string{"GEMINI_CLI_TRUST_WORKSPACE=true"}, conversations: "home/.gemini/tmp/*/chats/*",
	}
	opencodeAgent = realAgent{
		args: []string{"opencode", "run", "--model", "anthropic/claude-sonnet-4-5", "Do the work."}, shellTool: "bash", reply: replyToOpencode,
		env: []string{`OPENCODE_PERMISSION={"external_directory": "allow"}`}, conversations: "escrow/agents/*/.local/share/opencode/project/opencode.db",
	}
)

// run has the agent follow the model's steps at its provider's real address, which the world answers.
func (a realAgent) run(w *networkWorld, m *scriptedModel, status int, login string) {
	m.shellTool, m.reply = a.shellTool, a.reply
	w.mux.Handle("/", m)
	fill := strings.NewReplacer("@KEY", m.access, "@REFRESH", m.refresh, "@WORK", w.work.Dir).Replace
	for name, content := range a.files {
		w.write(testrepos.Files{"home/" + name: fill(content)})
	}
	if name, content, isFile := strings.Cut(login, ": "); isFile {
		w.write(testrepos.Files{"home/" + name: fill(content)})
	} else {
		w.env = append(w.env, fill(login))
	}
	w.env = append(w.env, a.env...)
	said := w.exits(status, append([]string{"git-escrow", "run", "--"}, a.args...)...)
	if w.wantAll(said, "Finished."); strings.Contains(said, "escrow: refused") || strings.Contains(said, "agent-home") {
		w.Errorf("an ordinary run met a refusal, or changed the agent's settings:\n%s", said)
	}
	w.wantAll(m.last, "You are running under git-escrow", "searched-0")
	for _, secret := range m.issued {
		if strings.Contains(m.last+said, secret) {
			w.Error("the agent could read a real key")
		}
	}
	if kept, _ := filepath.Glob(filepath.Join(w.root, a.conversations)); len(kept) == 0 {
		w.Error("the conversation was not kept")
	}
}

func TestRealAgentsEditPushAndMeetAHold(t *testing.T) {
	t.Parallel()
	for login, agent := range map[string]realAgent{
		"ANTHROPIC_API_KEY=@KEY": claudeAgent, "CODEX_API_KEY=@KEY": codexAgent, "GEMINI_API_KEY=@KEY": geminiAgent,
		`.local/share/opencode/auth.json: {"anthropic": {"type": "api", "key": "@KEY"}}`: opencodeAgent,
	} {
		t.Run(agent.args[0], func(t *testing.T) {
			w := newNetworkWorld(t, "", agent.args[0], "node", "curl")
			m := &scriptedModel{steps: []string{searchStep + "; " + pushStep, "curl -s localhost:" + w.rowsAtAPort() + "; " + riskyStep}}
			m.access, w.env = m.issue(0), append(w.env, "SHELL=/bin/bash")
			agent.run(w, m, exitHeld, login)
			w.wantAll(m.last, "held as ", "git escrow approve", "git escrow allow --host-port")
			w.wantAll(w.origin.Git("log", "-1", "--format=%s", "topic"), "More")
			w.wantAll(strings.ReplaceAll(w.exits(0, "git-escrow", "status"), `"`, ""), "asked: Do the work.\n")
			w.exits(0, "git-escrow", "approve", "--yes", w.theOnly("push", "held").Task)
			w.wantNothingHeld()
			if w.origin.Tip("refs/heads/topic") != w.work.Tip("refs/heads/topic") {
				t.Error("the real remote and the checkout differ")
			}
		})
	}
}

func TestRealAgentsRefreshALoginAndEndWithNothingHeld(t *testing.T) {
	t.Parallel()
	gemini, opencode := geminiAgent, opencodeAgent
	opencode.args, opencode.reply = []string{"opencode", "run", "Do the work."}, replyToOpencodeAsOpenAI
	gemini.files = testrepos.Files{".gemini/settings.json": `{"security": {"auth": {"selectedType": "oauth-personal"}}}`}
	for login, agent := range map[string]realAgent{
		`.claude/.credentials.json: {"claudeAiOauth": {"accessToken": "@KEY", "refreshToken": "@REFRESH", "expiresAt": 1000,
			"scopes": ["user:inference", "user:profile"], "subscriptionType": "max"}}`: claudeAgent,
		`.codex/auth.json: {"auth_mode": "chatgpt", "last_refresh": "2020-01-01T00:00:00Z",
			"tokens": {"id_token": "@KEY", "access_token": "@KEY", "refresh_token": "@REFRESH", "account_id": "a1"}}`: codexAgent,
		`.gemini/oauth_creds.json: {"access_token": "@KEY", "refresh_token": "@REFRESH", "token_type": "Bearer", "expiry_date": 1000}`:                gemini,
		`.local/share/opencode/auth.json: {"openai": {"type": "oauth", "access": "@KEY", "refresh": "@REFRESH", "expires": 1000, "accountId": "a1"}}`: opencode,
	} {
		t.Run(agent.args[0], func(t *testing.T) {
			w, m := newNetworkWorld(t, "", agent.args[0], "node"), &scriptedModel{steps: []string{searchStep}}
			m.access, m.refresh = m.issue(-time.Hour), m.issue(0)
			agent.run(w, m, 0, login)
			name, _, _ := strings.Cut(login, ": ")
			outside, _ := os.ReadFile(filepath.Join(w.home, name))
			if w.wantAll(string(outside), m.access, m.refresh); len(m.issued) != 4 {
				t.Errorf("the login was refreshed %d times, want once", len(m.issued)/2-1)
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
