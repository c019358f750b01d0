package main

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"mongo-processor/config"
	"mongo-processor/internal/ops/verify"
	"mongo-processor/internal/store/batch"
	"mongo-processor/internal/store/sink"
	"mongo-processor/internal/terminal"
)

func init() { commands = append(commands, newVerifyCommand) }

type verifyCommand struct {
	*app
	options        verify.Options
	source         string
	repair, asJSON bool
}

func newVerifyCommand(a *app) *cobra.Command {
	v := &verifyCommand{app: a}
	command := &cobra.Command{
		Use:   "verify --source URI",
		Short: "Compare production's database with the sink, and repair the sink",
		Long: `Compare production's database with the sink, in dr mode, and list each document that
is missing, extra or different, each wrong master, and each bucket that the sink lacks.
What the mode leaves different (ACLs, replicationInfo, localized placement) does not count.
The source is only ever read, and so is the sink without --repair.

For a first sync, or after lost retention, the order matters:
"offsets set latest --apply", then "verify --repair", then "run".

Exit status: 0 if the two are equal, or a repair left nothing; 3 if not.`,
		Example: `  mongo-processor verify --config config.yaml --source mongodb://reader@production:27017/metadata
  mongo-processor verify --config config.yaml --source "$SOURCE" --bucket photos --prefix 2026/ --json
  mongo-processor verify --config config.yaml --source "$SOURCE" --repair --delete-extra`,
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			err := v.run(command.Context())
			if _, ok := errors.AsType[*verify.RequestError](err); ok {
				return usageError{err}
			}
			return err
		},
	}
	flags := command.Flags()
	flags.StringVar(&v.source, "source", "", "production's MongoDB `URI`; its path is the database (required)")
	flags.StringArrayVar(&v.options.Buckets, "bucket", nil, "compare only the bucket with this `NAME`; may be repeated")
	flags.StringVar(&v.options.Prefix, "prefix", "", "compare only the objects whose names start with `PREFIX`")
	flags.DurationVar(&v.options.Settle, "settle", verify.DefaultSettle, "how long a difference must last to count; keep it above the workers' lag")
	flags.BoolVar(&v.repair, "repair", false, "write what is missing or different to the sink")
	flags.BoolVar(&v.options.DeleteExtra, "delete-extra", false, "with --repair, also delete the documents that the source lacks")
	flags.BoolVar(&v.asJSON, "json", false, "print one JSON object for each difference")
	return command
}

func (v *verifyCommand) run(ctx context.Context) error {
	if v.source == "" {
		return usagef("verify needs --source URI, the address of production's MongoDB")
	}
	source, err := config.ParseMongoURI(v.source)
	if err != nil {
		return usagef("--source: %w", err)
	}
	cfg, err := v.load(config.NeedSink | config.NeedPipeline)
	if err != nil {
		return err
	}
	writing, err := v.batchOptions(cfg, "repair")
	if err != nil {
		return err
	}
	o := &v.options
	o.Processor = writing.Processor
	if v.repair {
		o.Repair = func(ctx context.Context) (*batch.Writer, error) { return v.openWriter(ctx, o.Sink, writing) }
	}
	if err := o.Check(); err != nil {
		return err
	}
	if o.Sink, err = connectSink(ctx, cfg); err != nil {
		return fmt.Errorf("the sink: %w", err)
	}
	defer o.Sink.Close()
	if o.Source, err = sink.Connect(ctx, source, cfg.Account); errors.Is(err, sink.ErrRefused) {
		return errors.New("the source: " + strings.Replace(err.Error(), "readWrite role", "read role", 1))
	} else if err != nil {
		return fmt.Errorf("the source: %w", err)
	}
	defer o.Source.Close()
	if len(cfg.Locations.Remote()) == 0 {
		v.warnf("no location has isCRR set, so every placement counts as localized and none is compared; see --locations")
	}
	return v.compare(ctx)
}

func (v *verifyCommand) compare(ctx context.Context) error {
	progress := terminal.NewProgress(v.stderr)
	o := v.options
	o.Progress = func(bucket string, sofar verify.Summary) {
		progress.Update("%s read, %s; in %s", terminal.Plural(sofar.Documents, "document", "documents"),
			terminal.Plural(sofar.Found, "difference", "differences"), bucket)
	}
	o.Warn = func(message string) {
		progress.Clear()
		v.warnf("%s", message)
	}
	o.Report = func(f verify.Finding) error {
		progress.Clear()
		if v.asJSON {
			return v.printJSON(f)
		}
		_, err := fmt.Fprintln(v.stdout, f)
		return err
	}
	summary, err := verify.Run(ctx, o)
	progress.Clear()
	if err != nil {
		if summary.Documents+summary.Found > 0 {
			fmt.Fprintln(v.stderr, stoppedVerifying(summary, v.repair))
		}
		return err
	}
	if summary.Changing > 0 {
		v.warnf("not judged, because both sides changed at every reading: %s", terminal.Plural(summary.Changing, "document", "documents"))
	}
	if summary.Unchecked > 0 {
		v.warnf("%s changed after every write; run the repair again", terminal.Plural(summary.Unchecked, "object", "objects"))
	}
	out := v.stdout
	if v.asJSON {
		out = v.stderr
	}
	fmt.Fprintln(out, summary)
	switch {
	case summary.Unreadable > 0:
		return fmt.Errorf("%s with a malformed record could not be compared", terminal.Plural(summary.Unreadable, "bucket", "buckets"))
	case summary.Left() > 0 || summary.Unchecked > 0:
		return errNo
	default:
		return nil
	}
}

// stoppedVerifying keeps the list so far from being taken for the whole.
func stoppedVerifying(sofar verify.Summary, repair bool) string {
	stopped := "Stopped early, with " + terminal.Plural(sofar.Documents, "document", "documents") + " read"
	if repair {
		return fmt.Sprintf("%s and %s repaired. Run the repair again to finish.", stopped, terminal.Count(sofar.Repaired))
	}
	return stopped + ", so the list is incomplete."
}
