package facts

import "context"

// A Trailer is a line such as "Ticket: OPS-7" in the last paragraph of a commit's message.
type Trailer struct {
	Key   string `json:"key" doc:"The word before the colon, in lower case."`
	Value string `json:"value" doc:"The start of what follows it, with secrets masked."`
}

// Content is the text of a change, for a rule that has asked for its path.
type Content struct {
	Added  []AddedLine `json:"added" doc:"The lines that the change adds."`
	Parsed []any       `json:"parsed" doc:"The documents in the new JSON, YAML or TOML file, if a rule parses the path. Only YAML can have several."`
	Unread string      `json:"unread" doc:"Why the content is left out, if it is. The action is then held."`
}

// An AddedLine is one line that a change adds.
type AddedLine struct {
	Line int    `json:"line" doc:"Its number in the new content."`
	Text string `json:"text" doc:"Its text, without the line end, and with secrets masked."`
}

// A Want is a change whose content a rule has asked for.
type Want struct {
	*Change
	Parse bool
}

// A Source sets the Content of changes.
type Source interface {
	Read(ctx context.Context, wanted []Want) error
}
