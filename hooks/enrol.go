package hooks

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"

	"example.com/git-escrow/internal/config"
	"example.com/git-escrow/internal/text"
)

var forgeSection = regexp.MustCompile(`(?m)^[ \t]*\[[ \t]*forge[ \t]*\].*\n`)

// Enrol adds approvers and agents to the settings file, unless it has them
// already. The rest of the file stays as it was written. Where there is none,
// it makes one, so that a hook can tell the defaults from lost settings.
func Enrol(home config.Home, approvers []config.Approver, agents []string) error {
	settings, err := config.Load(home)
	if err != nil {
		return err
	}
	saved, err := os.ReadFile(home.File())
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	before := string(text.Normalize(saved))
	if before != "" && !strings.HasSuffix(before, "\n") {
		before += "\n"
	}
	file := withAgents(before, settings.Forge.Agents, agents)
	for _, a := range approvers {
		if !slices.ContainsFunc(settings.Approval.Approvers, func(b config.Approver) bool {
			return a.Name == b.Name && strings.TrimSpace(a.Key) == strings.TrimSpace(b.Key)
		}) {
			file += "\n[[approval.approvers]]\n" + setting("name", a.Name) + setting("key", a.Key)
		}
	}
	if file == before && exists(home.File()) {
		return nil
	}
	if err := config.Decode(home.File(), []byte(file), config.Default()); err != nil {
		return fmt.Errorf("cannot add to %s as it is laid out; list them in forge.agents and approval.approvers yourself", home.File())
	}
	return replaceFile(home.File(), []byte(strings.TrimLeft(file, "\n")), 0o600)
}

// agentList matches a list of agents on one line, as withAgents writes it.
var agentList = regexp.MustCompile(`(?m)^[ \t]*agents[ \t]*=[ \t]*\[.*\][ \t]*\n`)

func withAgents(file string, listed, agents []string) string {
	all := slices.Clone(listed)
	for _, agent := range agents {
		if !slices.Contains(all, agent) {
			all = append(all, agent)
		}
	}
	section := forgeSection.FindStringIndex(file)
	switch {
	case len(all) == len(listed):
		return file
	case section == nil:
		return file + "\n[forge]\n" + setting("agents", all)
	}
	head, rest := file[:section[1]], file[section[1]:]
	if list := agentList.FindStringIndex(rest); list != nil && len(listed) > 0 {
		return head + rest[:list[0]] + setting("agents", all) + rest[list[1]:]
	}
	return head + setting("agents", all) + rest
}

func setting(key string, value any) string {
	line, _ := toml.Marshal(map[string]any{key: value}) // strings always have a form in TOML
	return string(line)
}
