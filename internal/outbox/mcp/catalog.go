package mcp

import (
	"bytes"
	"errors"
	"io"
	"maps"
	"net/http"
	"sync"
	"time"

	"example.com/git-escrow/internal/facts"
)

const (
	listLife  = time.Minute
	mostLists = 100
	mostPages = 100
)

// A Catalog remembers for a while what servers say of their tools. Escrow asks for
// the list itself, since a client may keep one from an earlier run.
type Catalog struct {
	mu    sync.Mutex
	lists map[string]*list
}

type list struct {
	made  time.Time
	tools func() (map[string]facts.Annotations, error)
}

// Annotations returns what the server at a URL says of the tool in the client's
// message. The URL and the headers can each choose other tools, so each has its list.
func (c *Catalog) Annotations(address string, client *Client, volatile func(header string) bool) (facts.Annotations, error) {
	header, key := client.Header.Clone(), bytes.NewBufferString(address+"\n")
	maps.DeleteFunc(header, func(name string, _ []string) bool { return describesMessage(name) || volatile(name) })
	_ = header.Write(key)
	c.mu.Lock()
	if c.lists == nil || len(c.lists) >= mostLists {
		c.lists = map[string]*list{}
	}
	known := c.lists[key.String()]
	if known == nil || time.Since(known.made) > listLife {
		known = &list{time.Now(), sync.OnceValues(client.tools)}
		c.lists[key.String()] = known
	}
	c.mu.Unlock()
	tools, err := known.tools()
	if err != nil {
		c.Forget()
	}
	if said, listed := tools[client.Like.Tool]; listed {
		return said, nil
	}
	return facts.Annotations{Destructive: true, OpenWorld: true}, err
}

// Forget drops every list.
func (c *Catalog) Forget() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.lists = nil
}

func (c *Client) tools() (map[string]facts.Annotations, error) {
	tools := map[string]facts.Annotations{}
	for params, pages := (object{}), 0; pages < mostPages; pages++ {
		var page struct {
			NextCursor string
			Tools      []struct {
				Name        string
				Annotations object
			}
		}
		if err := c.call(ListTools, params, &page); err != nil {
			return nil, err
		}
		for _, tool := range page.Tools {
			hints := tool.Annotations
			said := facts.Annotations{
				Listed: true, ReadOnly: hints["readOnlyHint"] == true && hints["destructiveHint"] != true,
				Idempotent: hints["idempotentHint"] == true, OpenWorld: hints["openWorldHint"] != false,
			}
			said.Destructive = !said.ReadOnly && hints["destructiveHint"] != false
			if earlier, twice := tools[tool.Name]; !twice || earlier.ReadOnly {
				tools[tool.Name] = said
			}
		}
		if params = (object{"cursor": page.NextCursor}); page.NextCursor == "" {
			return tools, nil
		}
	}
	return nil, errors.New("the server's list of tools does not end")
}

// Watch returns a reply's body. The lists are dropped before a client can read in it that one has changed.
func (c *Catalog) Watch(header http.Header, body io.Reader) io.Reader {
	if !Streams(header) {
		return body
	}
	return io.TeeReader(body, &watcher{catalog: c})
}

type watcher struct {
	catalog *Catalog
	recent  []byte
}

func (w *watcher) Write(piece []byte) (int, error) {
	const sign = "list_changed"
	if w.recent = append(w.recent, piece...); bytes.Contains(w.recent, []byte(sign)) {
		w.catalog.Forget()
	}
	w.recent = bytes.Clone(w.recent[max(0, len(w.recent)-len(sign)+1):])
	return len(piece), nil
}
