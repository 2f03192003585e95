package protect

import (
	"context"
	"fmt"

	"example.com/git-escrow/internal/config"
)

// A Plan is what protect would change. Making one changes nothing.
type Plan struct {
	Steps []Step
	// Left is what a person has to do before the merge counts as guarded.
	Left []string
	// Notes are what a person should know once it does.
	Notes []string
}

// A Step is one change.
type Step struct {
	What string
	Do   func(context.Context) error
}

func (p *Plan) add(do func(context.Context) error, format string, args ...any) {
	p.Steps = append(p.Steps, Step{fmt.Sprintf(format, args...), do})
}

// Apply makes the changes in order. After an error those before it stay, and a new plan has the rest.
func (p *Plan) Apply(ctx context.Context) error {
	for _, step := range p.Steps {
		if err := step.Do(ctx); err != nil {
			return fmt.Errorf("cannot %s: %w; the changes before that one are made, and the same command goes on from there", step.What, err)
		}
	}
	return nil
}

func (p *Plan) approveAtMerge(home config.Home, settings *config.Config) {
	if !settings.Approval.AtMerge() {
		p.add(func(context.Context) error { return config.SetAtMerge(home) }, "set at = \"merge\" under [approval] in %s", home.File())
	}
}
