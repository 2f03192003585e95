package main

import (
	"fmt"
	"io"
	"net/http"
	"net/http/cgi"
	"os/exec"
	"strings"
	"testing"

	"example.com/git-escrow/testrepos"
)

const pushTopic = "git switch -qc topic; echo more >> README.md; git commit -qam 'Extend the README'; git push -qu origin topic\n"

func TestAPullRequestIsOpenedOnGiteaWithoutTheToken(t *testing.T) {
	t.Parallel()
	w := newTaskWorld(t, "curl", "gitea")
	gitea := testrepos.StartGitea(t)
	dev := gitea.User(t, "dev")
	repo := dev.CreateRepo(t, "widget")
	w.work.Git("remote", "set-url", "origin", dev.Remote(repo))
	dev.Fill(t, repo, w.work)
	w.work.Git("fetch", "origin")
	w.work.Commit("A person's work", testrepos.Files{"notes.txt": "mine\n"})
	w.work.Git("push", "origin", "HEAD:refs/heads/theirs")
	dev.Must(t, "POST", "/repos/"+repo+"/issues", map[string]string{"title": "A question"}, nil)
	w.env = append(w.env, "GITEA_TOKEN="+dev.Token)
	w.write(testrepos.Files{"escrow/config.toml": fmt.Sprintf("[network]\nallow_private = [%q]\n", gitea.URL)})
	w.exits(exitDone, "git-escrow", "credential", "add", "--env", "GITEA_TOKEN", gitea.URL)

	said := w.task(exitHeld, pushTopic+`env; git config --list
		api() { curl -sS --noproxy '' -w "\n$1=%{http_code}\n" -H 'Content-Type: application/json' `+gitea.URL+`/api/v1/repos/`+repo+`/$2 ${3:+-d "$3"}; }
		api read issues
		api issue issues/1/comments '{"body": "Fixed"}'
		api open pulls '{"head": "topic", "base": "main", "title": "Extend the README"}'
		api comment issues/2/comments '{"body": "Ready for review"}'
		api status statuses/$(git rev-parse HEAD) '{"state": "success", "context": "ci"}'
		api variables actions/variables
		api theirs pulls '{"head": "theirs", "base": "main", "title": "Not mine"}'
		api merge pulls/2/merge '{"Do": "merge"}'
		api tag tags '{"tag_name": "v2", "target": "topic"}'
		api file contents/a.txt '{"content": "eAo="}'`)
	w.wantAll(said, "read=200", "open=201", "comment=201", "theirs=403", "(forge-merge)", "(forge-secrets)", "it comments on an issue, and only", "status=403", "tag=403", "file=403")
	var pulls []struct {
		Comments int
		Merged   bool
	}
	var tags []any
	dev.Must(t, "GET", "/repos/"+repo+"/pulls?state=all", nil, &pulls)
	dev.Must(t, "GET", "/repos/"+repo+"/tags", nil, &tags)
	if len(pulls) != 1 || pulls[0].Comments != 1 || pulls[0].Merged || len(tags) > 0 || len(w.listed("request", "denied")) != 3 {
		t.Errorf("Gitea has the pull requests %+v and the tags %v", pulls, tags)
	}
	if strings.Contains(said, dev.Token) || w.command("grep", "-rqF", dev.Token, w.root+"/escrow").Run() == nil {
		t.Error("the token was seen or stored")
	}
}

