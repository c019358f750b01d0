// Command mongo-processor applies a Kafka stream of S3 object metadata to the
// MongoDB behind a Zenko object store.
package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"
	_ "time/tzdata" // The image has no zone files.
)

// echoWithin is how soon a repeat is taken for the same signal: timeout(1)
// sends each to the process and then to its group.
const echoWithin = 100 * time.Millisecond

func main() {
	// Go takes a zone that it does not know for UTC, which would shift a rollback's time.
	if zone := strings.TrimPrefix(os.Getenv("TZ"), ":"); zone != "" && !strings.HasPrefix(zone, "UTC") && time.Local.String() == "UTC" {
		fmt.Fprintf(os.Stderr, "warning: TZ is %q, which is not a time zone such as Europe/Paris; times are in UTC\n", zone)
	}
	ctx, cancel := context.WithCancel(context.Background())
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	go func() {
		first := <-signals
		began := time.Now()
		cancel()
		for next := range signals {
			if next != first || time.Since(began) > echoWithin {
				fmt.Fprintln(os.Stderr, "mongo-processor: second signal; exiting at once")
				os.Exit(exitFailed)
			}
		}
	}()
	os.Exit(run(ctx, os.Args[1:], os.Stdin, os.Stdout, os.Stderr))
}
