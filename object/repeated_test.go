package object

import (
	"bytes"
	"testing"

	"mongo-processor/internal/rawdoc"
)

func TestAFieldGivenTwiceCannotWeakenALock(t *testing.T) {
	mode := func(name string) Field { return Field{Name: "retentionMode", Value: rawdoc.String(name)} }
	locked := &Metadata{raw: rawdoc.Document(mode("COMPLIANCE")).Value}
	update := &Metadata{raw: rawdoc.Document(mode("COMPLIANCE"), mode("GOVERNANCE")).Value}
	if got := update.KeepLocked(locked).BSON(); !bytes.Equal(got, locked.BSON()) {
		t.Errorf("got %v", got)
	}
}
