// Package waiting tells whoever asked for some work what it has been waiting for.
package waiting

import (
	"context"
	"sync"
	"time"
)

// patience is how long a wait may be silent.
const patience = 2 * time.Second

type tellKey struct{}

// Telling returns a context under which each long wait gives tell one line.
func Telling(ctx context.Context, tell func(line string)) context.Context {
	return context.WithValue(ctx, tellKey{}, tell)
}

// For begins a wait for what, such as "example.com to answer". Nothing is told once done has returned.
func For(ctx context.Context, what string) (done func()) {
	tell, _ := ctx.Value(tellKey{}).(func(string))
	if tell == nil {
		return func() {}
	}
	told := make(chan struct{})
	timer := time.AfterFunc(patience, func() {
		defer close(told)
		tell("waiting for " + what)
	})
	return sync.OnceFunc(func() {
		if !timer.Stop() {
			<-told
		}
	})
}
