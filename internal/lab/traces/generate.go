package traces

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"

	"mongo-processor/internal/rawdoc"
	"mongo-processor/object"
)

// Generator makes up S3 calls without end, and the writes that the recordings
// show for such calls. The same seed gives the same writes. The database that
// they make stays small, since deletes keep pace with puts.
type Generator struct {
	random *rand.Rand
	db     Database
	// record and metadata are recorded ones, from which all others are made.
	record, metadata bson.Raw
	serial           int
	// timers are the objects whose master Arsenal's timer has yet to repair.
	timers []generatedObject

	step   string
	writes []Write
}

const (
	// The first buckets last, and have many objects. The others come and go.
	lastingBuckets, passingBuckets = 3, 3
	// Half of the calls go to a few names, so that they meet in one batch.
	hotNames, coldNames = 3, 60
	maxTimers           = 8
)

// NewGenerator starts from an empty database.
func NewGenerator(seed uint64) *Generator {
	recorded := Named("versioned-v0").Final()
	g := &Generator{random: rand.New(rand.NewPCG(seed, 0)), db: Database{}, record: recorded[metastore]["photos"]}
	for _, w := range Named("unversioned-v0").Writes {
		if w.ID == "over" && w.Op == Insert {
			g.metadata = rawdoc.Get(w.Document, "value").Value
		}
	}
	g.step = "CloudServer starts"
	g.write(Write{Op: Create, Collection: metastore})
	g.write(Write{Op: Create, Collection: usersBucket})
	g.write(Write{Op: Insert, Collection: metastore, ID: usersRecord, Document: recorded[metastore][usersRecord]})
	return g
}

// Next returns the writes of one more call, or of the few that empty and delete a bucket.
func (g *Generator) Next() []Write {
	for {
		number := g.random.IntN(lastingBuckets + passingBuckets)
		bucket, passing := fmt.Sprint("bucket-", number), number >= lastingBuckets
		switch {
		case g.db[metastore][bucket] == nil:
			g.createBucket(bucket, number)
		case len(g.timers) > g.random.IntN(4*maxTimers), len(g.timers) > maxTimers:
			g.runTimer()
		case passing && g.oneIn(25):
			g.deleteBucket(bucket)
		case g.oneIn(15):
			g.configure(bucket)
		default:
			name := g.random.IntN(hotNames)
			if !passing && g.oneIn(2) {
				name = g.random.IntN(coldNames)
			}
			g.object(bucket, objectName(name)).call()
		}
		if writes := g.take(); writes != nil {
			return writes
		}
	}
}

// Rest returns the writes that follow by themselves once the calls stop.
func (g *Generator) Rest() []Write {
	for len(g.timers) > 0 {
		g.runTimer()
	}
	return g.take()
}

func (g *Generator) take() (writes []Write) {
	writes, g.writes = g.writes, nil
	return writes
}

// objectName starts with names whose documents are neighbours in _id order.
func objectName(number int) string {
	if awkward := []string{"a", "a\x01", "a/b", "$a.é"}; number < len(awkward) {
		return awkward[number]
	}
	return fmt.Sprintf("%c/%d", 'a'+number%26, number)
}

func (g *Generator) oneIn(n int) bool { return g.random.IntN(n) == 0 }

func pick[T any](g *Generator, choices ...T) T { return choices[g.random.IntN(len(choices))] }

func (g *Generator) next() int {
	g.serial++
	return g.serial
}

// date is later each time, in the given year.
func (g *Generator) date(year int) string {
	return time.Date(year, 1, 1, 0, 0, g.next(), 0, time.UTC).Format("2006-01-02T15:04:05.000Z")
}

func (g *Generator) createBucket(name string, number int) {
	g.step = "CreateBucket"
	format, owner := pick(g, object.V0, object.V1), strings.Repeat(pick(g, "a", "b"), 64)
	if number < lastingBuckets {
		format = []object.KeyFormat{object.V1, object.V0}[number%2]
	}
	record := with(g.record, "_id", name, "vFormat", format, "value.name", name, "value.owner", owner, "value.creationDate", g.date(2026),
		"value.uid", fmt.Sprintf("%032x", g.random.Uint64()), "value.versioningConfiguration", nil, "value.transient", true)
	g.write(Write{Op: Insert, Collection: metastore, ID: name, Document: record})
	g.write(Write{Op: Create, Collection: name})
	g.put(usersBucket, lineID(record), with(emptyDocument, "creationDate", g.date(2026), "ingestion", nil))
	g.put(metastore, name, with(g.value(metastore, name), "transient", false))
}

