// Package forgetest has stand-ins for GitHub and GitLab on loopback. They serve a
// real repository with git, and only those routes, parameters and fields that
// the forges' published API descriptions have. Any other request fails the test.
package forgetest

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/cgi"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"example.com/git-escrow/testrepos"
)

// Object is a JSON object.
type Object = map[string]any

// Users are the accounts, by their ids less one. The first is the token's.
var Users = []string{"escrow", "author", "ann", "ben", "stranger"}

// A Forge has one repository, team/app, with the sample project. Change its fields only between calls.
type Forge struct {
	Kind, URL, TokenFile string
	Origin, Work         *testrepos.Repo

	Pulls    []*Pull
	Statuses map[string]Object   // by commit, the last that was set
	Lists    map[string][]Object // what was created, by the last name of its route
	Settings Object
	Writes   int
	Refuses  string // requests whose path has this get 403

	t     *testing.T
	mu    sync.Mutex
	mux   *http.ServeMux
	clock time.Time
}

// A Pull is an open pull request.
type Pull struct {
	Number       int
	Head, Base   string
	Author       string
	Comments     []Object
	reviews      []review
	pushes, base []change
}

type review struct {
	change
	approves bool
}

type change struct {
	by, head string
	at       time.Time
}

// Start starts a forge of the kind github or gitlab.
func Start(t *testing.T, kind string) *Forge {
	dir, token := t.TempDir(), rand.Text()
	f := &Forge{
		Kind: kind, TokenFile: filepath.Join(dir, "token"), Statuses: map[string]Object{}, Lists: map[string][]Object{}, Settings: Object{},
		t: t, mux: http.NewServeMux(), clock: time.Now(),
	}
	f.Origin, f.Work = testrepos.NewProject(t, dir)
	git, err := exec.LookPath("git")
	if err == nil {
		err = os.WriteFile(f.TokenFile, []byte(token), 0o600)
	}
	if err != nil {
		t.Fatal(err)
	}
	backend := http.StripPrefix("/team/app.git", &cgi.Handler{Path: git, Args: []string{"http-backend"}, Stderr: io.Discard, Env: []string{
		"GIT_PROJECT_ROOT=" + f.Origin.Dir, "GIT_HTTP_EXPORT_ALL=1", "REMOTE_USER=escrow",
	}})
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		f.mu.Lock()
		defer f.mu.Unlock()
		_, route := f.mux.Handler(r)
		switch {
		case strings.HasPrefix(r.URL.Path, "/team/app.git/"):
			backend.ServeHTTP(w, r)
		case r.Header.Get("Authorization") != "Bearer "+token:
			http.Error(w, `{"message": "Bad credentials"}`, http.StatusUnauthorized)
		case f.Refuses != "" && strings.Contains(r.URL.Path, f.Refuses):
			http.Error(w, `{"message": "Forbidden"}`, http.StatusForbidden)
		case route == "":
			t.Errorf("%s has no route %s %s", kind, r.Method, r.URL)
		case kind == "github" && os.Getenv(DescriptionVariable) != "":
			f.described(w, r)
		default:
			f.mux.ServeHTTP(w, r)
		}
	}))
	t.Cleanup(server.Close)
	f.URL = server.URL + "/team/app"
	map[string]func(){"github": f.github, "gitlab": f.gitlab}[kind]()
	return f
}

// A call is one request.
type call struct {
	*http.Request
	body Object
	pull *Pull
}

// route adds one, with the names that its query or body may have. A name that ends in ! is required.
// An answer of nil is 404, and a list comes two entries to a page.
func (f *Forge) route(pattern, parameters string, answer func(call) any) {
	f.mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
		c, query := call{Request: r, body: Object{}}, r.URL.Query()
		if r.Method != http.MethodGet {
			f.Writes++
			_ = json.NewDecoder(r.Body).Decode(&c.body) // a required name is then missed
		}
		given, known := slices.AppendSeq(slices.Collect(maps.Keys(query)), maps.Keys(c.body)), strings.Fields(parameters)
		for _, name := range known {
			if required, is := strings.CutSuffix(name, "!"); is && !slices.Contains(given, required) {
				f.t.Errorf("%s lacks %s", pattern, required)
			}
		}
		for _, name := range given {
			if !slices.Contains(known, name) && !slices.Contains(known, name+"!") && name != "page" && name != "per_page" {
				f.t.Errorf("%s does not take %s", pattern, name)
			}
		}
		if i := slices.IndexFunc(f.Pulls, func(p *Pull) bool { return strconv.Itoa(p.Number) == r.PathValue("n") }); i >= 0 {
			c.pull = f.Pulls[i]
		}
		result := answer(c)
		if all, isList := result.([]Object); isList {
			cursor := map[bool]string{false: "page", true: "after"}[slices.Contains(known, "after")]
			page, _ := strconv.Atoi(query.Get(cursor))
			start := min(2*max(page-1, 0), len(all))
			if result = append([]Object{}, all[start:min(start+2, len(all))]...); start+2 < len(all) {
				query.Set(cursor, strconv.Itoa(max(page, 1)+1))
				w.Header().Set("Link", fmt.Sprintf(`<http://%s%s?%s>; rel="next"`, r.Host, r.URL.EscapedPath(), query.Encode()))
			}
		} else if result == nil {
			w.WriteHeader(http.StatusNotFound)
		}
		_ = json.NewEncoder(w).Encode(result)
	})
}

