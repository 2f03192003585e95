package task

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"path/filepath"
	"reflect"
	"time"

	"example.com/git-escrow/internal/boundary"
	"example.com/git-escrow/internal/config"
	"example.com/git-escrow/internal/task/advice"
)

// controlSocket is where a running task's escrow takes grants. No task can reach it.
func controlSocket(home config.Home, task string) string {
	return filepath.Join(home.State, "scratch", task, "control")
}

// takeGrants opens the ports and sockets that a person grants while the task runs.
func (c *confinement) takeGrants() {
	listener, err := atSocket(controlSocket(c.Boundary.Home(), c.task.ID), listenUnix)
	if err != nil {
		return // whoever grants is told that the task does not answer
	}
	c.atEnd(func() { _ = listener.Close() })
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			var grants config.Grants
			failure := ""
			if err = json.NewDecoder(conn).Decode(&grants); err == nil {
				err = c.crossings.open(grants)
			}
			if err != nil {
				failure = err.Error()
			}
			_, _ = json.NewEncoder(conn).Encode(failure), conn.Close()
		}
	}()
}

// crossing returns the grants that a running task can take.
func crossing(g config.Grants) config.Grants {
	return config.Grants{HostPorts: g.HostPorts, Publish: g.Publish, Sockets: g.Sockets}
}

func handOver(home config.Home, task string, g config.Grants) error {
	conn, err := atSocket(controlSocket(home, task), func(name string) (net.Conn, error) { return net.DialTimeout("unix", name, time.Second) })
	failure := ""
	if err == nil {
		defer conn.Close()
		err = errors.Join(conn.SetDeadline(time.Now().Add(10*time.Second)), json.NewEncoder(conn).Encode(crossing(g)), json.NewDecoder(conn).Decode(&failure))
	}
	if err != nil {
		return fmt.Errorf("task %.8s does not answer: it is starting, has ended, or has no sandbox", task)
	} else if failure != "" {
		return fmt.Errorf("in task %.8s, %s", task, failure)
	}
	return nil
}

// AllowTask opens ports and sockets for a running task, until its command ends.
func AllowTask(ctx context.Context, b *boundary.Boundary, id string, g config.Grants) error {
	if !reflect.DeepEqual(g.Settings(), crossing(g).Settings()) {
		return errors.New("a running task can take only ports and sockets; leave out --task to grant the rest from the next task on")
	}
	t, err := b.Ledger().Task(ctx, id)
	if err != nil {
		return err
	}
	for _, path := range g.Sockets {
		if err := advice.Barred(path); err != nil {
			return err
		}
	}
	return handOver(b.Home(), t.ID, g)
}

// Allow adds grants for a checkout to the operator's settings, and opens their ports
// and sockets for its running tasks. It says what became of each of those.
func Allow(ctx context.Context, b *boundary.Boundary, checkout *Checkout, g config.Grants, say func(string, ...any)) error {
	r := newRun(b, Options{Checkout: checkout})
	if err := r.checkNewGrants(g); err != nil {
		return err
	}
	all := r.grants.With(g)
	if err := checkPorts(all); err != nil {
		return err
	}
	if !reflect.DeepEqual(all, r.grants) {
		if err := config.AddGrants(b.Home(), checkout.Root, g); err != nil {
			return err
		}
	}
	say("this checkout's tasks have that from now on; to take it back, remove it from %s", b.Home().File())
	live := crossing(g).Settings()
	for _, t := range Running(ctx, b) {
		if string(t.Checkout) != checkout.Root || !t.Confined {
			continue
		}
		if len(live) < len(g.Settings()) {
			say("task %.8s is running, and gets no variable or folder until it is started again", t.ID)
		}
		if len(live) == 0 {
			continue
		} else if err := handOver(b.Home(), t.ID, g); err != nil {
			say("%v", err)
		} else {
			say("it is open for task %.8s already", t.ID)
		}
	}
	return nil
}
