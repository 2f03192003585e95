package server

import (
	"net/http"
	"strings"

	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/outbox/proxy"
)

// asAgent lets a request with a good token through, in its agent's turn.
func (s *Server) asAgent(w http.ResponseWriter, r *http.Request, serve func(*Token) error) {
	token, err := s.authenticate(r.Context(), r.Header.Get("Authorization"))
	if err == nil {
		err = s.inTurn(w, r, token.Agent, func() error { return serve(token) })
	}
	if err != nil {
		s.refuse(w, r, err)
	}
}

func (s *Server) inTurn(w http.ResponseWriter, r *http.Request, agent string, serve func() error) error {
	noteAgent(w, agent)
	done, err := s.admit(r.Context(), agent)
	if err != nil {
		return err
	}
	defer done()
	return serve()
}

// serveGit answers with a repository's shadow remote. After an error nothing has been written.
func (s *Server) serveGit(w http.ResponseWriter, r *http.Request, token *Token, name string) (err error) {
	var repo *Repo
	if token.Opens(name) {
		if repo, err = findRepo(r.Context(), s.b.Store(), name); err != nil {
			return err
		}
	}
	if repo == nil && token.Opens(name) {
		return proxy.Refuse(http.StatusNotFound, "there is no repository %q here; the operator adds one with \"git escrow repo add\"", name)
	} else if repo == nil { // the same answer whether or not it exists
		return proxy.Refuse(http.StatusNotFound, "this token is for %s, and not for %q", strings.Join(token.Repos, ", "), name)
	}
	session := repo.Session()
	session.Actor, session.Name, session.Share = facts.Actor{Name: token.Agent, Agent: true}, "the real remote", s.shareOf(token.Agent).git
	if token.task() != "" {
		t, done, err := s.useTask(r.Context(), token)
		if err != nil {
			return err
		}
		defer done()
		session.Task, session.Lineage, session.Wait = token.task(), t.tracker, s.b.Settings().Serve.Wait.Duration
	}
	s.door.Handler(session).ServeHTTP(w, r)
	return nil
}
