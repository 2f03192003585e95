// Package hooks is the door at a forge: the pre-receive and post-receive hooks,
// the advice of a pre-push hook, and their installers.
//
// Pre-receive proposes a push to the boundary, and git itself carries it out.
// So an admitted push counts as released only when post-receive has seen it land.
package hooks

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/user"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"example.com/git-escrow/internal/config"
	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/policies/data"
)

// An environment is the variables that a forge gives a hook.
type environment map[string]string

func newEnvironment(entries []string) environment {
	env := environment{}
	for _, entry := range entries {
		name, value, _ := strings.Cut(entry, "=")
		env[name] = value
	}
	return env
}

// isSet reports whether a variable holds something other than a zero id.
func (e environment) isSet(name string) bool { return e[name] != "" && e[name] != "0" }

// An author says who made the commits of a push.
type author string

const (
	byPusher author = ""
	byEditor author = "edit"  // the forge did, for an edit in its pages or API
	byMerge  author = "merge" // the forge did, and has work of its own to do when they land
)

// A forge is what the hooks need to know of one kind of server.
type forge struct {
	name      string
	pusher    string   // the variable that names the pusher; empty for the system user
	repo      []string // the variables that make up the repository's name
	address   string   // the variable with the forge's public address
	internal  []string // prefixes of the refs that only the forge writes
	prefix    string   // what a line needs to show in the forge's pages
	dropIn    string   // the folder whose NAME.d folders it runs; empty if it has none
	stateless bool     // its hooks have no lasting files

	author func(environment) author
	// robot names a credential that belongs to no person. An error means that it cannot tell.
	robot func(context.Context, environment, config.Forge) (string, error)
}

var gitea = forge{
	name: "gitea", pusher: "GITEA_PUSHER_NAME", repo: []string{"GITEA_REPO_USER_NAME", "GITEA_REPO_NAME"},
	address: "GITEA_ROOT_URL", internal: []string{"refs/pull/"}, dropIn: "hooks",
	author: func(env environment) author {
		switch {
		case env["SSH_ORIGINAL_COMMAND"] != "gitea-internal":
			return byPusher
		case env.isSet("GITEA_PR_ID"):
			return byMerge
		}
		return byEditor
	},
	robot: func(_ context.Context, env environment, _ config.Forge) (string, error) {
		switch {
		case env.isSet("GITEA_DEPLOY_KEY_ID"): // the pusher's name is then the repository's owner
			return "deploy-key-" + env["GITEA_DEPLOY_KEY_ID"], nil
		case strings.HasPrefix(env["GITEA_PUSHER_ID"], "-"): // a built-in user, such as that of Actions
			return env["GITEA_PUSHER_NAME"], nil
		}
		return "", nil
	},
}

var forges = []forge{
	{name: "bare"},
	gitea,
	{name: "gitolite", pusher: "GL_USER", repo: []string{"GL_REPO"}},
	{
		name: "gitlab", pusher: "GL_USERNAME", repo: []string{"GL_PROJECT_PATH"}, prefix: "GL-HOOK-ERR: ", dropIn: "custom_hooks",
		internal: []string{"refs/environments/", "refs/keep-around/", "refs/merge-requests/", "refs/pipelines/", "refs/remotes/", "refs/tmp/"},
		author: func(env environment) author {
			if env["GL_PROTOCOL"] == "web" { // it does not tell an edit from a merge
				return byMerge
			}
			return byPusher
		},
		robot: gitlabDeployKey,
	},
	{name: "github", pusher: "GITHUB_USER_LOGIN", repo: []string{"GITHUB_REPO_NAME"}, internal: []string{"refs/pull/", "refs/__gh__/"}, stateless: true},
	{name: "bitbucket", pusher: "BB_USER_NAME", repo: []string{"BB_PROJECT_KEY", "BB_REPO_SLUG"}, internal: []string{"refs/pull-requests/"}, stateless: true},
}

