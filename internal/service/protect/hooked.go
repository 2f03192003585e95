package protect

import (
	"context"
	"slices"

	"example.com/git-escrow/hooks"
	"example.com/git-escrow/internal/config"
)

// ForHooks plans the guard of repositories on this machine. Install puts in the hooks.
// With enrols, it has approvers or agents to add as well.
func ForHooks(ctx context.Context, home config.Home, target *hooks.Target, install func(context.Context) error, enrols bool) (*Plan, error) {
	settings, err := config.Load(home)
	if err != nil {
		return nil, err
	}
	p := &Plan{}
	if slices.ContainsFunc(target.Status(ctx), func(s hooks.Status) bool {
		return s.Fault != nil || s.Setup.Audit || s.Setup.Home != home && !s.NoPushes
	}) {
		p.add(install, "install escrow's hooks in %s, so that every push there is judged, people's too", target.Path)
	} else if enrols {
		p.add(install, "add the approvers and agents to %s", home.File())
	}
	p.approveAtMerge(home, settings)
	if err := hooks.Enforces(settings.Forge); err != nil {
		p.Left = append(p.Left, err.Error()+"; change that in "+home.File())
	}
	if !hooks.SeesAll(target.Forge) && len(settings.Protected) == 0 {
		p.Left = append(p.Left, "this forge's hooks do not know which tags and branches it protects; for each repository, run \"git escrow protect --token-file FILE URL\"")
	}
	return p, nil
}