func (g *Generator) configure(bucket string) {
	g.step = "a bucket's settings"
	value := g.value(metastore, bucket)
	switch g.random.IntN(6) {
	case 0, 1:
		status := pick(g, enabled, enabled, suspended)
		g.put(metastore, bucket, with(value, "versioningConfiguration", with(emptyDocument, "Status", status)))
	case 2:
		queue := with(emptyDocument, "id", "all", "events", bson.A{"s3:ObjectRemoved:*"}, "queueArn", "arn:scality:bucketnotif:::target")
		g.put(metastore, bucket, with(value, "notificationConfiguration", pick[any](g, nil, with(emptyDocument, "queueConfig", bson.A{queue}))))
	case 3:
		g.put(metastore, bucket, with(value, "acl.Canned", pick(g, "private", "public-read"), "quotaMax", pick[any](g, 0, int64(1)<<40, 1e12)))
	case 4:
		g.put(metastore, bucket, with(value, "tags", bson.A{with(emptyDocument, "Key", "a.b", "Value", fmt.Sprint(g.next()))}))
	default:
		g.set(metastore, bucket, "value.quotaMax", int64(g.next()))
	}
}

func (g *Generator) deleteBucket(bucket string) {
	for number := range hotNames {
		o := g.object(bucket, objectName(number))
		for versions := o.versions(); len(versions) > 0; versions = o.versions() {
			o.deleteVersion(pick(g, versions...))
		}
	}
	g.timers = slices.DeleteFunc(g.timers, func(o generatedObject) bool { return o.bucket == bucket })
	g.step = "DeleteBucket"
	g.put(metastore, bucket, with(g.value(metastore, bucket), "deleted", true))
	g.remove(usersBucket, lineID(g.db[metastore][bucket]), true)
	g.write(Write{Op: Drop, Collection: bucket})
	g.remove(metastore, bucket, false)
}

// value returns a document's value, or nil.
func (g *Generator) value(collection, id string) bson.Raw {
	return rawdoc.Get(g.db[collection][id], "value").Value
}

// put is Arsenal's upsert of a whole value.
func (g *Generator) put(collection, id string, value bson.Raw) {
	if g.db[collection][id] != nil {
		g.set(collection, id, "value", value)
		return
	}
	g.write(Write{Op: Insert, Collection: collection, ID: id, Document: with(emptyDocument, "_id", id, "value", value)})
}

// set updates the fields at some paths, each followed by its value.
func (g *Generator) set(collection, id string, pairs ...any) {
	var fields bson.D
	for pair := range slices.Chunk(pairs, 2) {
		fields = append(fields, bson.E{Key: pair[0].(string), Value: pair[1]})
	}
	set, err := bson.Marshal(fields)
	must(err)
	g.write(Write{Op: Update, Collection: collection, ID: id, Set: set, Document: with(g.db[collection][id], pairs...)})
}

// remove deletes a document, if there is one. Arsenal may flag it first, for those who follow the oplog.
func (g *Generator) remove(collection, id string, flag bool) {
	if g.db[collection][id] == nil {
		return
	}
	if flag {
		g.set(collection, id, "value.deleted", true)
		g.put(collection, id, with(g.value(collection, id), "originOp", removed))
	}
	g.write(Write{Op: Delete, Collection: collection, ID: id})
}

func (g *Generator) write(w Write) {
	w.Step, w.Format = g.step, g.db.format(w.Collection)
	g.db.Apply(w)
	g.writes = append(g.writes, w)
}

var emptyDocument = bson.Raw{5, 0, 0, 0, 0}

// with returns a copy of doc with the fields at some paths set, each followed by its value.
func with(doc bson.Raw, pairs ...any) bson.Raw {
	for pair := range slices.Chunk(pairs, 2) {
		wrapper, err := bson.Marshal(bson.D{{Key: "v", Value: pair[1]}})
		must(err)
		doc = withField(doc, pair[0].(string), rawdoc.Get(wrapper, "v"))
	}
	return doc
}
