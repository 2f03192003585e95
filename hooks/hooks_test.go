package hooks

import (
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"

	"example.com/git-escrow/attest"
	"example.com/git-escrow/internal/boundary"
	"example.com/git-escrow/internal/config"
	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/git"
	"example.com/git-escrow/internal/ledger"
	"example.com/git-escrow/internal/service/handover"
	"example.com/git-escrow/internal/text"
	"example.com/git-escrow/testrepos"
	"example.com/git-escrow/testrepos/doortest"
)

func TestDoorContract(t *testing.T) {
	doortest.Run(t, func(t *testing.T) doortest.Held {
		origin, mate := testrepos.NewProject(t, t.TempDir())
		home, work := config.HomeAt(t.TempDir()), mate.Clone(origin.Dir, t.TempDir())
		if err := os.WriteFile(home.File(), fmt.Appendf(nil, "[forge]\npush_url = %q\n", origin.Dir), 0o600); err != nil {
			t.Fatal(err)
		}
		b, err := boundary.Open(t.Context(), home)
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { b.Close() })
		b.Register(NewDoor(b))
		id := work.Commit("Tag the release", testrepos.Risky())
		reply := answer(t.Context(), b, handover.Call{
			Hook: preReceive, Forge: "bare", Dir: origin.Dir, UID: os.Getuid(), Env: []string{"GIT_OBJECT_DIRECTORY=" + work.Dir + "/.git/objects"},
			Input: origin.Tip("refs/heads/main") + " " + id + " refs/heads/main\n",
		}, true)
		records, err := b.Ledger().Records(t.Context(), ledger.Filter{})
		if len(records) != 1 {
			t.Fatalf("the hook said %v, and left %d records: %v", reply, len(records), err)
		}
		return doortest.Push(b, records[0], origin, mate, id)
	})
}

func TestWhoPushes(t *testing.T) {
	settings := config.Forge{Agents: []string{"Bot-*", "renovate[bot]"}}
	for _, test := range []struct {
		forge, env string
		want       facts.Actor
	}{
		{"gitea", "GITEA_PUSHER_NAME=dev GITEA_PUSHER_ID=2 GITEA_DEPLOY_KEY_ID=0", facts.Actor{Name: "dev"}},
		{"forgejo", "GITEA_PUSHER_NAME=bot-1", facts.Actor{Name: "bot-1", Agent: true}},
		{"gitea", "GITEA_PUSHER_NAME=admin GITEA_DEPLOY_KEY_ID=4", facts.Actor{Name: "deploy-key-4", Agent: true}},
		{"gitea", "GITEA_PUSHER_NAME=gitea-actions GITEA_PUSHER_ID=-2", facts.Actor{Name: "gitea-actions", Agent: true}},
		{"gitlab", "GL_USER=dev", facts.Actor{Name: "unknown", Agent: true}},
		{"gitlab", "GL_USERNAME=dev GL_ID=user-2", facts.Actor{Name: "dev"}},
		{"gitlab", "GL_USERNAME=project_lead GL_ID=user-2", facts.Actor{Name: "project_lead"}},
		{"gitlab", "GL_USERNAME=project_12_bot_4ffca233 GL_ID=user-3", facts.Actor{Name: "project_12_bot_4ffca233", Agent: true}},
		{"gitlab", "GL_USERNAME=group_7_bot1 GL_ID=user-3", facts.Actor{Name: "group_7_bot1", Agent: true}},
		{"gitlab", "GL_USERNAME=service_account_group_7_ab GL_ID=user-3", facts.Actor{Name: "service_account_group_7_ab", Agent: true}},
		{"gitlab", "GL_USERNAME=dev GL_ID=key-4", facts.Actor{Name: "dev", Agent: true}},
		{"github", "GITHUB_USER_LOGIN=github-actions[bot]", facts.Actor{Name: "github-actions[bot]", Agent: true}},
		{"gitolite", "GL_USER=dev GL_USERNAME=bot-1", facts.Actor{Name: "dev"}},
		{"github", "GITHUB_USER_LOGIN=renovate[bot]", facts.Actor{Name: "renovate[bot]", Agent: true}},
		{"bitbucket", "BB_USER_NAME=dev", facts.Actor{Name: "dev"}},
		{"bare", "USER=someone-else", facts.Actor{Name: "root"}},
	} {
		f, err := forgeNamed(test.forge)
		if got, _ := f.actor(t.Context(), newEnvironment(strings.Fields(test.env)), 0, settings); err != nil || got != test.want {
			t.Errorf("%s with %s: %+v (%v), want %+v", test.forge, test.env, got, err, test.want)
		}
	}
}

