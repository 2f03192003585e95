package outbox

import (
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"example.com/git-escrow/internal/config"
	"example.com/git-escrow/internal/outbox/proxy"
)

// A Service does for an agent on another machine what a sandbox does for a local one.
type Service struct {
	// Admit is asked before each request, since a connection can outlast its token. Tunnelled
	// means that the request came inside a CONNECT, and so has no login for the proxy.
	Admit func(r *http.Request, tunnelled bool) (done func(), err error)
	// Shadow returns the shadow remote that answers git in the place of one of the session's remotes.
	Shadow func(remote string) http.Handler
}

// Take serves one connection to the proxy, and closes it.
func (p *Proxy) Take(conn net.Conn) { p.arrived.Add(&proxy.Conn{Conn: conn}) }

// authorityOf gives a task at a service the same authority on every node.
func (d *Door) authorityOf(session Session) (*proxy.Authority, error) {
	if session.Service == nil {
		return proxy.NewAuthority(session.Task)
	}
	return proxy.SharedAuthority(session.Task, d.boundary.Secret("the authority of task "+session.Task))
}

func (p *Proxy) admit(r *http.Request, conn *proxy.Conn) (done func(), err error) {
	if p.session.Service == nil {
		return func() {}, nil
	}
	return p.session.Service.Admit(r, conn.Through != nil)
}

// RepositoryOf returns the path of the repository that a path of smart HTTP or Git LFS is in.
func RepositoryOf(path string) (repository string, ok bool) {
	if repository, _, ok = strings.Cut(path, ".git/info/lfs/"); ok {
		return repository, true
	}
	for _, ending := range []string{"/info/refs", "/git-upload-pack", "/git-receive-pack"} {
		if repository, ok = strings.CutSuffix(path, ending); ok {
			return repository, true
		}
	}
	return "", false
}

// serveShadow answers git at a remote's real URL, which the agent's checkout can
// therefore keep. It reports false for any other request.
func (p *Proxy) serveShadow(w http.ResponseWriter, in *http.Request, r *request) bool {
	place := r.Place()
	repository, isGit := RepositoryOf(in.URL.Path)
	if p.session.Service == nil || !isGit {
		return false
	}
	name := p.remotes.Named(config.Place{Scheme: place.Scheme, Host: place.Host, Port: place.Port, Path: repository})
	if name != "" {
		in.Header.Set("X-Forwarded-Proto", place.Scheme)
		p.session.Service.Shadow(name).ServeHTTP(w, in)
	}
	return name != ""
}

// EnvElsewhere is Env for a machine that reaches the proxy at a URL with a login.
func (p *Proxy) EnvElsewhere(at *url.URL, dir string) []string {
	var env []string
	for _, entry := range slices.Concat(p.Env(at.Host, dir), p.mirrors.Variables) {
		switch name, value, _ := strings.Cut(entry, "="); {
		case name == "NODE_OPTIONS" && at.Scheme == "https": // its file speaks no TLS to a proxy
			env = append(env, "NODE_USE_ENV_PROXY=1")
		case name == "GH_REPO": // the checkout's own remotes say that
		case name == "GIT_SSL_CAINFO":
			env = append(env, entry, "GIT_PROXY_SSL_CAINFO="+value)
		case strings.EqualFold(name, "NO_PROXY"):
			env = append(env, entry+","+at.Hostname())
		case value == "http://"+at.Host:
			env = append(env, name+"="+at.String())
		default:
			env = append(env, entry)
		}
	}
	return env
}
