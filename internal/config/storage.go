package config

// Attestations says where attestations go.
type Attestations struct {
	Push bool `toml:"push" doc:"Whether they go to refs/escrow/ on the real remote. Turn it off for a host that refuses such refs; they then stay in the ledger."`
}

// Ledger says where the record is kept.
type Ledger struct {
	URL string `toml:"url" doc:"A PostgreSQL URL, for a ledger that several nodes share. Empty means SQLite in the state folder."`
}
