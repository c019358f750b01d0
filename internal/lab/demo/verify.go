package demo

import (
	"context"
	"fmt"
	"strings"

	"mongo-processor/internal/lab/sample"
	"mongo-processor/internal/ops/verify"
	"mongo-processor/internal/rawdoc"
	"mongo-processor/mode"
	"mongo-processor/object"
	"mongo-processor/processor"
)

func (d *demo) verify(ctx context.Context) error {
	if d.databases == nil {
		d.page.step("Verify", "Left out: it compares two MongoDB databases.")
		return nil
	}
	d.page.step("Verify", "Does dr's sink match production's database? Its ACL and its local copy differ on purpose, and do not count. Then the demo drops a tag from the sink.")
	if err := d.runVerify(ctx, "as it is"); err != nil {
		return err
	}
	if err := d.edit(ctx, object.Field{Name: "tags", Value: rawdoc.Document()}); err != nil {
		return err
	}
	return d.runVerify(ctx, "drifted")
}

func (d *demo) runVerify(ctx context.Context, label string) error {
	var findings []verify.Finding
	summary, err := verify.Compare(ctx, verify.Options{
		Source: d.databases.production.sink, Sink: d.databases.dr.sink,
		Processor: &processor.Processor{Mode: mode.DR{Locations: sample.Locations()}},
		Report: func(f verify.Finding) error {
			findings = append(findings, f)
			return nil
		},
	})
	if err != nil {
		return fmt.Errorf("verify: %w", err)
	}
	d.page.wideRow(label, summary.String())
	for _, f := range findings {
		document := "a version"
		if f.VersionID == "" {
			document = "the master"
		}
		d.page.wideRow("", fmt.Sprintf("%s of %s/%s: %s %s", document, f.Bucket, f.Key, f.Kind, strings.Join(f.Fields, ", ")))
	}
	return nil
}
