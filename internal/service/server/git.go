package server

import (
	"fmt"
	"net/http"
	"slices"
	"strings"

	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/ledger"
)

// repoOf returns the repository that a path of smart HTTP or Git LFS is in.
func repoOf(path string) (name string, ok bool) {
	if name, _, ok = strings.Cut(path, ".git/info/lfs/"); ok {
		return RepoKey(strings.TrimPrefix(name, "/")), true
	}
	for _, ending := range []string{"/info/refs", "/git-upload-pack", "/git-receive-pack"} {
		if name, ok = strings.CutSuffix(path, ending); ok {
			return RepoKey(strings.TrimPrefix(name, "/")), true
		}
	}
	return "", false
}

// serveGit lets an agent with a token through to a repository's shadow remote.
func (s *Server) serveGit(w http.ResponseWriter, r *http.Request, name string) {
	user, secret, basic := r.BasicAuth()
	if bearer, ok := strings.CutPrefix(r.Header.Get("Authorization"), "Bearer "); ok {
		secret = bearer
	}
	token, err := findToken(r.Context(), s.b.Store(), secret)
	var repo *Repo
	var revoked bool
	if err == nil && token != nil {
		revoked, err = s.b.Ledger().IsRevoked(r.Context(), ledger.AnAgent, token.Agent)
	}
	if err == nil && token != nil && slices.Contains(token.Repos, name) {
		repo, err = findRepo(r.Context(), s.b.Store(), name)
	}
	switch {
	case err != nil:
		s.log.Error("cannot check a token", "error", err)
		http.Error(w, "escrow: the service cannot read its ledger; its log says why", http.StatusServiceUnavailable)
	case token == nil || basic && user != token.Agent:
		challenge(w, "escrow: that is not this agent's token; the operator makes one with \"git escrow token add\"")
	case token.Expired(s.b.Ledger().Now()):
		challenge(w, "escrow: the token has expired; the operator makes a new one with \"git escrow token add\"")
	case revoked:
		noteAgent(w, token.Agent)
		http.Error(w, "escrow: this agent is revoked; ask the operator", http.StatusForbidden)
	case repo == nil: // the same answer whether or not it exists
		noteAgent(w, token.Agent)
		http.Error(w, fmt.Sprintf("escrow: this token is for %s, and not for %q", strings.Join(token.Repos, ", "), name), http.StatusNotFound)
	default:
		noteAgent(w, token.Agent)
		session := repo.Session()
		session.Actor, session.Name = facts.Actor{Name: token.Agent, Agent: true}, "the real remote"
		s.door.Handler(session).ServeHTTP(w, r)
	}
}

func challenge(w http.ResponseWriter, message string) {
	w.Header().Set("WWW-Authenticate", `Basic realm="git-escrow"`)
	w.Header().Set("LFS-Authenticate", `Basic realm="git-escrow"`)
	http.Error(w, message, http.StatusUnauthorized)
}
