package protect

import (
	"bytes"
	"context"
	"embed"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"text/template"

	"github.com/pelletier/go-toml/v2"

	"example.com/git-escrow/internal/config"
	"example.com/git-escrow/internal/git"
	"example.com/git-escrow/internal/service/forge"
)

//go:embed workflows
var workflows embed.FS

// workflowFiles gives, for each forge, pairs of a path and its template. The first runs the check.
var workflowFiles = map[string][][2]string{
	"github": {{".github/workflows/git-escrow.yml", "github.yml"}, {".github/workflows/git-escrow-events.yml", "github-events.yml"}},
	"gitea":  {{".gitea/workflows/git-escrow.yml", "gitea.yml"}, {".github/workflows/git-escrow.yml", ""}, {".forgejo/workflows/git-escrow.yml", ""}},
	"gitlab": {{".gitlab/git-escrow.yml", "gitlab.yml"}},
}

// planWorkflow plans the check without a service. It is not ready while the default
// branch lacks the workflow: a required check that nothing runs would stop every merge.
func (s *setup) planWorkflow(ctx context.Context, gaps []forge.Gap) (ready bool, err error) {
	ready = !slices.ContainsFunc(gaps, func(g forge.Gap) bool { return g.Part == forge.Merges && g.Close != nil })
	for _, file := range workflowFiles[s.entry.Forge] {
		if !ready && file[1] != "github-events.yml" {
			if ready, err = s.repo.HasFile(ctx, s.wanted.Branch, file[0]); err != nil {
				return false, err
			}
		}
	}
	switch {
	case s.Source == "" && !ready:
		return false, fmt.Errorf("nothing would run the check; either set review.url in %s to where the forge reaches \"git escrow serve\", "+
			"or add --source URL@COMMIT, which says where a workflow gets git-escrow", s.b.Home().File())
	case s.Source == "" && len(s.added) > 0:
		return false, errors.New("the reviewers are listed where the check runs; to write its workflow anew, add --source URL@COMMIT and name them all")
	case s.Source == "":
		return true, nil
	}
	if err := s.writeWorkflow(); err != nil {
		return false, err
	}
	if !ready {
		s.Left = append(s.Left, fmt.Sprintf("commit the workflow, whose first lines say what it needs, and get it into %q; then run this command again, which makes the check required", s.wanted.Branch))
	}
	return ready, nil
}

func (s *setup) writeWorkflow() error {
	at := strings.LastIndex(s.Source, "@")
	if at < 0 || !git.IsID(s.Source[at+1:]) || !regexp.MustCompile(`^https://[\w.:/~+-]+$`).MatchString(s.Source[:at]) {
		return errors.New("--source is not the HTTPS address of git-escrow's repository, an @, and a commit's full id")
	}
	if s.Checkout == nil || s.Checkout.Root == "" {
		return errors.New("the workflow goes into a checkout of the repository; run this in one")
	}
	settings, err := s.workflowSettings()
	if err != nil {
		return err
	}
	templates, err := template.New("").Delims("<<", ">>").Funcs(template.FuncMap{"indent": indent}).ParseFS(workflows, "workflows/*")
	if err != nil {
		return err
	}
	script, _ := workflows.ReadFile("workflows/check.sh")
	values := map[string]string{"Source": s.Source[:at], "Version": s.Source[at+1:], "Settings": settings, "Script": string(script)}
	for _, file := range workflowFiles[s.entry.Forge] {
		if file[1] == "" {
			continue
		}
		var content bytes.Buffer
		if err := templates.ExecuteTemplate(&content, file[1], values); err != nil {
			return err
		}
		s.write(s.placeOf(file[0]), content.Bytes())
	}
	return nil
}

// placeOf keeps to the folder that Gitea reads now, since it reads only the first that it finds.
func (s *setup) placeOf(path string) string {
	if s.entry.Forge == "gitea" {
		for _, folder := range []string{".forgejo", ".gitea", ".github"} {
			if _, err := os.Stat(filepath.Join(s.Checkout.Root, folder, "workflows")); err == nil {
				return folder + strings.TrimPrefix(path, ".gitea")
			}
		}
	}
	return path
}

func (s *setup) write(path string, content []byte) {
	verb := "write"
	if had, err := os.ReadFile(filepath.Join(s.Checkout.Root, path)); bytes.Equal(had, content) {
		return
	} else if err == nil {
		verb = "replace"
	}
	s.add(func(context.Context) error {
		root, err := os.OpenRoot(s.Checkout.Root) // a link in the checkout leads nowhere else
		if err != nil {
			return err
		}
		defer root.Close()
		return errors.Join(root.MkdirAll(filepath.Dir(path), 0o755), root.WriteFile(path, content, 0o644))
	}, "%s %s in the checkout", verb, path)
}

// workflowSettings returns the workflow's config.toml: this machine's approvers
// and the new ones, and this machine's key as one whose approvals count.
func (s *setup) workflowSettings() (string, error) {
	mine := s.b.Settings()
	file, err := toml.Marshal(map[string]any{
		"protected": []config.Protected{{URL: s.entry.URL, Forge: s.entry.Forge, API: s.entry.API, TokenFile: "token"}},
		"forge":     map[string]any{"agents": mine.Forge.Agents, "trusted_keys": append(slices.Clone(mine.Forge.TrustedKeys), s.localKey())},
		"approval": map[string]any{
			"approvers": slices.Concat(mine.Approval.Approvers, s.added), "quorum": mine.Approval.Quorum, "self_approval": mine.Approval.SelfApproval,
		},
	})
	if bytes.Contains(file, []byte("${{")) {
		return "", errors.New("an approver's or agent's entry has \"${{\", which a workflow would run; change it")
	}
	return string(file), err
}

func indent(spaces int, text string) string {
	var all strings.Builder
	for line := range strings.Lines(text) {
		if line != "\n" {
			all.WriteString(strings.Repeat(" ", spaces))
		}
		all.WriteString(line)
	}
	return strings.TrimRight(all.String(), "\n")
}
