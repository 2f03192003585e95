package model

import (
	"encoding/json"
	"slices"
	"strings"
)

// A conversation is as much of a request as the three APIs have in common.
type conversation struct {
	Tools                     []json.RawMessage
	Messages, Input, Contents []turn
	Request                   *conversation // Code Assist wraps it
}

type turn struct {
	Role           string
	Content, Parts texts
}

// texts is a string, or a list of parts of which some have a text.
type texts []struct{ Text string }

func (t *texts) UnmarshalJSON(encoded []byte) error {
	if *t = make(texts, 1); json.Unmarshal(encoded, &(*t)[0].Text) != nil {
		_ = json.Unmarshal(encoded, (*[]struct{ Text string })(t)) // any other form has no text
	}
	return nil
}

// Prompt returns what the user last wrote in a request, if that asks the model to work. One with no
// tools only makes a title or picks a model. Texts that start with one of context are the agent's own.
func Prompt(body []byte, context []string) (prompt string, asks bool) {
	var c conversation
	_ = json.Unmarshal(body, &c) // a field of another type stays empty
	if c.Request != nil {
		c = *c.Request
	}
	for _, turn := range slices.Concat(c.Messages, c.Input, c.Contents) {
		for _, part := range slices.Concat(turn.Content, turn.Parts) {
			words := strings.TrimSpace(part.Text)
			if turn.Role == "user" && words != "" && !slices.ContainsFunc(context, func(start string) bool { return strings.HasPrefix(words, start) }) {
				prompt = words
			}
		}
	}
	return prompt, len(c.Tools) > 0
}
