package config

import (
	"fmt"
	"maps"
	"reflect"
	"strconv"
	"strings"
)

// A Published port is one of a task's that appears on the host, as "3000" or as "8080:3000".
type Published struct{ Host, Task int }

// UnmarshalText reads PORT, or HOST:TASK.
func (p *Published) UnmarshalText(written []byte) error {
	host, task, differs := strings.Cut(string(written), ":")
	if !differs {
		task = host
	}
	for port, number := range map[*int]string{&p.Host: host, &p.Task: task} {
		var err error
		if *port, err = strconv.Atoi(number); err != nil {
			return fmt.Errorf("%q is not a port, or two as in 8080:3000 with this machine's first", written)
		} else if err := CheckPort(*port); err != nil {
			return err
		}
	}
	return nil
}

// MarshalText is String.
func (p Published) MarshalText() ([]byte, error) { return []byte(p.String()), nil }

func (p Published) String() string {
	if p.Host == p.Task {
		return strconv.Itoa(p.Host)
	}
	return fmt.Sprintf("%d:%d", p.Host, p.Task)
}

// Settings returns the grants that are made, by the names of their settings.
func (g Grants) Settings() map[string]any {
	made, value := map[string]any{}, reflect.ValueOf(g)
	for _, field := range reflect.VisibleFields(value.Type()) {
		if list := value.FieldByIndex(field.Index); list.Len() > 0 {
			made[field.Tag.Get("toml")] = list.Interface()
		}
	}
	return made
}

// AddGrants appends grants for a checkout to the operator's settings. After an error they are as they were.
func AddGrants(home Home, checkout string, g Grants) error {
	entry := map[string]any{"path": checkout}
	maps.Copy(entry, g.Settings())
	return addEntry(home, "sandbox.checkouts", entry)
}
