package mongod

import (
	"encoding/json"
	"strings"
)

// quotedLines bounds how much of a log goes into an error.
const quotedLines = 3

// serverLog is what a server printed: JSON lines, or plain text if it failed very early.
type serverLog string

func (l serverLog) listening() bool { return strings.Contains(string(l), `"Waiting for connections"`) }
func (l serverLog) portInUse() bool { return strings.Contains(string(l), "Address already in use") }

// cause quotes the first errors, since later ones follow from them, or else the last line.
func (l serverLog) cause() string {
	var causes []string
	last := "it printed nothing"
	for line := range strings.Lines(string(l)) {
		if line = strings.TrimSpace(line); line == "" {
			continue
		}
		var entry struct {
			Severity   string          `json:"s"`
			Message    string          `json:"msg"`
			Attributes json.RawMessage `json:"attr"`
		}
		plain := json.Unmarshal([]byte(line), &entry) != nil
		if !plain {
			line = strings.TrimSpace(entry.Message + " " + string(entry.Attributes))
		}
		if plain || entry.Severity == "E" || entry.Severity == "F" {
			causes = append(causes, line)
		}
		last = line
	}
	if len(causes) == 0 {
		return last
	}
	return strings.Join(causes[:min(len(causes), quotedLines)], "; ")
}
