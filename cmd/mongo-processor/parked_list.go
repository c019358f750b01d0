package main

import (
	"context"
	"fmt"
	"slices"
	"time"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"mongo-processor/config"
	"mongo-processor/internal/store/parked"
	"mongo-processor/internal/terminal"
	"mongo-processor/internal/when"
)

func newParkedListCommand(a *app) *cobra.Command {
	var choice parkedChoice
	var asJSON bool
	command := &cobra.Command{
		Use:   "list [ENTRY...]",
		Short: "List parked entries, oldest first",
		Example: `  mongo-processor parked list --config config.yaml
  mongo-processor parked list --bucket photos --cause invalid --since 2h --config config.yaml
  mongo-processor parked list --json --mongodb mongodb://localhost:27017/metadata`,
	}
	command.Flags().BoolVar(&asJSON, "json", false, "print one JSON object an entry, with its value")
	choice.bind(command, func(ctx context.Context) error {
		return a.withParked(ctx, config.NeedSink, &choice, func(chosen parkedEntries) error {
			listing := parkedListing{app: a, asJSON: asJSON, withTopic: chosen.filter.Topic == ""}
			if err := chosen.store.Walk(ctx, chosen.filter, listing.detail(), listing.print); err != nil {
				return err
			}
			if listing.count == 0 && !asJSON {
				fmt.Fprintln(a.stdout, choice.noneParked())
			}
			return nil
		})
	})
	return command
}

// parkedListing prints entries a page at a time, so that any number fit in memory.
type parkedListing struct {
	*app
	asJSON, withTopic bool
	count             int
}

func (l *parkedListing) detail() parked.Detail {
	if l.asJSON {
		return parked.Whole
	}
	return parked.Summary
}

func (l *parkedListing) print(page []*parked.Entry) error {
	first := l.count == 0
	l.count += len(page)
	if l.asJSON {
		for _, entry := range page {
			if err := l.printJSON(entry.View()); err != nil {
				return err
			}
		}
		return nil
	}
	table := terminal.NewTable()
	row := func(topic string, cells ...string) {
		if l.withTopic {
			cells = slices.Insert(cells, 2, topic)
		}
		table.Row(cells...)
	}
	if first {
		row("TOPIC", "ID", "PARKED", "RECORD", "STATE", "CAUSE", "OBJECT", "ERROR")
	}
	for _, e := range page {
		row(e.Topic, e.ID, when.Stamp(e.Time), e.Place(), string(e.State), string(e.Cause), parkedObject(e), e.Error)
	}
	return table.Print(l.stdout)
}

// parkedObject is cut short, since one long name would push every row's error out of sight.
func parkedObject(e *parked.Entry) string {
	const maxRunes = 60
	if e.Bucket == "" && e.Name == "" {
		return "-"
	}
	if name := []rune(e.Bucket + "/" + e.Name); len(name) > maxRunes {
		return string(name[:maxRunes-1]) + "…"
	}
	return e.Bucket + "/" + e.Name
}

func newParkedShowCommand(a *app) *cobra.Command {
	var choice parkedChoice
	var asJSON, raw bool
	command := &cobra.Command{
		Use:   "show ENTRY",
		Short: "Print one parked entry whole",
		Long:  `Print one parked entry whole. ENTRY is its id or PARTITION:OFFSET; filters that leave one entry do too.`,
		Example: `  mongo-processor parked show 3f9c2a7be01d44c5 --config config.yaml
  mongo-processor parked show 0:1500 --raw --config config.yaml > entry.json`,
	}
	command.Flags().BoolVar(&asJSON, "json", false, "print it as one JSON object")
	command.Flags().BoolVar(&raw, "raw", false, "write the record's value alone, byte for byte, to be corrected")
	command.MarkFlagsMutuallyExclusive("json", "raw")
	choice.bind(command, func(ctx context.Context) error {
		return a.withParked(ctx, config.NeedSink, &choice, func(chosen parkedEntries) error {
			entry, err := chosen.one(ctx, "parked show")
			switch {
			case err != nil:
				return err
			case asJSON:
				return a.printJSON(entry.View())
			case raw:
				return a.printParkedValue(entry)
			default:
				return a.printParkedEntry(entry)
			}
		})
	})
	return command
}

// one returns the only entry chosen. what names the thing that needs it.
func (p parkedEntries) one(ctx context.Context, what string) (only *parked.Entry, err error) {
	err = p.store.Walk(ctx, p.filter, parked.Whole, func(page []*parked.Entry) error {
		if only != nil || len(page) > 1 {
			return usagef(`%s is for one entry, and several are chosen; give its id from "mongo-processor parked list", or PARTITION:OFFSET`, what)
		}
		only = page[0]
		return nil
	})
	if err == nil && only == nil {
		err = fmt.Errorf("%s is for one entry, and no parked entry matches", what)
	}
	return only, err
}

func (a *app) printParkedValue(entry *parked.Entry) error {
	if entry.Truncated() {
		a.warnf("only the first %s of the value's %s bytes were kept", terminal.Count(len(entry.Value)), terminal.Count(entry.Length))
	}
	value := entry.Value
	if terminal.IsTerminal(a.stdout) {
		value = []byte(readableValue(value) + "\n")
	}
	_, err := a.stdout.Write(value)
	return err
}

func (a *app) printParkedEntry(e *parked.Entry) error {
	table := terminal.NewTable()
	row := func(name, value string) {
		if value != "" {
			table.Row(name+":", value)
		}
	}
	row("id", e.ID)
	row("state", string(e.State))
	row("cause", string(e.Cause))
	row("error", e.Error)
	row("parked", when.Format(e.Time, time.Now()))
	row("topic", e.Topic)
	row("partition", fmt.Sprint(e.Partition))
	row("offset", fmt.Sprint(e.Offset))
	if e.RecordTime.Unix() > 0 {
		row("sent", when.Format(e.RecordTime, time.Now()))
	}
	row("record key", string(e.Key))
	row("bucket", e.Bucket)
	row("object", e.Name)
	row("version", e.VersionID())
	size := terminal.Plural(e.Length, "byte", "bytes")
	if e.Truncated() {
		size += ", of which the first " + terminal.Count(len(e.Value)) + " were kept"
	}
	row("value", size)
	if err := table.Print(a.stdout); err != nil {
		return err
	}
	_, err := fmt.Fprintf(a.stdout, "\n%s\n", readableValue(e.Value))
	return err
}

// readableValue shows a record's value safely. JSON keeps its own backslashes,
// and bytes that are not UTF-8, which may be the very fault, are spelt out.
func readableValue(value []byte) string {
	if utf8.Valid(value) {
		return terminal.Message(string(value))
	}
	return terminal.Text(string(value))
}
