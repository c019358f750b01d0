package demo

import (
	"bytes"
	"context"
	"fmt"

	"mongo-processor/internal/lab/sample"
	"mongo-processor/internal/rawdoc"
	"mongo-processor/object"
	"mongo-processor/processor"
)

// cat is the object that the story follows, as first uploaded.
var cat = sample.Object{Bucket: bucket, Name: "cat.jpg", Version: 1}

// catWith is cat once it is tagged.
func catWith(legalHold bool) sample.Object {
	o := cat
	o.Tags, o.LegalHold = map[string]string{"album": "pets"}, legalHold
	return o
}

func (d *demo) tell(ctx context.Context) error {
	d.page.fact("ingestion", "imports another S3 system's objects, and makes them this site's own")
	d.page.fact("dr", "mirrors a production site for disaster recovery, accounts included")
	for _, step := range []func(context.Context) error{d.put, d.tag, d.hold, d.localize, d.release, d.verify, d.delete, d.badEntry} {
		if err := step(ctx); err != nil {
			return err
		}
	}
	return nil
}

// setSource makes the documents all that the source's bucket holds.
func (d *demo) setSource(ctx context.Context, documents ...processor.Document) error {
	if d.source = documents; d.databases == nil {
		return nil
	}
	if err := d.databases.production.empty(ctx); err != nil {
		return err
	}
	for _, document := range documents {
		if err := d.databases.production.put(ctx, document); err != nil {
			return err
		}
	}
	return nil
}

// upload changes the object at the source, which sends its entry.
func (d *demo) upload(ctx context.Context, o sample.Object, shown ...aspect) error {
	raw, err := rawdoc.FromJSON(o.Metadata())
	if err != nil {
		return fmt.Errorf("make the source's document: %w", err)
	}
	metadata, err := object.NewMetadata(raw)
	if err != nil {
		return err
	}
	if err := d.setSource(ctx, processor.Document{ID: o.MasterID(), Value: metadata}, processor.Document{ID: o.ID(), Value: metadata}); err != nil {
		return err
	}
	if err := d.send(ctx, o.Key(), o.Put()); err != nil {
		return err
	}
	return d.compare(ctx, shown...)
}

func (d *demo) put(ctx context.Context) error {
	d.page.step("Put", `A client uploads photos/cat.jpg. Ingestion gives it the sink bucket's owner and location ("ring"); dr keeps the source's. Neither carries the ACL.`)
	return d.upload(ctx, cat, stored, owner, place, acl)
}

func (d *demo) tag(ctx context.Context) error {
	d.page.step("Tag", "The client tags it.")
	return d.upload(ctx, catWith(false), tags)
}

func (d *demo) hold(ctx context.Context) error {
	d.page.step("Hold", "A legal hold is placed on it.")
	return d.upload(ctx, catWith(true), hold)
}

// localize plays Zenko's copy engine, which writes to the sink and sends no entry.
func (d *demo) localize(ctx context.Context) error {
	d.page.step("Localize", "At the dr site, Zenko's copy engine (played by the demo) fetches the data, and points the stored object at the local copy.")
	copied := cat
	copied.Location = sample.Local
	local, err := rawdoc.FromJSON(copied.Metadata())
	if err != nil {
		return fmt.Errorf("make the local placement: %w", err)
	}
	err = d.edit(ctx, object.Field{Name: "dataStoreName", Value: rawdoc.Get(local, "dataStoreName")},
		object.Field{Name: "location", Value: rawdoc.Get(local, "location")})
	if err != nil {
		return err
	}
	return d.compare(ctx, place)
}

// edit changes the object's documents in dr's sink, behind the worker's back.
func (d *demo) edit(ctx context.Context, fields ...object.Field) error {
	documents, err := d.dr.documents(ctx)
	for _, document := range documents {
		if err := d.dr.put(ctx, processor.Document{ID: document.ID, Value: document.Value.With(fields...)}); err != nil {
			return err
		}
	}
	return err
}

func (d *demo) release(ctx context.Context) error {
	d.page.step("Release", "The hold is lifted. That entry still says that the data is in production, and must not undo the localization.")
	return d.upload(ctx, catWith(false), hold, place)
}

func (d *demo) delete(ctx context.Context) error {
	d.page.step("Delete", "The client deletes the version.")
	if err := d.setSource(ctx); err != nil {
		return err
	}
	if err := d.send(ctx, cat.Key(), cat.Delete()); err != nil {
		return err
	}
	return d.compare(ctx, stored)
}

func (d *demo) badEntry(ctx context.Context) error {
	d.page.step("Bad entry", "A put arrives whose tags are not an object. It is parked with its cause: nothing is lost, and nothing waits behind it.")
	dog := sample.Object{Bucket: bucket, Name: "dog.jpg", Version: 1}
	if err := d.send(ctx, dog.Key(), bytes.Replace(dog.Put(), []byte(`"tags":{}`), []byte(`"tags":"pets"`), 1)); err != nil {
		return err
	}
	if err := d.compare(ctx, stored); err != nil {
		return err
	}
	return d.compareParked(ctx)
}
