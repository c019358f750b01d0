package demo

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"time"

	"mongo-processor/config"
	"mongo-processor/internal/lab/sample"
)

const historyRetention = 24 * time.Hour

// keep sets up a folder to try commands in, and waits for the interrupt.
func (d *demo) keep(ctx context.Context) error {
	d.page.gap()
	if d.databases == nil {
		return errors.New("--keep has no MongoDB to leave up: put mongod on the PATH, set $MONGOD, or give --mongodb URI")
	}
	dir, err := os.MkdirTemp("", "mongo-processor-demo-")
	if err != nil {
		return fmt.Errorf("make a folder for the sample files: %w", err)
	}
	d.undo = append(d.undo, func() error { return os.RemoveAll(dir) })
	if err := d.fill(dir); err != nil {
		return fmt.Errorf("write the sample files: %w", err)
	}

	d.page.title("The servers are up. In another terminal, try:")
	d.page.command("the folder has dr.yaml, ingestion.yaml, locations.json and entries.jsonl", "cd "+shellWord(dir))
	for _, try := range []struct{ about, args string }{
		{"the configuration as resolved, and whether both ends answer", "check --connect"},
		{"what the sample entries would do, field by field", "apply entries.jsonl --dry-run"},
		{"apply them", "apply entries.jsonl"},
		{"the bad entry, and its cause", "parked list"},
		{"positions and lag; it exits 3 while an entry is parked", "status"},
		{"consume the topic, as a deployment does until it is stopped", "run --until-caught-up"},
	} {
		d.page.command(try.about, "./mongo-processor "+try.args+" --config dr.yaml")
	}
	if d.databases.dr.cfg.HistoryRetention > 0 {
		d.page.command("what the story's entries did", "./mongo-processor history photos cat.jpg --config dr.yaml")
	}
	if d.ownsServer { // a URI that was given may hold a password
		d.page.command("compare with production, which lacks the sample entries; it exits 3 once they are applied",
			"./mongo-processor verify --config dr.yaml --source mongodb://"+d.databases.production.cfg.MongoDB.String())
	}
	d.page.gap()
	d.page.say("Press Ctrl-C here to stop, and remove it all.")
	<-ctx.Done()
	return nil
}

func (d *demo) fill(dir string) error {
	known, err := json.MarshalIndent(sample.Locations(), "", "  ")
	if err != nil {
		return err
	}
	for name, content := range map[string][]byte{
		"dr.yaml":        configFile(d.databases.dr.cfg),
		"ingestion.yaml": configFile(d.databases.ingestion.cfg),
		"locations.json": append(known, '\n'),
		"entries.jsonl":  sampleEntries(),
	} {
		// A configuration may hold the password of the URI that was given.
		if err := os.WriteFile(filepath.Join(dir, name), content, 0o600); err != nil {
			return err
		}
	}
	// Under "go run", the program is on no PATH.
	program, err := os.Executable()
	if err != nil {
		return err
	}
	return os.Symlink(program, filepath.Join(dir, "mongo-processor"))
}

func configFile(cfg *config.Config) []byte {
	file := fmt.Appendf(nil, `kafka:
  hosts: %s
extensions:
  mongoProcessor:
    mode: %s
    topic: %s
    groupId: %s
    mongodb:
      uri: %s
    auth:
      type: service
      account: %s
    locationsFile: locations.json
`, cfg.Kafka.Hosts[0], cfg.Mode, cfg.Topic, cfg.GroupID, strconv.Quote(uriOf(cfg.MongoDB)), cfg.Account)
	if cfg.HistoryRetention > 0 {
		file = fmt.Appendf(file, "    history:\n      retention: %.0fh\n", cfg.HistoryRetention.Hours())
	}
	return file
}

// uriOf puts the database in the URI's path. The old path also said where the user is defined.
func uriOf(m config.MongoDB) string {
	base, query, _ := strings.Cut(string(m.URI), "?")
	scheme, rest, _ := strings.Cut(base, "://")
	hosts, _, _ := strings.Cut(rest, "/")
	if login := m.ClientOptions().Auth; login != nil && login.AuthSource != "" && !strings.Contains(strings.ToLower(query), "authsource=") {
		query = strings.TrimPrefix(query+"&authSource="+login.AuthSource, "&")
	}
	return strings.TrimSuffix(scheme+"://"+hosts+"/"+m.Database+"?"+query, "?")
}

func sampleEntries() []byte {
	first := sample.Object{Bucket: bucket, Name: "beach.jpg", Version: 1}
	tagged, second := first, first
	tagged.Tags, second.Version = map[string]string{"album": "summer"}, 2
	return append(bytes.Join([][]byte{first.Put(), tagged.Put(), tagged.Put(), second.Put(), second.Delete()}, []byte("\n")), '\n')
}

var needsNoQuotes = regexp.MustCompile(`^[\w./-]+$`)

func shellWord(word string) string {
	if needsNoQuotes.MatchString(word) {
		return word
	}
	return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
}
