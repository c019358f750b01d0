package e2e

import (
	"bytes"
	"compress/gzip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"go.mongodb.org/mongo-driver/v2/bson"

	"mongo-processor/internal/lab/sample"
	"mongo-processor/internal/lab/testenv"
	"mongo-processor/internal/store/sink"
	"mongo-processor/object"
)

// newApplySite has no Kafka settings, which apply must not ask for.
func newApplySite(t *testing.T, db *testenv.Database) *site {
	t.Helper()
	s := newSiteOn(t, db, &testenv.Topic{})
	s.patch(`{"kafka": null}`)
	s.set(`"topic": null, "groupId": null, "batch": {"maxEntries": 2}`)
	return s
}

func (s *site) applyInput(lines ...[]byte) string {
	s.t.Helper()
	path := filepath.Join(s.t.TempDir(), "entries")
	s.write(path, bytes.Join(lines, []byte("\n")))
	return path
}

// applyFromPipe starts apply on a pipe that stays open.
func (s *site) applyFromPipe() (p *testenv.Process, send func([]byte)) {
	s.t.Helper()
	r, w, err := os.Pipe()
	s.check(err)
	s.t.Cleanup(func() { _, _ = r.Close(), w.Close() })
	p = testenv.Command{Args: []string{"apply", "-", "--json", "--config", s.config}, Stdin: r}.Start(s.t)
	return p, func(line []byte) {
		_, err := w.Write(append(line, '\n'))
		s.check(err)
	}
}

func TestApplyReportsBadLinesByNumberAndStoresNothingForThem(t *testing.T) {
	t.Parallel()
	s := newApplySite(t, testenv.MongoDB(t))
	elsewhere := sample.Object{Bucket: "missing", Name: "a"}
	p := s.run(3, "apply", s.applyInput(photo("a", 1).Put(), nil, []byte(`{"type":`), elsewhere.Put(), photo("a", 1).PutAsString(), photo("b", 1).Delete()))
	wantText(t, p.Stderr(), "line 3: not applied: type: invalid JSON", `line 4: not applied: bucket "missing" has no record`)
	wantText(t, p.Stdout(), "5 entries: 1 written, 0 deleted, 1 duplicate, 1 ignored, 0 skipped, 2 parked")
	if got := []int{s.count("photos"), s.count("missing"), s.count("__processor_parked")}; !slices.Equal(got, []int{2, 0, 0}) {
		t.Errorf("photos, missing and the parked entries have %v documents", got)
	}
}

func TestApplyNamesAFileThatItCannotUseInOneMessage(t *testing.T) {
	t.Parallel()
	s := newApplySite(t, testenv.MongoDB(t))
	for want, path := range map[string]string{
		"line 1: the file is a JSON array": s.applyInput([]byte("["), append(photo("a", 1).Put(), ','), photo("b", 1).Put(), []byte("]")),
		"is a folder":                      t.TempDir(),
		"no such file":                     filepath.Join(t.TempDir(), "none"),
	} {
		if output := s.run(2, "apply", path).Output(); !strings.Contains(output, want) || strings.Count(output, "\n") != 1 {
			t.Errorf("want one line with %q, got:\n%s", want, output)
		}
	}

	var cut bytes.Buffer
	zip := gzip.NewWriter(&cut)
	_, err := zip.Write(append(photo("a", 1).Put(), "\n{"...))
	s.check(err)
	s.check(zip.Flush())
	wantText(t, s.run(1, "apply", s.applyInput(cut.Bytes())).Stderr(), "line 2: the gzip data ends too soon", "Applied up to line 1.")
	if got := s.count("photos"); got != 2 {
		t.Errorf("photos has %d documents, want those of one line", got)
	}
}

func TestApplyKeepsUpWithASlowPipeAndSaysWhereAnInterruptLeftIt(t *testing.T) {
	t.Parallel()
	s := newApplySite(t, testenv.MongoDB(t))
	p, send := s.applyFromPipe()
	send(photo("a", 1).Put())
	s.awaitCount("photos", 2)
	p.Signal(os.Interrupt)
	if status := p.Wait(patience); status != 1 {
		t.Errorf("exit status %d", status)
	}
	wantText(t, p.Stderr(), "interrupted", "Applied up to line 1. Go on from line 2")
}

func TestApplySaysWhereAnOutageLeftIt(t *testing.T) {
	t.Parallel()
	db := testenv.MongoDB(t)
	s, proxy := newApplySite(t, db), testenv.NewProxy(t, db.Addr())
	s.set(`"mongodb": {"uri": ` + s.quote(db.URIVia(t, proxy.Addr())) + `}`)
	p, send := s.applyFromPipe()
	send(photo("a", 1).Put())
	p.WaitForOutput(patience, `"line":1`)
	proxy.Cut()
	send(photo("b", 1).Put())
	if status := p.Wait(patience); status != 1 {
		t.Errorf("exit status %d", status)
	}
	wantText(t, p.Stderr(), "write to MongoDB", "Applied up to line 1. Go on from line 2")
}

func TestADryRunOfTheExampleNeedsOnlyToReadAndPrintsWhatApplyThenDoes(t *testing.T) {
	t.Parallel()
	db := testenv.WithAuth(t)
	s := &site{t: t, db: db, config: "../examples/dr.yaml"}
	text, err := os.ReadFile("../examples/bucket.json")
	s.check(err)
	var record bson.D
	s.check(bson.UnmarshalExtJSON(text, false, &record))
	_, err = db.DB.Collection(sink.Metastore).InsertOne(t.Context(), record)
	s.check(err)
	grant := func(role string) {
		s.check(db.DB.RunCommand(t.Context(), bson.D{{Key: "updateUser", Value: db.User}, {Key: "roles", Value: bson.A{role}}}).Err())
	}
	apply := func(flags ...string) string {
		return s.run(0, append([]string{"apply", "../examples/entries.jsonl", "--mongodb", db.URI}, flags...)...).Stdout()
	}

	grant("read")
	wantText(t, apply("--dry-run"), `tags.album: (absent) -> "pets"`, "line 3, photos/cat.jpg: duplicate: tags and lock unchanged",
		"nothing was written. 6 entries: 4 written, 1 deleted, 1 duplicate")
	predicted := apply("--dry-run", "--json")
	grant("readWrite")
	if applied := apply("--json"); applied != predicted || len(jsonLines[struct{ Line int }](t, applied)) != 6 {
		t.Errorf("predicted:\n%s\napplied:\n%s", predicted, applied)
	}
	if master := s.stored("photos", object.V1.DocumentID("cat.jpg", "")); master == nil || master.VersionID() != sample.VersionID(1) {
		t.Error("the first version of cat.jpg is not the master again")
	}
}