// A client can put a line end in a ref's name, and so write lines of its own.
func TestInputIsUpdatesOrNothing(t *testing.T) {
	id, none := strings.Repeat("a", 40), strings.Repeat("0", 40)
	pieces := []string{none + " " + id + " refs/heads/a\n", id + " " + none + " refs/tags/b\n", id + " " + id + " ", id, " ", "\n", "\r", "refs/", "..", "x", "\x00"}
	random := rand.New(rand.NewPCG(1, 2))
	for range 5000 {
		input := ""
		for range random.IntN(7) {
			input += pieces[random.IntN(len(pieces))]
		}
		updates, err := parseUpdates(input, 10)
		if err != nil {
			continue
		}
		if lines := strings.FieldsFunc(input, func(r rune) bool { return r == '\n' }); len(lines) != len(updates) {
			t.Fatalf("%d lines gave %d updates", len(lines), len(updates))
		}
		for _, u := range updates {
			if !git.ValidRef(u.Ref) || u.Old != "" && u.Old != id || u.New != "" && u.New != id {
				t.Fatalf("accepted %+v", u)
			}
		}
	}
	if _, err := parseUpdates(pieces[0]+pieces[1], 1); err == nil || !strings.Contains(err.Error(), "push_refs") {
		t.Errorf("past the limit: %v", err)
	}
}

func TestQuarantineNamesEveryFolderButTheRepositorys(t *testing.T) {
	repo := git.At(t.TempDir())
	if err := os.Mkdir(repo.ObjectDir(), 0o700); err != nil {
		t.Fatal(err)
	}
	got := repo.Quarantine(repo.Dir, "./objects/incoming", `"/a:b \"c\"":`+repo.Dir+"/./objects:/d")
	if want := []string{repo.Dir + "/objects/incoming", `/a:b "c"`, "/d"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestAnApprovalIsForOneRepository(t *testing.T) {
	p := &push{name: "team/app", id: "https://example.com/team/app"}
	for named, want := range map[text.Raw]bool{
		"https://example.com/team/app": true, "ssh://example.com:2222/Team/App": true,
		"https://example.com/other-team/app": false, "https://example.com/team/app2": false, "local:app.git": false,
	} {
		if got := p.isAbout(&attest.Attestation{Predicate: attest.Predicate{Repository: named}}); got != want {
			t.Errorf("%s: %v, want %v", named, got, want)
		}
	}
}

func TestEnrolKeepsTheFileHoweverItWasSaved(t *testing.T) {
	approver := config.Approver{Name: "reviewer", Key: string(attest.NewKey().Public().PEM())}
	for _, saved := range []string{
		"# mine",
		"\uFEFF# mine\r\n[forge]\r\nmode = \"audit\"\r\n",
		"# mine\n[ forge ] # too\nagents = [\"first\"]\n[limits]\npush_refs = 5\n",
	} {
		home := config.HomeAt(t.TempDir())
		if err := os.WriteFile(home.File(), []byte(saved), 0o600); err != nil {
			t.Fatal(err)
		}
		for range 2 {
			if err := Enrol(home, []config.Approver{approver}, []string{"first", "it's"}); err != nil {
				t.Fatalf("%q: %v", saved, err)
			}
		}
		file, _ := os.ReadFile(home.File())
		settings, err := config.Load(home)
		if err != nil || !strings.HasPrefix(string(file), "# mine\n") || len(settings.Approval.Approvers) != 1 || !slices.Equal(settings.Forge.Agents, []string{"first", "it's"}) {
			t.Errorf("%q became %q (%v)", saved, file, err)
		}
	}
}

func TestAPassIsSpentWhateverAttestationCarriesIt(t *testing.T) {
	carrying := func(receipt, nonce string) *attest.Attestation {
		return &attest.Attestation{Predicate: attest.Predicate{Receipt: receipt, Passes: []attest.Pass{{Nonce: nonce}}}}
	}
	if !sameApproval(carrying("one", "a"), carrying("two", "a")) {
		t.Error("a pass that is wrapped anew counts as a new approval")
	}
	if sameApproval(carrying("one", "a"), carrying("two", "b")) {
		t.Error("a new approval counts as spent")
	}
}