// collection adds the routes that list and create the things at a path.
func (f *Forge) collection(path, parameters string, shape func(Object) Object) {
	name := path[strings.LastIndex(path, "/")+1:]
	f.route("GET "+path, "", func(call) any { return f.Lists[name] })
	f.route("POST "+path, parameters, func(c call) any {
		c.body["id"] = len(f.Lists[name]) + 1
		f.Lists[name] = append(f.Lists[name], shape(c.body))
		return c.body
	})
}

func (f *Forge) user(login string) Object {
	return Object{"id": slices.Index(Users, login) + 1, map[string]string{"github": "login", "gitlab": "username"}[f.Kind]: login}
}

func (f *Forge) set(c call) any {
	maps.Copy(f.Settings, c.body)
	return f.Settings
}

func (f *Forge) file(c call) any {
	if _, found := f.Origin.Try("cat-file", "-e", c.FormValue("ref")+":"+c.PathValue("path")); !found {
		return nil
	}
	return Object{}
}

func (f *Forge) tick(by, head string) change {
	f.clock = f.clock.Add(time.Minute)
	return change{by, head, f.clock}
}

// Open opens a pull request of author's into main, from the checkout's head.
func (f *Forge) Open() *Pull {
	p := &Pull{Number: len(f.Pulls) + 1, Base: "main", Author: "author"}
	f.Pulls = append(f.Pulls, p)
	f.Push(p, "author")
	return p
}

// Push makes the checkout's head that of a pull request.
func (f *Forge) Push(p *Pull, by string) {
	p.Head = f.Work.Git("rev-parse", "HEAD")
	p.pushes = append(p.pushes, f.tick(by, p.Head))
	f.Work.Git("push", "--quiet", "--force", "origin", fmt.Sprintf("HEAD:refs/%s/%d/head", map[string]string{"github": "pull", "gitlab": "merge-requests"}[f.Kind], p.Number))
}

// Review approves a pull request's head, or takes that back.
func (f *Forge) Review(p *Pull, by string, approves bool) {
	p.reviews = append(p.reviews, review{f.tick(by, p.Head), approves})
}

// Retarget records that a pull request had another base until now.
func (f *Forge) Retarget(p *Pull) { p.base = append(p.base, f.tick(p.Author, p.Head)) }

// Comment adds a comment, and returns it.
func (f *Forge) Comment(p *Pull, by string, body any) Object {
	comment := Object{"id": 100*p.Number + len(p.Comments), "body": body, map[string]string{"github": "user", "gitlab": "author"}[f.Kind]: f.user(by)}
	p.Comments = append(p.Comments, comment)
	return comment
}

func (f *Forge) addComment(c call) any { return f.Comment(c.pull, Users[0], c.body["body"]) }

func (f *Forge) editComment(c call) any {
	for _, p := range f.Pulls {
		for _, comment := range p.Comments {
			if fmt.Sprint(comment["id"]) == c.PathValue("id") {
				comment["body"] = c.body["body"]
				return comment
			}
		}
	}
	return nil
}

func (f *Forge) setStatus(c call, commit, key string, states ...string) any {
	if !slices.Contains(states, fmt.Sprint(c.body[key])) {
		f.t.Errorf("%s has no state %v", f.Kind, c.body[key])
	}
	f.Statuses[commit] = c.body
	return c.body
}

// State returns what the check on a commit says, in GitHub's words.
func (f *Forge) State(commit string) string {
	state, _ := f.Statuses[commit]["state"].(string)
	status, _ := f.Statuses[commit]["status"].(string)
	return strings.NewReplacer("passed", "success", "failed", "failure").Replace(state + status)
}

func each[T any](all []T, shape func(T) Object) []Object {
	objects := []Object{}
	for _, one := range all {
		objects = append(objects, shape(one))
	}
	return objects
}
