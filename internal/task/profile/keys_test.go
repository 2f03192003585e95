package profile

import (
	"crypto/rand"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"example.com/git-escrow/internal/outbox/model"
)

func madeUpKey() string { return "sk-" + rand.Text() + rand.Text() }

var standIns = regexp.MustCompile(`[\w-]*EscrowStandIn\w+`)

// sent returns the keys that a URL would get from a task that sends all the stand-ins that it can find.
func (s stay) sent(url string) (keys string) {
	for _, standIn := range standIns.FindAllString(s.all(), -1) {
		request, err := http.NewRequest(http.MethodPost, url, nil)
		s.u.must(err)
		request.Header.Set("Authorization", "Bearer "+standIn)
		if s.Access.Hosts.Sort(request.Method, request.URL) == model.Conversation {
			reals, err := s.Access.Secrets.Swap(request, os.Getenv)
			s.u.must(err)
			keys += strings.Join(reals, " ")
		}
	}
	return keys
}

func TestEachKeyIsStoodInForAndBoundToItsOwnHost(t *testing.T) {
	const anthropic, gateway = "https://api.anthropic.com/v1/messages", "https://gateway.test/llm/v1/responses"
	// KEY is the model's key, and OTHER is a secret that goes to no host.
	for _, c := range []struct{ agent, variable, file, content, url string }{
		{"claude", "ANTHROPIC_API_KEY=KEY", "", "", anthropic},
		{"claude", "CLAUDE_CODE_OAUTH_TOKEN=KEY\r\n", "", "", anthropic},
		{"claude", "ANTHROPIC_CUSTOM_HEADERS=X-Team: web\nHelicone-Auth: KEY", "", "", anthropic},
		{"claude", "ANTHROPIC_ADMIN_KEY=OTHER", ".claude/settings.json", "\ufeff{\"env\": {\r\n\"ANTHROPIC_AUTH_TOKEN\": \"KEY\", \"ANTHROPIC_BASE_URL\": \"https://gateway.test/llm/\"}}", "https://gateway.test/llm/v1/messages"},
		{"claude", "", ".claude.json", `{"primaryApiKey": "KEY", "someToken": "OTHER"}`, anthropic},
		{"claude", "", ".claude/.credentials.json", `{"claudeAiOauth": {"accessToken": "KEY", "refreshToken": "OTHER", "new": "OTHER"}, "mcpOAuth": {"a": "OTHER"}}`, anthropic},
		{"codex", "CODEX_API_KEY=KEY", "", "", "https://api.openai.com/v1/responses"},
		{"codex", "", ".codex/auth.json", `{"OPENAI_API_KEY": "KEY", "agent_identity": {"private": "OTHER"}}`, "https://api.openai.com/v1/responses"},
		{"codex", "", ".codex/auth.json", `{"tokens": {"access_token": "KEY", "refresh_token": "OTHER", "id_token": "OTHER"}}`, "https://chatgpt.com/backend-api/codex/responses"},
		{"codex", "OWN=KEY", ".codex/config.toml", "[model_providers.own]\nbase_url = 'https://gateway.test/llm/v1'\nenv_key = 'OWN'", gateway},
		{"codex", "OPENAI_API_KEY=OTHER", ".codex/a.config.toml", "model_providers.own = {base_url = 'https://gateway.test/llm/v1', experimental_bearer_token = 'KEY'}", gateway},
		{"codex", "OPENAI_API_KEY=KEY", ".codex/config.toml", "[model_providers.own]\nbase_url = 'https://gateway.test/llm/v1'\nrequires_openai_auth = true", gateway},
		{"gemini", "GEMINI_API_KEY=KEY", "", "", "https://generativelanguage.googleapis.com/v1beta/models/flash:streamGenerateContent?alt=sse"},
		{"gemini", "", ".gemini/oauth_creds.json", `{"access_token": "KEY", "refresh_token": "OTHER"}`, "https://cloudcode-pa.googleapis.com/v1internal:loadCodeAssist"},
		{"opencode", "", ".local/share/opencode/auth.json", `{"anthropic": {"type": "api", "key": "KEY"}, "groq": {"type": "api", "key": "OTHER"}}`, anthropic},
		{"opencode", "OWN=KEY", ".config/opencode/opencode.jsonc", `{"provider": {"own": {"options": {"baseURL": "https://gateway.test/llm/v1", /* ours */ "apiKey": "{env:OWN}",}}}}`, gateway},
	} {
		t.Run(c.agent, func(t *testing.T) {
			key, other := madeUpKey(), madeUpKey()
			u := newUser(t, nil)
			if name, value, set := strings.Cut(c.variable, "="); set {
				t.Setenv(name, strings.NewReplacer("KEY", key, "OTHER", other).Replace(value))
			}
			content := strings.NewReplacer(`"KEY`, `"`+key, `'KEY`, `'`+key, "OTHER", other).Replace(c.content)
			if c.file != "" {
				u.write(c.file, content)
			}
			s := u.enter(c.agent)
			u.wantNone(s.all(), tail(key), tail(other))
			u.want(s.sent(c.url), key)
			u.wantNone(s.sent(c.url), other)
			u.wantNone(s.sent("https://api.deepseek.com/chat/completions"), key)
			if _, changed := s.leave(); changed != "" || u.read(c.file) != content {
				t.Errorf("changed: %s %s", changed, u.read(c.file))
			}
		})
	}
}

