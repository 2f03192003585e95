// Package mcp speaks the Model Context Protocol over Streamable HTTP, with
// sessions (2025) and without (2026). It reads a client's messages for the
// policy, words escrow's answers, and is a client itself where none is waiting.
package mcp

import (
	"net/url"
	"slices"
	"strings"

	"example.com/git-escrow/internal/config"
)

// A Server is one that the user trusts to say which of its tools only read.
type Server struct {
	Name string       `json:"name"`
	URL  config.Place `json:"url"`
	// Query is what each request must repeat, since it may choose a project or a read-only mode.
	Query url.Values `json:"-"`
}

// ServerAt returns the server at a URL, and whether that is the URL of one host.
func ServerAt(name, address string) (Server, bool) {
	u, err := url.Parse(strings.TrimSpace(address))
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" || strings.Contains(u.Host, "*") {
		return Server{}, false
	}
	s := Server{Name: name, URL: config.PlaceOf(u), Query: u.Query()}
	if name == "" {
		s.Name = s.URL.Authority()
	}
	return s, true
}

func (s Server) isAt(place config.Place) bool {
	return s.URL.Covers(place) && s.URL.Path == place.Path
}

// Access is how a task reaches its MCP servers.
type Access struct {
	Servers []Server
	Logins  []Logins
}

// Find returns the server that a URL is for, or nil.
func (a Access) Find(u *url.URL) *Server {
	query := u.Query()
	for i, s := range a.Servers {
		same := s.isAt(config.PlaceOf(u))
		for name, values := range s.Query {
			same = same && slices.Equal(values, query[name])
		}
		if same {
			return &a.Servers[i]
		}
	}
	return nil
}

// Places returns where the servers are.
func (a Access) Places() (places config.Places) {
	for _, s := range a.Servers {
		places = append(places, s.URL)
	}
	return places
}
