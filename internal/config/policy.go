package config

// Policy holds the settings that tune the rules.
type Policy struct {
	ProtectedBranches []string `toml:"protected_branches" doc:"Globs of branches that an agent changes only with approval, besides the default branch."`
}
