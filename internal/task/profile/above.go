package profile

import (
	"path/filepath"
	"slices"

	"example.com/git-escrow/internal/task/sandbox"
)

// Plain returns what a command with no profile sees: the instructions that
// agents commonly read in the folders above a checkout.
func Plain(root string) (sandbox.Spec, error) {
	fields, err := readBuiltin(common)
	if err != nil {
		return sandbox.Spec{}, err
	}
	var names []string
	for _, name := range fields["above"].([]any) {
		names = append(names, name.(string))
	}
	return sandbox.Spec{Mounts: above(root, names)}, nil
}

// above mounts, read-only, what has one of these names in a folder above root.
func above(root string, names []string) (mounts []sandbox.Mount) {
	names = slices.Compact(slices.Sorted(slices.Values(names)))
	for dir := root; dir != filepath.Dir(dir); {
		dir = filepath.Dir(dir)
		for _, name := range names {
			path := filepath.Join(dir, name)
			real, err := filepath.EvalSymlinks(path)
			// A link must not bring in a file of another kind, such as a key.
			if err != nil || filepath.Ext(real) != filepath.Ext(name) || filepath.Ext(name) == "" && filepath.Base(real) != filepath.Base(name) {
				continue
			}
			mounts = append(mounts, sandbox.Mount{Target: path, Source: real, Optional: true})
		}
	}
	return mounts
}
