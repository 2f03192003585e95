package editor

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func TestWhatPassesBetweenAnEditorAndAnAgent(t *testing.T) {
	root, _ := filepath.EvalSymlinks(t.TempDir())
	link := filepath.Join(t.TempDir(), "link")
	if err := os.Symlink(root, link); err != nil {
		t.Fatal(err)
	}
	type exchange struct {
		by             func(message, Ends) (on, back message)
		line, on, back string // back is a part of the answer
	}
	exchanges := []exchange{
		{ACP.fromAgent, `{"method":"session/update","params":{"n":12345678901234567890}}`, `{"method":"session/update","params":{"n":12345678901234567890}}`, ""},
		{ACP.fromAgent, "\ufeff" + `{"id":1,"result":null}` + "\r", `{"id":1,"result":null}`, ""},
		{ACP.fromAgent, `{"id":1,"Method":"terminal/create","result":{}}`, `{"id":1,"result":{}}`, ""},
		{ACP.fromAgent, `{"method":"terminal/create","method":"session/update"}`, `{"method":"session/update"}`, ""},
		{ACP.fromAgent, `[{"id":1,"method":"terminal/create"}]`, "", ""},
		{ACP.fromAgent, `{"method":"session/update"}{"id":1,"method":"terminal/create"}`, "", ""},
		{ACP.fromAgent, `{"method":"fs/write_text_file"}`, "", ""},
		{ACP.fromAgent, `{"id":1,"result":{"authMethods":[{"type":"terminal"}]}}`, `{"id":1,"result":{"authMethods":[]}}`, ""},
		{ACP.fromAgent, `{"id":1,"error":{"data":[{"auth_methods":[1],"_meta":{"terminal-auth":{}}}]}}`, `{"error":{"data":[{"_meta":{},"auth_methods":[]}]},"id":1}`, ""},
		{ACP.fromEditor, `{"method":"initialize","params":{"capabilities":{"terminal":true}}}`, `{"method":"initialize","params":{"capabilities":{}}}`, ""},
		{ACP.fromEditor, `{"id":1,"method":"authenticate"}`, "", "sign in by"},
		{ACP.fromEditor, `{"id":1,"method":"session/new","params":{"cwd":"/"}}`, "", "this task is for the checkout"},
		{ACP.fromEditor, `{"method":"session/load","params":{"cwd":"` + link + `","mcpServers":[{"env":[]}],"additionalDirectories":["/"]}}`,
			`{"method":"session/load","params":{"cwd":"` + root + `","mcpServers":[]}}`, ""},
		{Claude.fromAgent, `{"request":{"subtype":"can_use_tool"},"type":"control_request"}`, `{"request":{"subtype":"can_use_tool"},"type":"control_request"}`, ""},
		{Claude.fromAgent, `{"request":{"subtype":"mcp_message"},"type":["control_request"]}`, "", ""},
		{Claude.fromAgent, `{"response":{"pending_permission_requests":[{"request":{"subtype":"mcp_message"}}]},"type":"control_response"}`,
			`{"response":{"pending_permission_requests":[]},"type":"control_response"}`, ""},
		{Claude.fromEditor, `{"type":"control_request","request":{"subtype":"initialize","hooks":{},"sdkMcpServers":["a"]}}`, `{"request":{"subtype":"initialize"},"type":"control_request"}`, ""},
		{Claude.fromEditor, `{"type":"control_request","request":{"subtype":"claude_authenticate"}}`, "", "sign in by"},
	}
	for _, method := range []string{"fs/read_text_file", "fs/write_text_file", "terminal/create", "mcp/message", "elicitation/create", "_any"} {
		exchanges = append(exchanges, exchange{ACP.fromAgent, `{"id":"a","method":"` + method + `"}`, "", `"code":-32601`})
	}
	for _, subtype := range []string{"mcp_message", "hook_callback", "oauth_token_refresh", "new"} {
		exchanges = append(exchanges, exchange{Claude.fromAgent, `{"type":"control_request","request_id":"r","request":{"subtype":"` + subtype + `"}}`, "", `"request_id":"r","subtype":"error"`})
	}
	for _, x := range exchanges {
		var on, back strings.Builder
		Ends{Root: root, Say: func(string, ...any) {}}.carry("test", strings.NewReader(x.line+"\n"), x.by, &sender{to: &on}, &sender{to: &back})
		if strings.TrimSpace(on.String()) != x.on || !strings.Contains(back.String(), x.back) || (x.back == "") == json.Valid([]byte(back.String())) {
			t.Errorf("%s\nwent on as %s\nand back as %s", x.line, &on, &back)
		}
	}
}

func TestTheWrapperMeansRun(t *testing.T) {
	for given, want := range map[string]string{
		"git-escrow status": "git-escrow status",
		"/b/git-escrow-claude /e/claude --input-format stream-json": "/b/git-escrow-claude run --profile claude --editor -- /e/claude --input-format stream-json",
		"git-escrow-claude auth status":                             "git-escrow-claude run --profile claude -- claude auth status",
		"git-escrow-claude /e/claude auth login":                    "",
	} {
		if got, err := Unwrap(strings.Fields(given)); !slices.Equal(got, strings.Fields(want)) || (err != nil) != (want == "") {
			t.Errorf("%s: got %s", given, fmt.Sprint(got, err))
		}
	}
}
