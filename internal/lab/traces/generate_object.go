package traces

import (
	"fmt"
	"slices"
	"strings"

	"go.mongodb.org/mongo-driver/v2/bson"

	"mongo-processor/internal/rawdoc"
	"mongo-processor/object"
)

const (
	enabled, suspended = "Enabled", "Suspended"
	removed            = "s3:ObjectRemoved:Delete"
	// oldestVersion is the id that an object from before versioning gets.
	oldestVersion = "99999999999999999999RG001  "
	// crowded is the number of versions from which calls mostly delete.
	crowded = 4
)

// generatedObject is one name in a bucket, to which the generator makes calls.
type generatedObject struct {
	*Generator
	bucket, name string
	format       object.KeyFormat
}

func (g *Generator) object(bucket, name string) generatedObject {
	return generatedObject{Generator: g, bucket: bucket, name: name, format: g.db.format(bucket)}
}

// id is a version's _id, or for "" the master's.
func (o generatedObject) id(version string) string { return o.format.DocumentID(o.name, version) }

func (o generatedObject) stored(version string) bson.Raw { return o.value(o.bucket, o.id(version)) }

func (o generatedObject) setting(path ...string) bson.RawValue {
	return o.value(metastore, o.bucket).Lookup(path...)
}

func versionOf(value bson.Raw) string     { return rawdoc.Text(rawdoc.Get(value, "versionId")) }
func is(value bson.Raw, flag string) bool { return rawdoc.IsSet(rawdoc.Get(value, flag)) }
func isNull(value bson.Raw) bool          { return is(value, "isNull") || versionOf(value) == "" }
func isLocked(value bson.Raw) bool {
	return rawdoc.Text(rawdoc.Get(value, "retentionMode")) == "COMPLIANCE"
}

// versions lists what ListObjectVersions would, newest first. A null version may have only the master.
func (o generatedObject) versions() (values []bson.Raw) {
	prefix := strings.TrimSuffix(o.id("v"), "v")
	for id := range o.db[o.bucket] {
		if strings.HasPrefix(id, prefix) {
			values = append(values, o.value(o.bucket, id))
		}
	}
	if master := o.stored(""); master != nil && !is(master, "isPHD") && (versionOf(master) == "" || o.stored(versionOf(master)) == nil) {
		values = append(values, master)
	}
	slices.SortFunc(values, func(a, b bson.Raw) int { return strings.Compare(versionOf(a), versionOf(b)) })
	return values
}

func (o generatedObject) newVersion() string {
	serial := o.next()
	return fmt.Sprintf("%014d999999RG001  1.%d", 98201723310464-serial, serial)
}

func (o generatedObject) call() {
	versions := o.versions()
	switch choice := o.random.IntN(10); {
	case len(versions) == 0, choice < 4 && len(versions) < crowded:
		o.putObject(o.oneIn(4))
	case choice < 7:
		o.deleteVersion(pick(o.Generator, versions[0], pick(o.Generator, versions...)))
	default:
		o.update(pick(o.Generator, versions...))
	}
}

// putObject is PutObject, or DeleteObject without a version.
func (o generatedObject) putObject(isMarker bool) {
	status, versions := rawdoc.Text(o.setting("versioningConfiguration", "Status")), o.versions()
	value := with(o.metadata, "key", o.name, "last-modified", o.date(2026), "content-md5", fmt.Sprintf("%032x", o.next()),
		"content-length", pick[any](o.Generator, 6, 6, float64(5<<30), int64(7)))
	if isMarker {
		value = with(value, "isDeleteMarker", true, "content-length", 0, "location", nil, "originOp", "s3:ObjectRemoved:DeleteMarkerCreated")
	}
	null := slices.IndexFunc(versions, isNull)
	if status == suspended && null >= 0 && versionOf(versions[null]) != "" {
		o.dropVersion(versions[null], true)
	}
	o.step = "PutObject"
	switch {
	case status == "" && isMarker:
		o.remove(o.bucket, o.id(""), o.notifies())
	case status == "":
		o.put(o.bucket, o.id(""), value)
	case status == suspended:
		o.put(o.bucket, o.id(""), with(value, "isNull", true, "versionId", o.newVersion()))
	default:
		if null >= 0 {
			value = with(value, "nullVersionId", o.keepNull(versions[null]))
		}
		if !isMarker && o.oneIn(10) {
			value = with(value, "retentionMode", o.retentionMode(versions), "retentionDate", o.date(2100))
		}
		version := o.newVersion()
		value = with(value, "versionId", version)
		o.put(o.bucket, o.id(version), value)
		if isMarker && o.format == object.V1 {
			o.remove(o.bucket, o.id(""), false)
		} else {
			o.put(o.bucket, o.id(""), value)
		}
	}
}

