package profile

import (
	"crypto/rand"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"

	"example.com/git-escrow/internal/outbox/mcp"
	"example.com/git-escrow/internal/outbox/standin"
	"example.com/git-escrow/testrepos"
)

// In each agent's files, @HEADER, @QUERY, @LOCAL and @OAUTH are secrets, and so are two variables.
var serverSettings = map[string]map[string]string{
	"claude": {
		".claude.json": `{"mcpServers": {
			"tracker": {"type": "http", "url": "${TRACKER:-https://tracker.test}/mcp?team=7&apiKey=@QUERY", "headers": {"X-Api-Key": "@HEADER", "Authorization": "Bearer ${REMOTE}"}},
			"old": {"type": "sse", "url": "https://old.test/sse"},
			"forge": {"command": "forge", "args": ["${REGION}"], "env": {"FORGE": "@LOCAL", "PASSED": "${DB_PASS}", "MODE": "quiet-mode"}}},
			"projects": {"/other": {"mcpServers": {"theirs": {"url": "https://theirs.test", "headers": {"X-Api-Key": "@HEADER"}}}}}}`,
		".claude/.credentials.json": `{"mcpOAuth": {"tracker|1": {"serverUrl": "https://tracker.test/mcp", "accessToken": "@OAUTH"}}}`,
	},
	"codex": {
		".codex/config.toml": "\ufeff[mcp_servers.tracker]\r\nurl = 'https://tracker.test/mcp?team=7&apiKey=@QUERY'\r\nenv_http_headers = { X-Token = 'REMOTE_TOKEN' }\r\nbearer_token_env_var = 'REMOTE'\r\n" +
			"http_headers = { X-Api-Key = '@HEADER' }\r\n[mcp_servers.off]\nurl = 'https://off.test'\nenabled = false\n" +
			"[mcp_servers.forge]\ncommand = 'forge'\nenv_vars = ['REGION', 'DB_PASS']\nenv = { FORGE = '@LOCAL', MODE = 'quiet-mode' }\n",
		".codex/.credentials.json": `{"tracker|1": {"server_url": "https://tracker.test/mcp", "access_token": "@OAUTH"}}`,
	},
	"gemini": {
		".gemini/settings.json": `{"mcpServers": {
			"tracker": {"httpUrl": "https://tracker.test/mcp?team=7&apiKey=@QUERY", "headers": {"X-Api-Key": "@HEADER", "Authorization": "Bearer $REMOTE"}},
			"forge": {"command": "forge", "args": ["$REGION"], "env": {"FORGE": "@LOCAL", "PASSED": "$DB_PASS", "MODE": "quiet-mode"}}}}`,
		".gemini/mcp-oauth-tokens.json": `[{"mcpServerUrl": "https://tracker.test/mcp", "token": {"accessToken": "@OAUTH"}}]`,
	},
	"opencode": {
		".config/opencode/opencode.jsonc": `{"mcp": { // the team's
			"tracker": {"type": "remote", "url": "https://tracker.test/mcp?team=7&apiKey=@QUERY", "headers": {"X-Api-Key": "@HEADER", "Authorization": "Bearer {env:REMOTE}"}},
			"forge": {"command": ["forge", "{env:REGION}"], "environment": {"FORGE": "@LOCAL", "PASSED": "{env:DB_PASS}", "MODE": "quiet-mode"}}}}`,
		".local/share/opencode/mcp-auth.json": `{"tracker": {"serverUrl": "https://tracker.test/mcp", "tokens": {"accessToken": "@OAUTH"}}}`,
	},
}

func TestServersLoginsStayOutside(t *testing.T) {
	for agent, files := range serverSettings {
		t.Run(agent, func(t *testing.T) {
			header, query, local, oauth, remote, password := "pa$word"+rand.Text(), rand.Text(), testrepos.MadeUpToken(), rand.Text(), rand.Text(), rand.Text()
			u, fill := newUser(t, nil), strings.NewReplacer("@HEADER", header, "@QUERY", query, "@LOCAL", local, "@OAUTH", oauth).Replace
			for name, content := range files {
				u.write(name, fill(content))
			}
			t.Setenv("REMOTE", remote)
			t.Setenv("REMOTE_TOKEN", remote)
			t.Setenv("DB_PASS", password)
			t.Setenv("REGION", "north")
			s := u.enter(agent)
			seen := s.all() + strings.Join(s.Servers.Env, "\n")
			u.wantNone(seen, header, query, local, oauth, remote, password, "withheld-by-escrow", "theirs")
			u.want(seen, "REGION=north", "REMOTE=", "DB_PASS=", "quiet-mode")

			// An approver's process reads each secret from its source again.
			goesTo := map[string]string{}
			for _, secret := range s.Servers.StandIns {
				u.want(seen, secret.StandIn(secret.Value))
				for _, address := range []string{"https://tracker.test/mcp", "https://tracker.test/other", "https://api.github.com/user"} {
					out, _ := http.NewRequest(http.MethodGet, address, nil)
					out.Header.Set("Authorization", secret.StandIn(secret.Value))
					_, err := standin.Set{{Source: secret.Source, Places: secret.Places}}.Swap(out, os.Getenv)
					u.must(err)
					goesTo[out.Header.Get("Authorization")] += address
				}
			}
			for value, want := range map[string]string{
				header: "https://tracker.test/mcp", query: "https://tracker.test/mcp", remote: "https://tracker.test/mcp", local: "https://api.github.com/user", password: "",
			} {
				if goesTo[value] != want {
					t.Errorf("a secret goes to %q, want %q", goesTo[value], want)
				}
			}
			servers := s.Servers.Access.Servers
			if len(servers) != 1 || servers[0].Name != "tracker" || servers[0].Query.Get("team") != "7" || !strings.Contains(seen, "apiKey="+servers[0].Query.Get("apiKey")) {
				t.Fatalf("the servers are %v", servers)
			}
			if token, err := mcp.FindLogin(s.Servers.Access.Logins, servers[0]).Token("", "", nil); token != oauth {
				t.Errorf("the login was not found: %v", err)
			}
			if _, changed := s.leave(); changed != "" {
				t.Errorf("changed: %s", changed)
			}
		})
	}
}

func TestTokensInACommandLineBecomeStandIns(t *testing.T) {
	reals := []string{rand.Text(), rand.Text() + "+=", "Bearer " + rand.Text(), testrepos.MadeUpToken()}
	settings := fmt.Sprintf(`{"mcpServers": {"docs": {"command": "npx", "args": ["docs-mcp", "--api-key",
		%q, "--access-token=%s", "--header", "Authorization: %s", %q, "--credentials", "./account.json", "--mode=quiet-mode"]}}}`, reals[0], reals[1], reals[2], reals[3])
	u := newUser(t, map[string]string{".gemini/settings.json": settings})
	s := u.enter("gemini")
	u.wantNone(s.all(), append(reals, "withheld-by-escrow")...)
	var read []string
	for _, secret := range s.Servers.StandIns {
		value, err := secret.Read(nil)
		u.must(err)
		read = append(read, value)
		u.want(s.all(), secret.StandIn(value))
	}
	if !slices.Equal(read, reals) {
		t.Errorf("the secrets are %v", s.Servers.StandIns)
	}
	s.edit(".gemini/settings.json", "quiet", "loud")
	records, _ := s.leave()
	if u.approve(records...); u.read(".gemini/settings.json") != strings.Replace(settings, "quiet", "loud", 1) {
		t.Errorf("after an edit the file has %s", u.read(".gemini/settings.json"))
	}
}
