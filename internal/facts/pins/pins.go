// Package pins finds out whether the ref that an action is bumped to is a release
// of the action's owner. Whoever makes a commit or a tag also writes its dates, so
// a tag's age counts from when escrow first saw it at that commit.
package pins

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/facts/match"
	"example.com/git-escrow/internal/git"
)

// The standings of a ref, as facts.Use has them.
const (
	Released   = "released"
	Young      = "young"
	Moved      = "moved"
	Untagged   = "untagged"
	OffBranch  = "off-branch"
	Unanswered = "unanswered"
)

const (
	// Bucket holds a Sighting for each repository, by its URL.
	Bucket = "action-tags"
	// patience is how long one action's questions may take together.
	patience = 20 * time.Second
)

// A Sighting is every tag that a repository has been seen to have.
type Sighting struct {
	URL  string         `json:"url"`
	Tags map[string]Tag `json:"tags"`
}

// A Tag is a tag as it was last seen.
type Tag struct {
	Object string    `json:"object"`
	Commit string    `json:"commit"`
	Since  time.Time `json:"since,omitzero"` // zero while it is gone
	Moved  bool      `json:"moved,omitempty"`
}

// A Store keeps sightings.
type Store interface {
	Get(ctx context.Context, bucket, key string, into any) (bool, error)
	Put(ctx context.Context, bucket, key string, value any) error
}

// A Checker asks one host. It is for one goroutine at a time.
type Checker struct {
	Host  string // where OWNER/NAME is found
	Age   time.Duration
	Store Store
	Now   time.Time

	seen     map[string]*Sighting // nil where there was no answer
	standing map[[2]string]string
}

var repository = match.Regexp(`^[a-z0-9][\w-]*/[\w-][\w.-]*`)

// Annotate gives a standing to each action that a privileged job asks another ref of.
// A host that does not answer is a fact; an error means that the store failed.
//
// It asks only about repositories that the jobs used before the whole change, and
// sends no ref, so that a proposer cannot carry text out in a question.
func (c *Checker) Annotate(ctx context.Context, in *facts.Input) error {
	if c.Host == "" {
		return nil
	}
	usedBefore := map[string]bool{}
	var bumped []*facts.Use
	for _, change := range in.Changes {
		if change.CI == nil || change.CI.System == "gitlab" {
			continue
		}
		for _, job := range change.CI.Jobs {
			if job.Before == nil || job.After == nil || len(job.Before.Privileges)+len(job.After.Privileges) == 0 {
				continue
			}
			for _, old := range job.Before.Actions {
				usedBefore[old.Name] = usedBefore[old.Name] || change.Net
			}
			for i, use := range job.After.Actions {
				if !slices.ContainsFunc(job.Before.Actions, func(old facts.Use) bool { return old.Name == use.Name && old.Ref == use.Ref }) {
					bumped = append(bumped, &job.After.Actions[i])
				}
			}
		}
	}
	deadline := time.Now().Add(patience)
	for _, use := range bumped {
		name := repository().FindString(use.Name)
		if !usedBefore[use.Name] || name == "" || !strings.HasPrefix(use.Name+"/", name+"/") || use.Pin == "branch" {
			continue
		}
		var err error
		if use.Standing, err = c.standingOf(ctx, deadline, c.Host+"/"+name, use.Ref); err != nil {
			return err
		}
	}
	return nil
}

func (c *Checker) standingOf(ctx context.Context, deadline time.Time, url, ref string) (string, error) {
	if c.seen == nil {
		c.seen, c.standing = map[string]*Sighting{}, map[[2]string]string{}
	}
	if known := c.standing[[2]string{url, ref}]; known != "" {
		return known, nil
	}
	asking, stop := context.WithDeadline(ctx, deadline)
	defer stop()
	if _, asked := c.seen[url]; !asked {
		if c.seen[url] = nil; asking.Err() == nil {
			if tags, err := git.Public(url).Tags(asking); err == nil {
				if c.seen[url], err = note(ctx, c.Store, url, tags, c.Now); err != nil {
					return "", err
				}
			}
		}
	}
	standing, commit := c.seen[url].standingOf(ref, c.Now.Add(-c.Age))
	if standing == Released {
		if on, err := git.Public(url).OnBranch(asking, commit); err != nil {
			standing = Unanswered
		} else if !on {
			standing = OffBranch
		}
	}
	c.standing[[2]string{url, ref}] = standing
	return standing, nil
}

// standingOf says what the tags alone show of a ref, which is an object's id or a tag's name.
func (s *Sighting) standingOf(ref string, ripe time.Time) (standing, commit string) {
	if s == nil {
		return Unanswered, ""
	}
	standing = Untagged
	for name, tag := range s.Tags {
		named := git.IsID(ref) && (tag.Object == ref || tag.Commit == ref) || !git.IsID(ref) && name == ref
		switch {
		case !named || tag.Since.IsZero():
		case !tag.Moved && !tag.Since.After(ripe):
			return Released, tag.Commit
		case !tag.Moved:
			standing = Young
		case standing != Young:
			standing = Moved
		}
	}
	return standing, ""
}

// note adds today's tags to a repository's sighting. A tag that is gone stays on
// record, so that it counts as moved if it comes back elsewhere.
func note(ctx context.Context, store Store, url string, tags map[string]git.Tag, now time.Time) (*Sighting, error) {
	s := &Sighting{URL: url, Tags: map[string]Tag{}}
	if _, err := store.Get(ctx, Bucket, url, s); err != nil {
		return nil, err
	}
	for name, was := range s.Tags {
		if _, kept := tags[name]; !kept {
			was.Since = time.Time{}
			s.Tags[name] = was
		}
	}
	for name, tag := range tags {
		was, known := s.Tags[name]
		if was.Since.IsZero() || was.Commit != tag.Commit {
			was.Since = now.UTC()
		}
		s.Tags[name] = Tag{tag.Object, tag.Commit, was.Since, was.Moved || known && was.Commit != tag.Commit}
	}
	return s, store.Put(ctx, Bucket, url, s)
}

// Watch looks at the tags of repositories again, so that a new one ages before anyone asks for it.
func Watch(ctx context.Context, store Store, urls []string, now time.Time) error {
	var problems []error
	for _, url := range urls {
		asking, stop := context.WithTimeout(ctx, patience)
		tags, err := git.Public(url).Tags(asking)
		if stop(); err == nil {
			_, err = note(ctx, store, url, tags, now)
		}
		problems = append(problems, err)
	}
	return errors.Join(problems...)
}
