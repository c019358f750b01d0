package processor_test

import (
	"testing"

	"mongo-processor/object"
	"mongo-processor/processor"
)

// rewriteAll takes pairs of an address and its JSON, which is empty for no document.
func (s *site) rewriteAll(pairs ...string) processor.Result {
	var documents []processor.Rewriting
	for ; len(pairs) > 0; pairs = pairs[2:] {
		var want *object.Metadata
		if pairs[1] != "" {
			want = s.metadata(s.document(pairs[1]))
		}
		documents = append(documents, processor.Rewriting{VersionID: pairs[0], To: func(*object.Bucket, *object.Metadata) (*object.Metadata, error) { return want, nil }})
	}
	return s.last(processor.RewriteAll("b", "k", documents))
}

func TestRewriteAllWritesTheMasterOnce(t *testing.T) {
	s := newSite(t, plainBucket)
	one, two, three := `{"versionId":"1"}`, `{"versionId":"2"}`, `{"versionId":"3"}`
	expect(t, s.rewriteAll("3", three, "2", two, "1", one), "written", "v3=3", "v2=2", "v1=1", "master=1")
	expect(t, s.rewriteAll("1", "", "2", "", "", three), "written", "v1 gone", "v2 gone", "master=3")
	expect(t, s.rewriteAll("1", "", "2", "", "", three), "duplicate")
	expect(t, s.rewriteAll("3", "", "", `{"originOp":"unversioned"}`), "written", "v3 gone", "master= unversioned")
}

func TestRewriteAllSettlesAMasterThatItsVersionContradicts(t *testing.T) {
	s := newSite(t, plainBucket)
	s.store("1", `{"versionId":"1","a":2,"originOp":"version"}`)
	s.store("", `{"versionId":"1","a":2,"originOp":"master"}`)
	if result := s.rewriteAll("", `{"versionId":"1","a":1}`); len(result.Changes) > 0 {
		t.Errorf("a master that is right was written: %+v", result.Changes)
	}
}

func TestRewriteAllAnnouncesEachObjectThatGoesButNoCopy(t *testing.T) {
	s := newSite(t, notifyingBucket)
	s.last(put("1"))
	expect(t, s.rewriteAll("1", "", "", ""), "deleted", "v1=1"+removed+" flagged", "v1 gone", "master gone")
	s.store("", `{"a":1}`)
	expect(t, s.rewriteAll("", ""), "deleted", "master="+removed+" flagged", "master gone")
}
