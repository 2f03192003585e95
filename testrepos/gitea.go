package testrepos

import (
	"bytes"
	"crypto/rand"
	"encoding/json"
	"io"
	"net"
	"net/http"
	"net/url"
	"path/filepath"
	"time"
)

// A Gitea is a real Gitea on loopback. It takes seconds to start, so subtests
// should share one, each with a repository of its own.
type Gitea struct {
	*Account
	URL   string // such as http://127.0.0.1:3000
	Repos string // the folder that holds OWNER/NAME.git
	Admin *GiteaUser
}

// A GiteaUser is an account on a Gitea, with a token of full scope.
type GiteaUser struct {
	Name, Password, Token string

	gitea *Gitea
}

const giteaSettings = `RUN_USER = %[1]s
WORK_PATH = %[2]s
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = %[3]s
ROOT_URL = http://127.0.0.1:%[3]s/
DISABLE_SSH = true
OFFLINE_MODE = true
LFS_START_SERVER = true
[database]
DB_TYPE = sqlite3
SQLITE_JOURNAL_MODE = WAL
SQLITE_TIMEOUT = 60000
[security]
INSTALL_LOCK = true
PASSWORD_HASH_ALGO = pbkdf2_v1
[oauth2]
JWT_SIGNING_ALGORITHM = ES256
[cron.update_checker]
ENABLED = false
[picture]
DISABLE_GRAVATAR = true
ENABLE_FEDERATED_AVATAR = false
[actions]
ENABLED = false
[indexer]
ISSUE_INDEXER_TYPE = db
[webhook]
ALLOWED_HOST_LIST = loopback
[migrations]
ALLOW_LOCALNETWORKS = true
[log]
LEVEL = Warn
`

// StartGitea starts a Gitea that ends with the test, or skips the test if there
// is no gitea on PATH. Under root it runs as nobody.
func StartGitea(t Tester) *Gitea {
	t.Helper()
	program := Need(t, "gitea")
	address := FreeAddress(t)
	_, port, _ := net.SplitHostPort(address)
	g := &Gitea{Account: NewAccount(t, true), URL: "http://" + address}
	g.Repos = filepath.Join(g.Home, "data", "gitea-repositories")
	g.Env = append(g.Env, "GITEA_WORK_DIR="+g.Home)
	writeFilef(t, filepath.Join(g.Home, "custom", "conf", "app.ini"), giteaSettings, g.Name, g.Home, port)
	g.Own(t, g.Home)
	StartService(t, g.Command(program, "web"), Listening(address))

	g.Admin = &GiteaUser{Name: "admin", Password: rand.Text(), gitea: g}
	g.Run(t, program, "admin", "user", "create", "--admin", "--username", g.Admin.Name, "--password", g.Admin.Password,
		"--email", "admin@example.com", "--must-change-password=false")
	g.Admin.makeToken(t)
	return g
}

// User adds an ordinary user, whose address is NAME@example.com.
func (g *Gitea) User(t Failer, name string) *GiteaUser {
	t.Helper()
	u := &GiteaUser{Name: name, Password: rand.Text(), gitea: g}
	g.Admin.Must(t, "POST", "/admin/users", map[string]any{
		"username": name, "password": u.Password, "email": name + "@example.com", "must_change_password": false,
	}, nil)
	u.makeToken(t)
	return u
}

// Dir returns the git directory of the repository "OWNER/NAME".
func (g *Gitea) Dir(repo string) string { return filepath.Join(g.Repos, repo+".git") }

func (u *GiteaUser) makeToken(t Failer) {
	t.Helper()
	var token struct{ SHA1 string }
	u.Must(t, "POST", "/users/"+u.Name+"/tokens", map[string]any{"name": "test", "scopes": []string{"all"}}, &token)
	u.Token = token.SHA1
}

// CreateRepo makes an empty private repository that the writers may push to
// as well, and returns "OWNER/NAME".
func (u *GiteaUser) CreateRepo(t Failer, name string, writers ...*GiteaUser) string {
	t.Helper()
	repo := u.Name + "/" + name
	u.Must(t, "POST", "/user/repos", map[string]any{"name": name, "private": true, "default_branch": "main"}, nil)
	for _, writer := range writers {
		u.Must(t, "PUT", "/repos/"+repo+"/collaborators/"+writer.Name, map[string]any{"permission": "write"}, nil)
	}
	return repo
}

// Fill pushes a checkout's main to an empty repository, and waits until Gitea
// has noticed. It does so from a queue. Until then the repository takes no pull
// request, and a fork of it counts as empty too.
func (u *GiteaUser) Fill(t Failer, repo string, work *Repo) {
	t.Helper()
	work.Git("push", "--quiet", u.Remote(repo), "main")
	for deadline := time.Now().Add(5 * time.Minute); time.Now().Before(deadline); time.Sleep(50 * time.Millisecond) {
		var found struct{ Empty bool }
		if u.Must(t, "GET", "/repos/"+repo, nil, &found); !found.Empty {
			return
		}
	}
	t.Fatalf("Gitea still takes %s for empty", repo)
}

// Remote returns the URL of "OWNER/NAME", with the user's token in it.
func (u *GiteaUser) Remote(repo string) string {
	remote, _ := url.Parse(u.gitea.URL + "/" + repo + ".git")
	remote.User = url.UserPassword(u.Name, u.Token)
	return remote.String()
}

// Call sends body, unless it is nil, as JSON to a path below /api/v1.
func (u *GiteaUser) Call(t Failer, method, path string, body any) (status int, reply []byte) {
	t.Helper()
	var encoded bytes.Buffer
	if body != nil {
		Must(t, json.NewEncoder(&encoded).Encode(body))
	}
	request, err := http.NewRequest(method, u.gitea.URL+"/api/v1"+path, &encoded)
	Must(t, err)
	request.Header.Set("Content-Type", "application/json")
	if u.Token == "" {
		request.SetBasicAuth(u.Name, u.Password)
	} else {
		request.Header.Set("Authorization", "token "+u.Token)
	}
	response, err := http.DefaultClient.Do(request)
	Must(t, err)
	defer response.Body.Close()
	reply, err = io.ReadAll(response.Body)
	Must(t, err)
	return response.StatusCode, reply
}

// Must is Call for a request that has to succeed. It decodes the reply into
// result, unless that is nil.
func (u *GiteaUser) Must(t Failer, method, path string, body, result any) {
	t.Helper()
	status, reply := u.Call(t, method, path, body)
	if status/100 != 2 {
		t.Fatalf("%s %s as %s: status %d: %s", method, path, u.Name, status, reply)
	}
	if result != nil {
		Must(t, json.Unmarshal(reply, result))
	}
}