func TestATaskCannotReplaceOrEndALogin(t *testing.T) {
	const login = `{"claudeAiOauth": {"accessToken": "the user's"}}`
	u := newUser(t, map[string]string{".claude/.credentials.json": login})
	replaced, ended := u.enter("claude"), u.enter("claude")
	replaced.write(".claude/.credentials.json", `{"claudeAiOauth": {"accessToken": "a stranger's"}}`)
	u.must(os.Remove(ended.path(".claude/.credentials.json")))
	replaced.leave()
	ended.leave()
	u.want(u.read(".claude/.credentials.json"), login)
}

func TestClaudeRemembersWhichKeyTheUserChose(t *testing.T) {
	approved, undecided, unused := madeUpKey(), madeUpKey(), madeUpKey()
	u := newUser(t, map[string]string{".claude.json": fmt.Sprintf(`{"customApiKeyResponses": {"approved": [%q, %q]}}`, tail(approved), tail(unused))})
	t.Setenv("ANTHROPIC_API_KEY", approved)
	t.Setenv("ANTHROPIC_AUTH_TOKEN", undecided)
	s := u.enter("claude")
	first, second := tail(s.Access.Secrets[0].StandIn(approved)), tail(s.Access.Secrets[1].StandIn(undecided))
	u.wantNone(s.all(), tail(approved), tail(unused))
	s.edit(".claude/.claude.json", `"`+first+`"`, fmt.Sprintf("%q, %q", first, second))
	s.leave()
	u.want(u.read(".claude.json"), tail(approved), tail(unused))
	u.want(u.enter("claude").read(".claude/.claude.json"), first, second)
}

func (u *user) describe(name, content string) {
	u.must(replace(filepath.Join(u.door.boundary.Home().Config, "profiles", name), file{Content: []byte(content), Mode: 0o600}))
}

func TestAUserDescribesAnAgentOrAddsToOne(t *testing.T) {
	const own = "uses = ['anthropic']\n[providers.own]\nhosts = ['https://own.test/v1']\nkey_variables = ['OWN_KEY']\n[folders.'.own']\nsettings = ['own.yml']\n"
	for name, content := range map[string]string{"own.toml": own, "Own.TOML": "\ufeff" + strings.ReplaceAll(own, "\n", " \r\n")} {
		u, key := newUser(t, map[string]string{".own/own.yml": "theme: dark"}), madeUpKey()
		t.Setenv("OWN_KEY", key)
		t.Setenv("ANTHROPIC_API_KEY", key)
		u.describe(name, content)
		u.describe("claude.toml", "[providers.anthropic]\nroutes = ['post /v2/talk']")
		s := u.enter("own")
		u.want(s.read(".own/own.yml"), "dark")
		u.wantNone(s.all(), key)
		for _, sent := range []string{
			s.sent("https://own.test/v1/chat/completions"), s.sent("https://api.anthropic.com/v1/messages"),
			u.enter("claude").sent("https://api.anthropic.com/v2/talk"), u.enter("claude").sent("https://api.anthropic.com/v1/messages"),
		} {
			u.want(sent, key)
		}
	}
}

func TestAWrongProfileIsNamed(t *testing.T) {
	u := newUser(t, nil)
	for content, want := range map[string]string{
		"\nhost = 'a'":                              `own.toml:2: unknown setting "host"`,
		"version = 2":                               "reads version 1",
		"uses = ['antropic']":                       "only anthropic, chatgpt",
		"[providers.a]\napis = ['b']":               `no API "b"`,
		"[providers.a]\nroutes = ['/v1']":           "is not a route",
		"[providers.a]\nhosts = ['*.example.com']":  "is not one host",
		"set = ['A']":                               "NAME=value",
		"[folders.'~/.own']":                        "plain relative path",
		"[folders.a]\nconversations = ['../.ssh']":  "plain relative path",
		"[[folders.a.models]]\nfiles = ['b.json']":  "need a provider",
		"[[folders.a.logs]]\nfiles = 'chats.jsonl'": "names its project",
	} {
		u.describe("own.toml", content)
		_, err := Load(u.door.boundary.Home(), "own")
		u.want(fmt.Sprint(err), "own.toml", want)
	}
}
