package verify

import (
	"context"
	"fmt"
	"strings"
	"time"
	"unicode/utf8"

	"mongo-processor/internal/store/batch"
	"mongo-processor/internal/store/sink"
	"mongo-processor/processor"
)

// DefaultSettle is many times what a worker that has caught up needs for an entry.
const DefaultSettle = 2 * time.Second

// Options say what to compare. Only Source, Sink and Processor are required.
type Options struct {
	// Source is only ever read, and so is Sink unless Repair is set.
	Source, Sink *sink.Sink
	// Processor's mode must be one that mirrors its source.
	// WorkersRemote are the locations that had isCRR when a worker last started.
	WorkersRemote []string
	Processor     *processor.Processor
	// Buckets limits the run to those named, and Prefix to the objects under it.
	Buckets []string
	Prefix  string
	// Settle is how long a difference must stand still before it counts.
	Settle time.Duration

	// Repair opens the writer that mends the sink, once the run is known to be
	// safe. Run closes it.
	Repair      func(context.Context) (*batch.Writer, error)
	DeleteExtra bool
	// MaxDelete, if set, ends the run with ErrDeleteLimit before it deletes more extra documents than that.
	MaxDelete *int

	Report   func(Finding) error
	Warn     func(message string)
	Progress func(bucket string, sofar Summary)

	// beforeWrite lets a test act between a repair's reading and its write.
	beforeWrite func()
}

// RequestError means that the options ask for something that cannot be done.
type RequestError struct{ reason string }

func (e *RequestError) Error() string { return e.reason }

func badRequest(format string, args ...any) error { return &RequestError{fmt.Sprintf(format, args...)} }

// Check returns a *RequestError for what is wrong whatever the databases hold.
func (o Options) Check() error {
	switch {
	case o.DeleteExtra && o.Repair == nil:
		return badRequest("--delete-extra needs --repair")
	case o.MaxDelete != nil && !o.DeleteExtra:
		return badRequest("--max-delete needs --delete-extra")
	case o.MaxDelete != nil && *o.MaxDelete < 0:
		return badRequest("--max-delete must not be negative")
	case o.Settle < 0:
		return badRequest("--settle must not be negative")
	case !utf8.ValidString(o.Prefix) || strings.Contains(o.Prefix, "\x00"):
		return badRequest("--prefix must be UTF-8 without NUL, as object names are")
	case o.Processor == nil:
		return nil
	}
	switch _, mirrors := o.Processor.Mode.(mirroring); {
	case !mirrors && !o.Processor.StoresAsSent():
		return badRequest("verify needs a mode that mirrors its source, and this one does not; if this is a D/R sink or a mirror, pass the --mode that its workers use")
	case o.Repair != nil && len(o.WorkersRemote) > 0 && missesMoves(o.Processor.Mode):
		return badRequest("no location has isCRR here, but the workers ran with it on %s: a repair would point localized objects back at production. Give it the workers' --locations",
			strings.Join(o.WorkersRemote, ", "))
	}
	return nil
}