// serveGitHub answers what gh asks in order to open and comment on a pull request.
func (w *networkWorld) serveGitHub(token string) {
	git, _ := exec.LookPath("git")
	w.mux.Handle("github.test/acme/", http.StripPrefix("/acme", &cgi.Handler{Path: git, Args: []string{"http-backend"}, Env: []string{
		"GIT_PROJECT_ROOT=" + w.root, "GIT_HTTP_EXPORT_ALL=1", "REMOTE_USER=dev",
	}}))
	const pull = `{"id": "P_1", "number": 1, "url": "https://github.test/acme/origin/pull/1", "state": "OPEN", "headRefName": "topic", "baseRefName": "main"`
	w.mux.HandleFunc("POST github.test/api/graphql", func(rw http.ResponseWriter, r *http.Request) {
		query, _ := io.ReadAll(r.Body)
		if r.Header.Get("Authorization") != "Bearer "+token {
			http.Error(rw, `{"message": "Bad credentials"}`, http.StatusUnauthorized)
			return
		}
		for asked, data := range map[string]string{
			"RepositoryInfo": `{"repository": {"id": "R_1", "name": "origin", "owner": {"login": "acme"},
				"defaultBranchRef": {"name": "main"}, "viewerPermission": "WRITE"}}`,
			"_fields":              `{}`,
			"PullRequestForBranch": `{"repository": {"pullRequests": {"nodes": []}, "defaultBranchRef": {"name": "main"}}}`,
			"PullRequestByNumber":  `{"repository": {"pullRequest": ` + pull + `}}}`,
			`{"id":"R_1"}`:         `{"node": {"nameWithOwner": "acme/origin"}}`,
			`{"id":"P_1"}`:         `{"node": {"headRefName": "topic", "headRepository": {"nameWithOwner": "acme/origin"}, "repository": {"nameWithOwner": "acme/origin"}}}`,
			"IssueByNumber":        `{"repository": {"hasIssuesEnabled": true, "issue": {"__typename": "Issue", "id": "I_2", "number": 2}}}`,
			`{"id":"I_2"}`:         `{"node": {"__typename": "Issue"}}`,
			"createPullRequest":    `{"createPullRequest": {"pullRequest": ` + pull + `}}}`,
			"addComment":           `{"addComment": {"commentEdge": {"node": {"url": "https://github.test/acme/origin/pull/1#comment"}}}}`,
		} {
			if strings.Contains(string(query), asked) {
				rw.Header().Set("Content-Type", "application/json")
				fmt.Fprintf(rw, `{"data": %s}`, data)
				return
			}
		}
		w.Errorf("gh asked %s", query)
	})
	w.env = append(w.env, "GIT_SSL_CAINFO="+w.root+"/roots.pem")
	w.work.Git("remote", "set-url", "origin", "https://github.test/acme/origin.git")
}

func TestGhOpensAPullRequestWithoutTheToken(t *testing.T) {
	w, token := newNetworkWorld(t, "", "gh"), testrepos.MadeUpToken()
	w.serveGitHub(token)
	w.env = append(w.env, "GH_ENTERPRISE_TOKEN="+token, "GH_TELEMETRY=false", "GH_NO_UPDATE_NOTIFIER=1")
	w.wantAll(w.task(exitDone, "! gh pr view 1 --json url"), "git escrow credential add github.test")
	w.exits(exitDone, "git-escrow", "credential", "add", "github.test")

	said := w.task(exitDone, pushTopic+`env; gh auth token
		gh pr create --fill
		gh pr comment 1 --body 'Ready for review'
		! gh api -X PUT repos/{owner}/{repo}/contents/a.txt -f content=eAo=`)
	w.wantAll(said, "https://github.test/acme/origin/pull/1\n", "pull/1#comment", "gh: escrow: denied as")
	if w.wantCalls("PUT"); strings.Contains(said, token) || len(w.listed("request", "released")) != 2 {
		t.Errorf("the token was seen, or the writes are not on record:\n%s", said)
	}
	w.wantAll(w.task(exitHeld, "! gh issue comment 2 --body Fixed"), "it comments on an issue, and only")
}

func TestGhFindsTheForgeBehindAMirrorOrAnAlias(t *testing.T) {
	for name, url := range map[string]string{"a mirror": "https://github.test/acme/origin.git", "an SSH alias": "git@Forge-at-work:acme/origin.git"} {
		t.Run(name, func(t *testing.T) {
			w, token := newNetworkWorld(t, "[[credentials]]\nhost = 'github.test'\nenv = 'FORGE'\n", "gh", "ssh"), testrepos.MadeUpToken()
			w.serveGitHub(token)
			w.env = append(w.env, "FORGE="+token)
			// The user's SSH, which has the repository at hand.
			w.write(testrepos.Files{"home/.ssh/config": "Host Forge-at-work\n  HostName github.test\n", "ssh.sh": `eval "${2%% *}" ` + w.origin.Dir})
			w.work.Git("config", "core.sshCommand", "sh "+w.root+"/ssh.sh")
			w.work.Git("config", "ssh.variant", "simple")
			w.work.Git("config", "url."+w.origin.Dir+".insteadOf", "https://github.test/acme/origin.git")
			w.work.Git("remote", "set-url", "origin", url)
			w.wantAll(w.task(exitDone, pushTopic+"gh pr create --fill"), "https://github.test/acme/origin/pull/1\n")
		})
	}
}
