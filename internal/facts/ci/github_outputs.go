package ci

import (
	"strings"

	"example.com/git-escrow/internal/facts/script"
)

// An outsider's text, or a download, can reach a script by way of a step's output, a
// job's output and a matrix. Those are followed once all of a file's jobs are read.

// noteOutputs keeps where the outputs that a step's script sets come from.
func (r *jobReader) noteOutputs(step *node, outputs map[string][]string) {
	for key, origins := range outputs {
		if r.outputs == nil {
			r.outputs = map[string][]string{}
		}
		r.outputs[strings.ToLower("steps."+step.get("id").str()+".outputs."+key)] = origins
	}
}

// A source is a context's name or another origin, in the job that uses it.
type source struct {
	job  *jobReader
	name string
}

// behind returns the sources that a value is made from.
func (s source) behind(jobs map[string]*jobReader) (found []source) {
	in, parts := s.job, strings.Split(s.name, ".")
	var names []string
	var holders []*node
	switch isOutput := len(parts) > 3 && parts[2] == "outputs"; {
	case isOutput && parts[0] == "steps":
		step := strings.Join(parts[:3], ".") + "."
		names = set(in.outputs[step+parts[3]], in.outputs[step+"*"])
	case isOutput && parts[0] == "needs" && jobs[parts[1]] != nil:
		in = jobs[parts[1]]
		holders = []*node{in.node.get("outputs", parts[3])}
	case len(parts) > 1 && parts[0] == "matrix":
		matrix := in.node.get("strategy", "matrix")
		if holders = []*node{matrix}; matrix.isMap() {
			holders = []*node{matrix.get(parts[1]), matrix.get("include")}
		}
	}
	for _, holder := range holders {
		if holder != nil && in.spend(holder.weight) {
			for _, text := range holder.texts() {
				names = append(names, in.originsIn(nil, text)...)
			}
		}
	}
	for _, name := range names {
		found = append(found, source{in, name})
	}
	return found
}

// notePassedOn notes each outsider's text and download that ends up pasted into one of the job's scripts.
// A script may have cleaned it on the way, so it is never more than a hold.
func (r *jobReader) notePassedOn(jobs map[string]*jobReader) {
	seen := map[source]bool{}
	for _, pasted := range r.pasted {
		for queue := []source{{r, pasted.name}}; len(queue) > 0 && r.spend(1); queue = queue[1:] {
			next := queue[0]
			if seen[next] {
				continue
			}
			seen[next], queue = true, append(queue, next.behind(jobs)...)
			if host, downloaded := script.DownloadedFrom(next.name); downloaded {
				r.note("untrusted-code", "an output that was downloaded from "+host, pasted.line)
			} else if script.Untrusted(next.name) {
				r.note("untrusted-code", "an output that is made from "+next.name, pasted.line)
			}
		}
	}
}