// retentionMode locks one version at most, and none in a bucket that is to be deleted.
func (o generatedObject) retentionMode(versions []bson.Raw) string {
	if o.bucket == "bucket-0" && !slices.ContainsFunc(versions, isLocked) {
		return "COMPLIANCE"
	}
	return "GOVERNANCE"
}

// keepNull gives a null version a document of its own, before a new version takes the master.
func (o generatedObject) keepNull(null bson.Raw) (version string) {
	if version = versionOf(null); version == "" {
		version, null = oldestVersion, with(null, "versionId", oldestVersion, "isNull", true)
	}
	if o.stored(version) == nil {
		o.put(o.bucket, o.id(version), null)
		if is(null, "isDeleteMarker") && o.format == object.V1 {
			o.remove(o.bucket, o.id(""), false)
		}
	}
	return version
}

func (o generatedObject) notifies() bool {
	return o.setting("notificationConfiguration").Type == bson.TypeEmbeddedDocument
}

func (o generatedObject) deleteVersion(value bson.Raw) {
	if !isLocked(value) {
		o.dropVersion(value, o.notifies())
	}
}

// dropVersion leaves a placeholder if the version may have been the newest, for the timer to repair.
func (o generatedObject) dropVersion(value bson.Raw, flag bool) {
	o.step = "DeleteObject"
	version, master := versionOf(value), o.stored("")
	switch {
	case version == "", master != nil && !is(master, "isPHD") && versionOf(master) != version:
		o.remove(o.bucket, o.id(version), flag)
		return
	case master == nil:
		o.put(o.bucket, o.id(""), with(emptyDocument, "deleted", false, "isPHD", true, "versionId", o.newVersion()))
	default:
		o.set(o.bucket, o.id(""), "value.isPHD", true, "value.versionId", o.newVersion())
	}
	o.remove(o.bucket, o.id(version), flag)
	if left := o.versions(); len(left) == 0 || o.format == object.V1 && is(left[0], "isDeleteMarker") {
		o.remove(o.bucket, o.id(""), true)
	}
	o.timers = append(o.timers, o)
}

// runTimer repairs the master that has waited longest. In v1 that may leave a delete marker there.
func (g *Generator) runTimer() {
	o := g.timers[0]
	g.step, g.timers = "Arsenal's timer", g.timers[1:]
	master, versions := o.stored(""), o.versions()
	if len(versions) == 0 || master != nil && !is(master, "isPHD") {
		return
	}
	w := Write{Op: Replace, Collection: o.bucket, ID: o.id("")}
	if master == nil {
		w.Op = Insert
	}
	w.Document = with(emptyDocument, "_id", w.ID, "value", with(versions[0], "originOp", removed))
	g.write(w)
}

// update changes a version, and the master if that is its copy.
func (o generatedObject) update(value bson.Raw) {
	if is(value, "isDeleteMarker") {
		return
	}
	o.step = "an object's settings"
	version := versionOf(value)
	ids := []string{o.id(version)}
	if version != "" && versionOf(o.stored("")) == version {
		ids = append(ids, o.id(""))
	}
	mark := fmt.Sprint(o.next())
	if o.oneIn(3) && o.stored(version) != nil {
		// A server may report a whole value's change like this too.
		for _, id := range ids {
			o.set(o.bucket, id, "value.tags.n", mark, "value.replicationInfo.status", "COMPLETED")
		}
		return
	}
	switch {
	case is(value, "retentionDate") && o.oneIn(2):
		value = with(value, "retentionDate", o.date(2100), "originOp", "s3:ObjectRetention:Put")
	case o.oneIn(3):
		value = with(value, "acl.READ", bson.A{mark}, "originOp", "s3:ObjectAcl:Put")
	case o.oneIn(4):
		part := with(emptyDocument, "key", mark, "size", 6, "start", 0, "dataStoreName", "warm")
		value = with(value, "dataStoreName", "warm", "x-amz-storage-class", "warm", "location", bson.A{part}, "originOp", "s3:LifecycleTransition")
		if version == "" && o.setting("versioningConfiguration", "Status").Type != 0 {
			value = with(value, "isNull", true)
		}
	default:
		value = with(value, "tags", with(emptyDocument, "n", mark, "a\uff0eb", "1"), "originOp", "s3:ObjectTagging:Put")
	}
	for _, id := range ids {
		o.put(o.bucket, id, value)
	}
}
