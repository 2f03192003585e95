package facts

import "example.com/git-escrow/internal/text"

// Outline returns what an auditor's questions need of an input: its commits, and which paths
// it touched. As JSON, that reads as an Input. It is never fit to be judged.
func (in Input) Outline() any {
	type commit struct {
		ID      string `json:"id"`
		Author  string `json:"author"`
		Subject string `json:"subject"`
	}
	type change struct {
		Path      text.Raw `json:"path"`
		Status    string   `json:"status"`
		Net       bool     `json:"net,omitempty"`
		Unscanned bool     `json:"unscanned,omitempty"`
		Secrets   []Secret `json:"secrets,omitempty"` // which keep a diff from being shown
	}
	outline := struct {
		Input
		Commits []commit `json:"commits"`
		Changes []change `json:"changes"`
	}{Input: in}
	for _, c := range in.Commits {
		outline.Commits = append(outline.Commits, commit{c.ID, c.Author, c.Subject})
	}
	seen := map[text.Raw]bool{}
	for _, c := range in.Changes {
		if !seen[c.Path] || c.Net || c.Unscanned || len(c.Secrets) > 0 {
			outline.Changes = append(outline.Changes, change{c.Path, c.Status, c.Net, c.Unscanned, c.Secrets})
		}
		seen[c.Path] = true
	}
	return outline
}
