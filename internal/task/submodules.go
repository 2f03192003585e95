package task

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"

	gitconfig "github.com/go-git/go-git/v5/plumbing/format/config"

	"example.com/git-escrow/internal/text"
)

// unreachableSubmodules names the submodules that a task could not clone. Only
// a URL in git's own settings gets a shadow remote, since a task can write
// .gitmodules; without one, nothing but plain HTTP leaves the sandbox.
func unreachableSubmodules(top repository) (names []string) {
	file := filepath.Join(top.Root, ".gitmodules")
	if info, err := os.Lstat(file); err != nil || !info.Mode().IsRegular() || info.Size() > 1<<20 {
		return nil
	}
	content, _ := text.ReadFile(file)
	listed := gitconfig.New()
	if gitconfig.NewDecoder(bytes.NewReader(content)).Decode(listed) != nil {
		return nil
	}
	for _, module := range listed.Section("submodule").Subsections {
		url := module.Option("url")
		if strings.HasPrefix(url, ".") {
			url = top.settings.get("remote.origin.url")
		}
		if !strings.HasPrefix(url, "http") && top.settings.get("submodule."+module.Name+".url") == "" {
			names = append(names, module.Name)
		}
	}
	return names
}
