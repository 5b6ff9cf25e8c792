package check

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"unicode"

	"github.com/lubdub-go/lubdub/internal/app/cli/render"
	"github.com/lubdub-go/lubdub/internal/base/human"
	"github.com/lubdub-go/lubdub/pkg/failover"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

// withoutCommands keeps users' text from reading as a GitHub Actions workflow command. Each write is whole lines.
type withoutCommands struct {
	io.Writer
	json bool
}

func (w withoutCommands) Write(text []byte) (int, error) {
	safe := strings.ReplaceAll(string(text), "##[", `#\u0023[`)
	if !w.json {
		lines := strings.SplitAfter(strings.ReplaceAll(string(text), "##[", "## ["), "\n")
		for i, line := range lines {
			if strings.HasPrefix(strings.TrimSpace(line), "::") {
				lines[i] = `\` + line
			}
		}
		safe = strings.Join(lines, "")
	}
	_, err := io.WriteString(w.Writer, safe)
	return len(text), err
}

// tellActions writes an annotation for each thing that is wrong, and appends a table to the step's summary.
func tellActions(commands io.Writer, summaryPath string, r failover.Report) error {
	annotate := func(severity fleet.Severity, title, message string) {
		level := "warning"
		if severity == fleet.Critical {
			level = "error"
		}
		data := strings.NewReplacer("%", "%25", "\r", "%0D", "\n", "%0A")
		property := strings.NewReplacer(":", "%3A", ",", "%2C")
		_, _ = fmt.Fprintf(commands, "::%s title=%s::%s\n", level, property.Replace(data.Replace(human.Line(title))),
			data.Replace(human.Lines(message)))
	}
	const maxOfALevel = 10 // GitHub shows no more
	annotated := map[fleet.Severity]int{}
	for _, agent := range r.Agents {
		if agent.Severity != fleet.OK && annotated[agent.Severity] < maxOfALevel {
			annotated[agent.Severity]++
			annotate(agent.Severity, fmt.Sprintf("%s is %s", agent.Name, agent.State), render.Remarks(agent))
		}
	}
	for _, note := range r.Notes {
		if r.Status != failover.StatusOK {
			annotate(fleet.Severity(r.Status), program, note)
		}
	}
	if r.Error != "" {
		annotate(fleet.Critical, program+" could not tell", r.Error)
	}

	if summaryPath == "" {
		return nil
	}
	file, err := os.OpenFile(summaryPath, os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o600)
	if err == nil {
		_, err = io.WriteString(file, summary(r))
		err = errors.Join(err, file.Close())
	}
	if err != nil {
		return fmt.Errorf("cannot write the step summary: %w", err)
	}
	return nil
}

func summary(r failover.Report) string {
	if r.Error != "" {
		return "### Fleet: could not tell\n\n" + markdown(r.Error) + "\n\n"
	}
	const maxRows = 200 // a summary may have 1 MiB
	var text strings.Builder
	text.WriteString("### Fleet " + markdown(render.Summary(r)) + "\n\n| Agent | State | Reason |\n|---|---|---|\n")
	rows := 0
	for _, troubled := range []bool{true, false} {
		for _, agent := range r.Agents {
			if troubled == (agent.Severity != fleet.OK) && rows < maxRows {
				rows++
				fmt.Fprintf(&text, "| %s | %s | %s |\n", markdown(agent.Name), markdown(string(agent.State)),
					markdown(render.Remarks(agent)))
			}
		}
	}
	if more := len(r.Agents) - rows; more > 0 {
		fmt.Fprintf(&text, "\nand %d more\n", more)
	}
	for _, note := range r.Notes {
		text.WriteString("\n" + markdown(note) + "\n")
	}
	return text.String() + "\n"
}

// markdown writes as entities the characters that could be markup.
func markdown(text string) string {
	var escaped strings.Builder
	for _, r := range human.Line(text) {
		if r <= unicode.MaxASCII && strings.ContainsRune("\\`*_[]<>|&!#~@$", r) {
			fmt.Fprintf(&escaped, "&#%d;", r)
		} else {
			escaped.WriteRune(r)
		}
	}
	return escaped.String()
}
