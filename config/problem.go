package config

import (
	"fmt"
	"strings"
)

// Problem is one thing wrong with the configuration.
type Problem struct {
	// Path is the setting, such as "kafka.hosts", or the file or variable that
	// could not be read.
	Path string
	// Value is what was given, quoted; empty if it is missing or may be secret.
	Value string
	// Origin is the variable, the flag or the line of the file that gave the value.
	Origin string
	// Message says what is wrong and what is allowed.
	Message string
}

// String returns the problem on one line.
func (p Problem) String() string {
	subject := p.Path
	if p.Value != "" {
		subject += " = " + p.Value
	}
	if p.Origin != "" {
		subject += " (from " + p.Origin + ")"
	}
	return subject + ": " + p.Message
}

// Error is the type of every error from Load.
type Error struct {
	Problems []Problem
}

// Error lists the problems, one a line.
func (e *Error) Error() string {
	if len(e.Problems) == 1 {
		return "invalid configuration: " + e.Problems[0].String()
	}
	var text strings.Builder
	fmt.Fprintf(&text, "invalid configuration, %d problems:", len(e.Problems))
	for _, problem := range e.Problems {
		text.WriteString("\n  " + problem.String())
	}
	return text.String()
}
