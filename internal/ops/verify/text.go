package verify

import (
	"fmt"
	"strings"

	"mongo-processor/internal/terminal"
)

// String is one line that is safe for a terminal.
func (f Finding) String() string {
	line := fmt.Sprintf("%-*s  %s", len(MissingBucket), f.Kind, terminal.Text(f.Bucket))
	if f.Key != "" {
		line += "/" + terminal.Text(f.Key)
	}
	if f.VersionID != "" {
		line += fmt.Sprintf("  version %+q", f.VersionID)
	}
	if len(f.Fields) > 0 {
		line += "  in " + terminal.Text(strings.Join(f.Fields, ", "))
	}
	switch {
	case f.Repaired && f.Kind == Extra:
		line += "  (deleted)"
	case f.Repaired:
		line += "  (repaired)"
	case f.Reason != "":
		line += "  (left: " + terminal.Message(f.Reason) + ")"
	}
	return line
}

// String is the closing sentence of a run.
func (s Summary) String() string {
	compared := fmt.Sprintf("Compared %s in %s: ", terminal.Plural(s.Documents, "document", "documents"), terminal.Plural(s.Buckets, "bucket", "buckets"))
	found := terminal.Plural(s.Found, "difference", "differences")
	switch {
	case s.Found == 0 && s.Unreadable > 0:
		return compared + "no difference."
	case s.Found == 0 && s.Changing+s.Unchecked > 0:
		return compared + "no lasting difference."
	case s.Found == 0:
		return compared + "the sink matches the source."
	case s.Repaired == 0:
		return compared + found + "."
	default:
		return fmt.Sprintf("%s%s, %s repaired, %s left.", compared, found, terminal.Count(s.Repaired), terminal.Count(s.Left()))
	}
}
