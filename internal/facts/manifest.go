package facts

// A Manifest says what a change does to a file that some tool runs or obeys.
type Manifest struct {
	Role       string  `json:"role" doc:"What the file is to the tools that read it, such as package, lockfile or agent-settings; empty for any other file."`
	Unreadable string  `json:"unreadable" doc:"Why the new content could not be read, if so."`
	Entries    []Entry `json:"entries" doc:"What differs in meaning. Spacing, key order and line ends make no entry."`
	Format     string  `json:"format" doc:"For new binary content, what its first bytes say: media, text, archive, program or unknown."`
}

// An Entry is one difference between the old and the new form of a file.
type Entry struct {
	Kind   string `json:"kind" doc:"What sort of thing differs, such as install-script, dependency, source, host or setting."`
	Name   string `json:"name" doc:"The script, package, host or setting."`
	Status string `json:"status" doc:"added, modified or deleted."`
	Old    string `json:"old" doc:"The start of the old value, where that is safe to show."`
	New    string `json:"new" doc:"The start of the new value, where that is safe to show."`
	Line   int    `json:"line" doc:"The line in the new content; 0 if it is not known."`
}
