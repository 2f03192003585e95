package task

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"strings"

	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/ledger"
	"example.com/git-escrow/policies"
)

// The variables that a task's command gets.
const (
	idVariable      = "ESCROW_TASK"
	addressVariable = "ESCROW_TASK_URL"
)

// A Supervisor is the escrow that runs the task which this process is part of.
type Supervisor struct{ address string }

// Inside returns the supervisor, or nil if this process is in no task.
func Inside() *Supervisor {
	if address := os.Getenv(addressVariable); address != "" {
		return &Supervisor{address}
	}
	return nil
}

// Records returns the task's actions.
func (s *Supervisor) Records(ctx context.Context) (records []*ledger.Record, err error) {
	err = s.ask(ctx, http.MethodGet, statusPath, nil, &records)
	return records, err
}

// Judge returns the verdict of the operator's policy, with no side effect.
func (s *Supervisor) Judge(ctx context.Context, input *facts.Input, repoPolicy map[string][]byte) (facts.Decision, error) {
	var decision facts.Decision
	var wants policies.Wants
	if err := s.ask(ctx, http.MethodPost, wantsPath, verdictRequest{RepoPolicy: repoPolicy}, &wants); err != nil {
		return decision, err
	} else if err := wants.Fill(ctx, input); err != nil {
		return decision, err
	}
	err := s.ask(ctx, http.MethodPost, judgePath, verdictRequest{*input, repoPolicy}, &decision)
	return decision, err
}

// Advice returns what escrow has said of things that the sandbox keeps from the task.
func (s *Supervisor) Advice(ctx context.Context) (lines []string, err error) {
	err = s.ask(ctx, http.MethodGet, advicePath, nil, &lines)
	return lines, err
}

// AdviceAfter returns the advice that is new once a command has ended.
func (s *Supervisor) AdviceAfter(ctx context.Context, e Ending) (lines []string, err error) {
	err = s.ask(ctx, http.MethodPost, advicePath, e, &lines)
	return lines, err
}

// Sign returns the user's signature of a commit object. Key is what git named.
func (s *Supervisor) Sign(ctx context.Context, key string, object []byte) ([]byte, error) {
	var signature []byte
	err := s.ask(ctx, http.MethodPost, signPath+"?key="+url.QueryEscape(key), object, &signature)
	return signature, err
}

func (s *Supervisor) ask(ctx context.Context, method, path string, question, answer any) error {
	body, err := json.Marshal(question)
	if err != nil {
		return err
	}
	request, err := http.NewRequestWithContext(ctx, method, s.address+path, bytes.NewReader(body))
	if err != nil {
		return fmt.Errorf("%s is not an address; unset it", addressVariable)
	}
	client := &http.Client{Transport: &http.Transport{DisableKeepAlives: true}} // with no proxy
	reply, err := client.Do(request)
	if err != nil {
		return fmt.Errorf("the escrow that runs this task does not answer (%w); if the task has ended, unset %s", errors.Unwrap(err), addressVariable)
	}
	defer reply.Body.Close()
	if reply.StatusCode != http.StatusOK {
		said, _ := io.ReadAll(reply.Body)
		return errors.New(strings.TrimSpace(string(said)))
	}
	return json.NewDecoder(reply.Body).Decode(answer)
}
