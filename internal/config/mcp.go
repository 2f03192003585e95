package config

import (
	"fmt"
	"strings"
)

// An MCPServer is trusted to say which of its tools only read.
type MCPServer struct {
	URL  string `toml:"url" doc:"Its endpoint for Streamable HTTP. It may be on loopback or a private network."`
	Name string `toml:"name,omitempty" doc:"What people and rules call it. Without this, its host."`
}

func checkMCP(servers []MCPServer) error {
	for _, s := range servers {
		place, err := ParsePlace(s.URL)
		if err != nil || place.Scheme != "http" && place.Scheme != "https" || strings.Contains(place.Host, "*") {
			shown, _, _ := strings.Cut(withoutUser(s.URL), "?")
			return fmt.Errorf("[[mcp]] needs a url such as \"https://mcp.example/mcp\", and %q is not one", shown)
		}
	}
	return nil
}
