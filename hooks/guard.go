package hooks

import (
	"context"
	"errors"
	"fmt"

	"example.com/git-escrow/internal/boundary"
	"example.com/git-escrow/internal/config"
	forgeapi "example.com/git-escrow/internal/service/forge"
	"example.com/git-escrow/internal/text"
)

// SeesAll reports whether a kind of forge moves no ref without its hooks, and gives no branch rights of its own.
func SeesAll(forge string) bool { return forge == "bare" || forge == "gitolite" }

// Enforces says why hooks with these settings would let a person's merge through, or returns nil.
func Enforces(settings config.Forge) error {
	if settings.Audits() {
		return errors.New("forge.mode is \"audit\", so the hooks stop no merge")
	} else if settings.WarnsPeople() {
		return errors.New("forge.people is \"warn\", so the hooks stop no person's merge")
	}
	return nil
}

// confirmGuard is for the hook that runs now, which will judge the merge too.
func (p *push) confirmGuard(ctx context.Context, of boundary.Deferral) error {
	settings := p.b.Settings()
	if err := Enforces(settings.Forge); err != nil || SeesAll(p.forge.name) {
		return err
	}
	entry := settings.ProtectedRepo(string(p.id))
	if entry == nil {
		return fmt.Errorf("nothing is known to guard the tags of %s; an admin runs \"git escrow protect\" with its address", text.Line(p.name))
	}
	if isGitea(p.forge.name) && len(of.Protected) > 0 {
		return errors.New("this forge's API renames a branch without any hook, so it can become one of protected_branches")
	}
	return forgeapi.Confirm(ctx, *entry, settings.Forge, of.Branch, forgeapi.Tags)
}

// ConfirmGuard returns nil only if the hooks of a repository on this machine work, and would hold a merge or a tag.
func ConfirmGuard(ctx context.Context, gitDir string) error {
	unguarded := fmt.Errorf("no hook of escrow's guards the merges of %s; \"git escrow protect %[1]s\" sets that up", text.Line(gitDir))
	target, err := FindTarget(ctx, gitDir, "")
	if err != nil || !SeesAll(target.Forge) {
		return unguarded
	}
	statuses := target.Status(ctx)
	if len(statuses) != 1 || statuses[0].Fault != nil || statuses[0].Setup.Audit {
		return unguarded
	}
	settings, err := config.Load(statuses[0].Setup.Home)
	if err != nil {
		return err
	}
	return Enforces(settings.Forge)
}
