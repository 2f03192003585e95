package facts

// A PolicyFile is the text of a repository's settings or rules, around a net change.
type PolicyFile struct {
	Before string `json:"before" doc:"The text before; empty if it was not a plain file."`
	After  string `json:"after" doc:"The text after; empty if it is not a plain file."`
	Unread bool   `json:"unread" doc:"Whether both are left out, since one is too large or holds a secret."`
}
