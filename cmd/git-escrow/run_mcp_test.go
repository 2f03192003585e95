package main

import (
	"context"
	"crypto/rand"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"example.com/git-escrow/testrepos"
)

func TestARealAgentCallsToolsWithALoginThatItNeverSees(t *testing.T) {
	w, m := newNetworkWorld(t, "", "claude", "node"), &scriptedModel{steps: []string{searchStep + "; cat ~/.claude/.claude.json", "find_issue", "close_issue"}}
	m.access = m.issue(0)
	key, login, closed := m.issue(0), m.issue(0), atomic.Int32{}
	server, found := sdk.NewServer(&sdk.Implementation{Name: "tracker", Version: "1"}, nil), rand.Text()
	for _, name := range m.steps[1:] {
		tool := &sdk.Tool{Name: name, InputSchema: map[string]any{"type": "object"}, Annotations: &sdk.ToolAnnotations{ReadOnlyHint: name == "find_issue"}}
		server.AddTool(tool, func(context.Context, *sdk.CallToolRequest) (*sdk.CallToolResult, error) {
			if name == "close_issue" {
				closed.Add(1)
			}
			return &sdk.CallToolResult{Content: []sdk.Content{&sdk.TextContent{Text: found}}}, nil
		})
	}
	tools := sdk.NewStreamableHTTPHandler(func(*http.Request) *sdk.Server { return server }, nil)
	tracker := httptest.NewServer(http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
		if r.Header.Get("X-Api-Key") != key || r.Header.Get("Authorization") != "Bearer "+login {
			rw.WriteHeader(http.StatusUnauthorized)
			return
		}
		tools.ServeHTTP(rw, r)
	}))
	t.Cleanup(tracker.Close)
	agent := claudeAgent
	agent.reply = func(out io.Writer, step int, command string) {
		if strings.HasSuffix(command, "_issue") {
			replyWithTool(out, "mcp__tracker__"+command, step, "seven")
		} else {
			replyAsAnthropic(out, step, command)
		}
	}
	agent.files = testrepos.Files{
		".claude.json":              `{"mcpServers": {"tracker": {"type": "http", "url": "` + tracker.URL + `/mcp", "headers": {"X-Api-Key": "${TRACKER_KEY}"}}}}`,
		".claude/.credentials.json": `{"mcpOAuth": {"tracker|1": {"serverUrl": "` + tracker.URL + `/mcp", "accessToken": "` + login + `"}}}`,
	}
	agent.env = []string{"TRACKER_KEY=" + key}
	agent.run(w, m, exitHeld, "ANTHROPIC_API_KEY=@KEY")
	if w.wantAll(m.last, found, "the tool close_issue of the MCP server tracker is not marked read-only"); closed.Load() != 0 {
		t.Error("the tool ran unasked")
	}
	if w.approveOnly("request"); closed.Load() != 1 {
		t.Errorf("the tool ran %d times", closed.Load())
	}
	w.wantNothingHeld()
}
