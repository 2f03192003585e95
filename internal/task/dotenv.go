package task

import (
	"context"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"example.com/git-escrow/internal/task/lineage"
	"example.com/git-escrow/internal/text"
)

// letsIn reports whether the operator has let a variable in with its real value.
func (c *confinement) letsIn(variable string) bool {
	return slices.ContainsFunc(c.grants.Env, func(glob string) bool { matched, _ := path.Match(glob, variable); return matched })
}

// standIn keeps the secrets of the checkout's .env files outside, so that reading those gives no label.
func (c *confinement) standIn(ctx context.Context, files *lineage.Files) error {
	c.sayUnset(files.Dotenvs())
	variables, err := c.workspace.StandIn(ctx, files.Dotenvs())
	if files.Excuse(c.workspace.IsHarmless); len(variables) > 0 {
		const most = 4
		if len(variables) > most+1 {
			variables = append(variables[:most], text.Count(len(variables)-most, "other"))
		}
		c.Say("in .env files the task has stand-ins for %s; if one must be real inside, run with --env NAME", strings.Join(variables, ", "))
	}
	return err
}

// sayUnset names each variable that this run lets in, and that is neither exported nor in a .env file.
func (c *confinement) sayUnset(dotenvs []string) {
	for _, name := range c.Grants.Env {
		if _, set := os.LookupEnv(name); !set && !strings.ContainsAny(name, "*?[") && !slices.ContainsFunc(dotenvs, func(file string) bool {
			file = filepath.Join(c.Checkout.Root, file)
			if info, err := os.Stat(file); err != nil || !info.Mode().IsRegular() || info.Size() > 1<<20 {
				return false
			}
			content, _ := text.ReadFile(file)
			return strings.Contains(string(content), name)
		}) {
			c.Say("%s is not set here, so the task does not get it; export it first", name)
		}
	}
}
