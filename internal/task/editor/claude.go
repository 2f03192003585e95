package editor

import (
	"fmt"
	"strings"
)

// Claude is the stream of JSON between Claude Code and its extension for VS Code.
var Claude Protocol = claude{}

type claude struct{}

const controlRequest = "control_request"

func requestOf(m message) (request message, subtype string) {
	request, _ = m["request"].(message)
	return request, fmt.Sprint(request["subtype"])
}

// fromAgent lets the agent ask for permission. Its other requests call the
// editor's tools and hooks, or ask for its tokens.
func (claude) fromAgent(m message, e Ends) (on, back message) {
	if response, _ := m["response"].(message); m["type"] == "control_response" {
		// A reply can carry requests that are still open.
		for name, field := range response {
			if requests, isList := field.([]any); isList && strings.HasPrefix(name, "pending_") {
				response[name] = permissionsOnly(requests)
			}
		}
	}
	if _, isText := m["type"].(string); !isText {
		return nil, nil
	}
	if _, subtype := requestOf(m); m["type"] == controlRequest && subtype != "can_use_tool" {
		e.Say("refused the agent's call of %.100q in the editor", subtype)
		return nil, controlFailure(m, refusal(subtype))
	}
	return m, nil
}

func permissionsOnly(requests []any) []any {
	kept := []any{}
	for _, item := range requests {
		m, _ := item.(message)
		if _, subtype := requestOf(m); subtype == "can_use_tool" {
			kept = append(kept, m)
		}
	}
	return kept
}

func (claude) fromEditor(m message, _ Ends) (on, back message) {
	if m["type"] != controlRequest {
		return m, nil
	}
	switch request, subtype := requestOf(m); {
	case subtype == "initialize":
		delete(request, "hooks")
		delete(request, "sdkMcpServers")
	case subtype == "mcp_set_servers":
		request["servers"] = message{}
	case strings.Contains(subtype, "authenticate"), strings.Contains(subtype, "oauth"):
		return nil, controlFailure(m, signInOutside)
	}
	return m, nil
}

func controlFailure(m message, why string) message {
	return message{"type": "control_response", "response": message{"subtype": "error", "request_id": m["request_id"], "error": why}}
}
