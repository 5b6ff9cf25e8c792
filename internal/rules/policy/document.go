package policy

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/lubdub-go/lubdub/internal/base/errs"
	"github.com/lubdub-go/lubdub/internal/base/human"
	"github.com/lubdub-go/lubdub/internal/base/limits"
)

type object = map[string]any

// Document returns the stored form: JSON that is also a valid fleet file.
// Equal policies give equal bytes.
func (p *Policy) Document() []byte {
	agents := make(object, len(p.Agents))
	for name, agent := range p.Agents {
		agents[name] = values(agent.Settings())
	}
	return encode(object{PolicyKey: values(p.Settings()), AgentsKey: agents})
}

// Load reads the stored form. It skips keys that it does not know, since a newer
// release may have written them. An empty document means the defaults.
func Load(document []byte) (*Policy, error) {
	p, err := load(document)
	if err != nil {
		return nil, unusable(err)
	}
	return p, nil
}

// SetTimeout returns document with one agent's run timeout changed, or removed
// if it is 0. All else is kept, including keys that this release does not know.
func SetTimeout(document []byte, agent string, timeout time.Duration) ([]byte, error) {
	if err := limits.AgentName(agent); err != nil {
		return nil, err
	}
	if timeout < 0 || timeout > human.MaxDuration {
		return nil, errs.Invalidf("the timeout %s is out of range; give up to 10 years, or 0 for none", timeout)
	}
	root, agents, err := decode(document)
	if err != nil {
		return nil, unusable(err)
	}
	settings, err := section(agents, agent)
	if err != nil {
		return nil, unusable(fmt.Errorf("%s.%w", AgentsKey, err))
	}
	if timeout == 0 {
		delete(settings, timeoutKey)
	} else {
		settings[timeoutKey] = formatSeconds(timeout)
		agents[agent] = settings
		root[AgentsKey] = agents
	}
	return encode(root), nil
}

// unusable does not wrap: what is stored is no fault of the caller's input.
func unusable(cause error) error {
	return fmt.Errorf("the stored policy is unusable: %s; replace it with `lubdub apply FILE`", cause.Error())
}

func load(document []byte) (*Policy, error) {
	root, agents, err := decode(document)
	if err != nil {
		return nil, err
	}
	p := Default()
	if err := assign(root, PolicyKey, p.Settings()); err != nil {
		return nil, err
	}
	if len(agents) > 0 {
		p.Agents = make(map[string]Agent, len(agents))
	}
	for name := range agents {
		var agent Agent
		if err := assign(agents, name, agent.Settings()); err != nil {
			return nil, fmt.Errorf("%s.%w", AgentsKey, err)
		}
		p.Agents[name] = agent
	}
	return p, nil
}

// assign fills settings from the section that parent has under key.
func assign(parent object, key string, settings []Setting) error {
	stored, err := section(parent, key)
	if err != nil {
		return err
	}
	for _, s := range settings {
		switch value := stored[s.Key]; {
		case value == nil:
		case s.Add != nil:
			if err := assignNamed(stored, s); err != nil {
				return fmt.Errorf("%s.%w", key, err)
			}
		case s.Nested != nil:
			if err := assign(stored, s.Key, s.Nested); err != nil {
				return fmt.Errorf("%s.%w", key, err)
			}
		default:
			if err := s.Set(value); err != nil {
				return fmt.Errorf("%s.%s: %w", key, s.Key, err)
			}
		}
	}
	return nil
}

// assignNamed is assign for a section whose keys are users' own names.
func assignNamed(parent object, group Setting) error {
	stored, err := section(parent, group.Key)
	for name := range stored {
		s, err := group.Add(name)
		if err == nil {
			err = cmp.Or(assign(stored, name, s.Nested), s.Done())
		}
		if err != nil {
			return fmt.Errorf("%s.%s: %w", group.Key, name, err)
		}
	}
	return err
}

func section(parent object, key string) (object, error) {
	switch value := parent[key].(type) {
	case nil:
		return object{}, nil
	case object:
		return value, nil
	}
	return nil, fmt.Errorf("%s is not a JSON object", key)
}

func values(settings []Setting) object {
	set := object{}
	for _, s := range settings {
		if s.Nested != nil {
			if nested := values(s.Nested); len(nested) > 0 {
				set[s.Key] = nested
			}
		} else if value := s.Get(); value != nil {
			set[s.Key] = value
		}
	}
	return set
}

func decode(document []byte) (root, agents object, err error) {
	if len(bytes.TrimSpace(document)) == 0 {
		document = Default().Document()
	}
	decoder := json.NewDecoder(bytes.NewReader(document))
	decoder.UseNumber() // unknown keys keep their numbers exactly
	var value any
	if err := decoder.Decode(&value); err != nil {
		return nil, nil, fmt.Errorf("it is not JSON: %w", err)
	}
	root, isObject := value.(object)
	if _, err := decoder.Token(); !isObject || !errors.Is(err, io.EOF) {
		return nil, nil, errors.New("it is not one JSON object")
	}
	agents, err = section(root, AgentsKey)
	return root, agents, err
}

func encode(value any) []byte {
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(value) // it holds nothing but JSON's own types
	return bytes.TrimSpace(out.Bytes())
}
