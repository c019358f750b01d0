package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"mongo-processor/config"
	"mongo-processor/internal/ops/verify"
	"mongo-processor/internal/store/batch"
	"mongo-processor/internal/terminal"
)

func init() { commands = append(commands, newVerifyCommand) }

type verifyCommand struct {
	*app
	options             verify.Options
	maxDelete           int
	repair, all, asJSON bool
	overrideLock        bool
}

func newVerifyCommand(a *app) *cobra.Command {
	v := &verifyCommand{app: a}
	command := &cobra.Command{
		Use:   "verify --source URI",
		Short: "Compare production's database with the sink, and repair the sink",
		Long: `Compare production's database with the sink, and list each document that is missing,
extra or different, each wrong master, and each bucket that the sink lacks or has set up otherwise.
What dr leaves different (objects' ACLs, replicationInfo, localized placement) does not count.
In mirror mode every field counts, with its BSON type.
The source is only ever read, and so is the sink without --repair.

For a first sync, or after lost retention, the order matters:
"offsets set latest --apply", then "verify --repair", then "run".

Exit status: 0 if the two are equal, or a repair left nothing; 3 if not.`,
		Example: `  mongo-processor verify --config config.yaml --source mongodb://reader@production:27017/metadata
  mongo-processor verify --config config.yaml --source "$SOURCE" --bucket photos --prefix 2026/ --json
  mongo-processor verify --config config.yaml --source "$SOURCE" --repair --delete-extra --max-delete 1000`,
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			if command.Flags().Changed("max-delete") {
				v.options.MaxDelete = &v.maxDelete
			}
			if v.overrideLock && !v.repair {
				return usageError{errors.New("--override-lock needs --repair")}
			}
			err := v.run(command.Context())
			if _, ok := errors.AsType[*verify.RequestError](err); ok {
				return usageError{err}
			}
			return err
		},
	}
	flags := command.Flags()
	flags.StringVar(&a.flags.Source, "source", "", "production's MongoDB `URI`; its path is the database (or set source.uri)")
	flags.StringArrayVar(&v.options.Buckets, "bucket", nil, "compare only the bucket with this `NAME`; may be repeated")
	flags.StringVar(&v.options.Prefix, "prefix", "", "compare only the objects whose names start with `PREFIX`")
	flags.DurationVar(&v.options.Settle, "settle", verify.DefaultSettle, "how long a difference must last to count; keep it above the workers' lag")
	flags.BoolVar(&v.repair, "repair", false, "write what is missing or different to the sink")
	flags.BoolVar(&v.options.DeleteExtra, "delete-extra", false, "with --repair, also delete the documents that the source lacks")
	flags.IntVar(&v.maxDelete, "max-delete", 0, "with --delete-extra, stop before deleting more than `N` documents (no limit unless given)")
	flags.BoolVar(&v.overrideLock, "override-lock", false, "with --repair, also change or delete versions under COMPLIANCE retention")
	flags.BoolVar(&v.all, "all", false, "list every difference, and not only the first of each kind in a bucket")
	flags.BoolVar(&v.asJSON, "json", false, "print one JSON object for each difference")
	return command
}

func (v *verifyCommand) run(ctx context.Context) error {
	cfg, err := v.load(config.NeedSink | config.NeedPipeline | config.NeedSource)
	if err != nil {
		return err
	}
	o := v.options
	var writing batch.Options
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
	if writing, err = v.batchOptions(ctx, o.Sink, cfg, "repair"); err != nil {
		return err
	}
	if v.overrideLock {
		writing.Processor.ProtectLocked = false
	}
	o.Processor, o.WorkersRemote = writing.Processor, writing.RecordedRemote
	if err := o.Check(); err != nil {
		return err
	}

	printer := verify.Printer{Out: v.stdout, Err: v.stderr, All: v.all}
	if v.asJSON {
		printer.JSON = v.printJSON
	}
	printer.Watch(&o)
	summary, err := verify.Against(ctx, *cfg.Source, cfg.Account, o)
	printer.End(summary, err)
	switch {
	case err != nil:
		return err
	case summary.Unreadable > 0:
		return fmt.Errorf("%s with a malformed record could not be compared", terminal.Plural(summary.Unreadable, "bucket", "buckets"))
	case !summary.Matches():
		return errNo
	default:
		return nil
	}
}
