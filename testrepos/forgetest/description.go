package forgetest

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"sync"
)

// DescriptionVariable names the file with GitHub's OpenAPI description: api.github.com.json of
// the npm package @octokit/openapi. If it is set, every request and answer must fit that.
const DescriptionVariable = "ESCROW_TEST_GITHUB_API"

type description struct {
	Paths      map[string]map[string]*operation
	Components struct {
		Schemas    map[string]*schema
		Parameters map[string]parameter
	}
}

type operation struct {
	Parameters  []parameter
	RequestBody message
	Responses   map[string]message
}

type parameter struct {
	Ref      string `json:"$ref"`
	Name, In string
}

type message struct {
	Content map[string]struct{ Schema *schema }
}

func (m message) json() *schema { return m.Content["application/json"].Schema }

type schema struct {
	Ref                 string `json:"$ref"`
	Type                string
	Enum                []any
	Required            []string
	Items               *schema
	Properties          map[string]*schema
	OneOf, AnyOf, AllOf []*schema
}

var githubDescription = sync.OnceValues(func() (d description, err error) {
	content, err := os.ReadFile(os.Getenv(DescriptionVariable))
	if err == nil {
		err = json.Unmarshal(content, &d)
	}
	return d, err
})

// described serves a request, and fails the test if either side departs from GitHub's description.
func (f *Forge) described(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body) // one that is cut short does not fit
	r.Body = io.NopCloser(bytes.NewReader(body))
	answer := httptest.NewRecorder()
	f.mux.ServeHTTP(answer, r)
	d, err := githubDescription()
	if err == nil {
		err = d.check(r, body, answer)
	}
	if err != nil {
		f.t.Errorf("%s %s does not fit GitHub's description: %v", r.Method, r.URL, err)
	}
	maps.Copy(w.Header(), answer.Header())
	w.WriteHeader(answer.Code)
	_, _ = answer.Body.WriteTo(w)
}

func (d description) check(r *http.Request, body []byte, answer *httptest.ResponseRecorder) error {
	op := d.find(r.Method, strings.TrimPrefix(r.URL.Path, "/api/v3"))
	if op == nil {
		return errors.New("there is no such route")
	}
	for name := range r.URL.Query() {
		if !slices.ContainsFunc(op.Parameters, func(p parameter) bool {
			if p.Ref != "" {
				p = d.Components.Parameters[lastName(p.Ref)]
			}
			return p.In == "query" && p.Name == name
		}) {
			return fmt.Errorf("it takes no %s", name)
		}
	}
	var sent, answered any
	_, _ = json.Unmarshal(body, &sent), json.Unmarshal(answer.Body.Bytes(), &answered) // nil fits only where no body is wanted
	if wanted := op.RequestBody.json(); wanted != nil {
		if err := d.fits("the request", sent, wanted, true); err != nil {
			return err
		}
	}
	for _, status := range []string{"200", "201"} {
		if given := op.Responses[status].json(); given != nil && answer.Code == http.StatusOK {
			return d.fits("the answer", answered, given, false)
		}
	}
	return nil
}

// find returns the operation whose path has the most fixed names. A file's path or a branch may have slashes.
func (d description) find(method, path string) (best *operation) {
	names, most := strings.Split(path, "/"), -1
	for pattern, methods := range d.Paths {
		op, wanted := methods[strings.ToLower(method)], strings.Split(pattern, "/")
		open := strings.HasSuffix(pattern, "/{path}") || strings.HasSuffix(pattern, "/{branch}")
		if op == nil || len(names) < len(wanted) || len(names) > len(wanted) && !open {
			continue
		}
		fixed := 0
		for i, name := range wanted {
			if name == names[i] {
				fixed++
			} else if !strings.HasPrefix(name, "{") {
				fixed = -1
				break
			}
		}
		if fixed > most {
			best, most = op, fixed
		}
	}
	return best
}

// fits checks types, choices and the names of fields. Only a whole value must have the required ones.
func (d description) fits(at string, value any, s *schema, whole bool) (err error) {
	for s.Ref != "" {
		s = d.Components.Schemas[lastName(s.Ref)]
	}
	if choices := slices.Concat(s.OneOf, s.AnyOf); len(choices) > 0 {
		for _, choice := range choices {
			if err = d.fits(at, value, choice, whole); err == nil {
				break
			}
		}
		return err
	}
	if len(s.AllOf) == 1 {
		return d.fits(at, value, s.AllOf[0], whole)
	}
	kinds := "null"
	switch value := value.(type) {
	case string:
		if kinds = "string"; len(s.Enum) > 0 && !slices.Contains(s.Enum, any(value)) {
			return fmt.Errorf("%s cannot be %q", at, value)
		}
	case bool:
		kinds = "boolean"
	case float64:
		kinds = "integer number"
	case []any:
		kinds = "array"
		for i := 0; err == nil && s.Items != nil && i < len(value); i++ {
			err = d.fits(at+"[]", value[i], s.Items, whole)
		}
	case Object:
		kinds, err = "object", d.fieldsFit(at, value, s, whole)
	}
	if err == nil && !strings.Contains(kinds, s.Type) {
		err = fmt.Errorf("%s is %s, and not %s", at, kinds, s.Type)
	}
	return err
}

func (d description) fieldsFit(at string, value Object, s *schema, whole bool) error {
	for _, name := range s.Required {
		if _, has := value[name]; whole && !has {
			return fmt.Errorf("%s lacks %s", at, name)
		}
	}
	for name, field := range value {
		if s.Properties[name] == nil {
			return fmt.Errorf("%s has no field %s", at, name)
		} else if err := d.fits(at+"."+name, field, s.Properties[name], whole); err != nil {
			return err
		}
	}
	return nil
}

func lastName(ref string) string { return ref[strings.LastIndex(ref, "/")+1:] }
