package editor

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"example.com/git-escrow/internal/task/sandbox"
)

// ACP is the Agent Client Protocol.
var ACP Protocol = acp{}

type acp struct{}

// JSON-RPC's codes.
const noSuchMethod, badParameters = -32601, -32602

// displayMethods are all that an agent may send, besides replies.
var displayMethods = []string{"session/update", "session/request_permission", "$/cancel_request"}

func (acp) fromAgent(m message, e Ends) (on, back message) {
	method, isCall := m["method"]
	if !isCall {
		dropSignIn(m)
		return only(m, "jsonrpc", "id", "result", "error"), nil
	}
	name := fmt.Sprint(method)
	if slices.Contains(displayMethods, name) {
		return only(m, "jsonrpc", "id", "method", "params"), nil
	}
	e.Say("refused the agent's call of %.100q in the editor", name)
	return nil, failure(m, noSuchMethod, refusal(name))
}

// dropSignIn empties every list of ways to sign in. An editor would run the commands in them.
func dropSignIn(value any) {
	switch value := value.(type) {
	case message:
		for name, field := range value {
			switch plain := strings.NewReplacer("_", "", "-", "").Replace(name); {
			case strings.EqualFold(plain, "authMethods"):
				value[name] = []any{}
			case strings.EqualFold(plain, "terminalAuth"):
				delete(value, name)
			default:
				dropSignIn(field)
			}
		}
	case []any:
		for _, item := range value {
			dropSignIn(item)
		}
	}
}

func (acp) fromEditor(m message, e Ends) (on, back message) {
	params, _ := m["params"].(message)
	switch m["method"] {
	case "authenticate", "auth/login":
		return nil, failure(m, noSuchMethod, signInOutside)
	case "initialize":
		// With nothing on offer, an agent uses its own tools.
		for _, name := range []string{"clientCapabilities", "capabilities"} {
			if params[name] != nil {
				params[name] = message{}
			}
		}
	}
	if servers, _ := params["mcpServers"].([]any); len(servers) > 0 {
		e.Say("the editor's MCP servers are not handed to the task, since their settings hold its tokens; name servers in the agent's own settings")
		params["mcpServers"] = []any{}
	}
	delete(params, "additionalDirectories")
	if folder, named := params["cwd"].(string); named {
		real, err := filepath.EvalSymlinks(folder)
		if err != nil || !sandbox.Within(real, e.Root) {
			return nil, failure(m, badParameters, fmt.Sprintf("escrow: this task is for the checkout %q; for %q, have the editor start the agent there", e.Root, folder))
		}
		params["cwd"] = cmp.Or(e.Workspace, e.Root) + strings.TrimPrefix(real, e.Root) // a link to the checkout is not inside
	}
	return m, nil
}

// failure answers a request. A notification gets no answer.
func failure(m message, code int, why string) message {
	id, asks := m["id"]
	if !asks {
		return nil
	}
	return message{"jsonrpc": "2.0", "id": id, "error": message{"code": code, "message": why}}
}
