package display

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
)

// A relayed line travels as one line of JSON. The last one has End set and no text.
type relayed struct {
	Text  string `json:"text"`
	Style style  `json:"style,omitempty"`
	End   bool   `json:"end,omitempty"`
	Error string `json:"error,omitempty"`
}

// Relay sends what write prints to out, for Replay on another machine. An error
// of write travels with it.
func Relay(out io.Writer, write func(*Printer) error) error {
	p := NewPrinter(out, false)
	p.relay = json.NewEncoder(p.out)
	last := relayed{End: true}
	if err := write(p); err != nil {
		last.Error = err.Error()
	}
	return errors.Join(p.relay.Encode(last), p.Flush())
}

// Replay prints what Relay sent, and takes it for outside text. Nil means that all of it came.
func (p *Printer) Replay(in io.Reader) error {
	for lines := json.NewDecoder(in); ; {
		var line relayed
		switch err := lines.Decode(&line); {
		case err != nil:
			return fmt.Errorf("the server's answer broke off, so this is not all of it: %w", err)
		case line.Error != "":
			return errors.New(line.Error)
		case line.End:
			return nil
		case !slices.Contains([]style{bold, red, green, yellow, cyan}, line.Style):
			line.Style = plain
		}
		p.line(line.Style, "%s", line.Text)
	}
}

// Gap writes the empty line between two actions.
func (p *Printer) Gap() { p.line(plain, "") }