func forgeNamed(name string) (forge, error) {
	if name = strings.ToLower(name); name == "forgejo" {
		forgejo := gitea
		forgejo.name = name
		return forgejo, nil
	}
	if i := slices.IndexFunc(forges, func(f forge) bool { return f.name == name }); i >= 0 {
		return forges[i], nil
	}
	return forge{}, fmt.Errorf("unknown forge %q; use bare, gitea, forgejo, gitlab, gitolite, github or bitbucket", name)
}

// detectForge names the forge that manages a repository, from the marks it leaves.
func detectForge(gitDir string) string {
	switch {
	case exists(filepath.Join(gitDir, "hooks", "pre-receive.d", "gitea")):
		return "gitea"
	case gitoliteCommon(gitDir) != "":
		return "gitolite"
	case strings.Contains(gitDir, "/@hashed/"):
		return "gitlab"
	}
	return "bare"
}

// gitoliteCommon returns the folder whose hooks gitolite links into every
// repository, or "" if the repository is not gitolite's.
func gitoliteCommon(gitDir string) string {
	target, err := os.Readlink(filepath.Join(gitDir, "hooks", "update"))
	if err != nil || !filepath.IsAbs(target) || !strings.HasSuffix(target, "/.gitolite/hooks/common/update") {
		return ""
	}
	return filepath.Dir(target)
}

func (f forge) isInternal(ref string) bool {
	return slices.ContainsFunc(f.internal, func(prefix string) bool { return strings.HasPrefix(ref, prefix) })
}

func (f forge) madeBy(env environment) author {
	if f.author == nil {
		return byPusher
	}
	return f.author(env)
}

// actor says who pushes. Whoever the forge does not name is an agent, and so
// is a user whose credential may be a robot's: doubt then says why that is not known.
func (f forge) actor(ctx context.Context, env environment, uid int, settings config.Forge) (actor facts.Actor, doubt error) {
	var name string
	if variable := cmp.Or(settings.PusherVariable, f.pusher); variable != "" {
		name = env[variable]
	} else {
		name = userName(uid)
	}
	actor = facts.Actor{Name: cmp.Or(name, "unknown"), Agent: name == "" || settings.IsAgent(name) || f.isBot(name)}
	if f.robot == nil {
		return actor, nil
	}
	switch robot, err := f.robot(ctx, env, settings); {
	case robot != "":
		return facts.Actor{Name: robot, Agent: true}, nil
	case err != nil && !actor.Agent:
		return facts.Actor{Name: name, Agent: true}, err
	}
	return actor, nil
}

// isBot reports whether the forge itself gives a name to accounts of no person.
func (f forge) isBot(name string) bool {
	return slices.ContainsFunc(data.Table("forge_bots"), func(row []string) bool {
		return row[0] == f.name && regexp.MustCompile(`(?i)^(`+row[1]+`)$`).MatchString(name)
	})
}

// repoName returns what the forge calls the repository, such as "team/app".
func (f forge) repoName(env environment, gitDir string) string {
	var parts []string
	for _, variable := range f.repo {
		parts = append(parts, env[variable])
	}
	if len(parts) == 0 || slices.Contains(parts, "") {
		return strings.TrimSuffix(filepath.Base(strings.TrimSuffix(gitDir, "/.git")), ".git")
	}
	name := strings.Join(parts, "/")
	if env["GITEA_REPO_IS_WIKI"] == "true" && !strings.HasSuffix(name, ".wiki") {
		name += ".wiki"
	}
	return name
}

// location returns where clients find the repository: a URL, else the forge's
// name for it, else its folder.
func (f forge) location(env environment, gitDir string, settings config.Forge) string {
	if address := cmp.Or(settings.URL, env[f.address]); address != "" {
		return strings.TrimSuffix(address, "/") + "/" + f.repoName(env, gitDir)
	}
	if len(f.repo) > 0 && env[f.repo[0]] != "" {
		return f.name + ":///" + f.repoName(env, gitDir)
	}
	return gitDir
}

func userName(uid int) string {
	if who, err := user.LookupId(strconv.Itoa(uid)); err == nil {
		return who.Username
	}
	return "uid-" + strconv.Itoa(uid)
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}
