package mongod

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"sync/atomic"
	"syscall"

	"go.mongodb.org/mongo-driver/v2/bson"

	"mongo-processor/internal/lab/mongod/child"
	"mongo-processor/internal/when"
)

const (
	loopback = "127.0.0.1"

	// Ports come from below the range that systems give to outgoing connections,
	// so that a stopped member's port is still free when it restarts.
	firstPort    = 20000
	portCount    = 6000
	portAttempts = 20
)

// Node is one mongod or mongos of a cluster.
type Node struct {
	cluster *Cluster
	program string
	name    string
	args    []string
	port    int
	process atomic.Pointer[child.Process]
}

func (c *Cluster) newNode(program, name string, args []string) *Node {
	n := &Node{cluster: c, program: program, name: name, args: args}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.nodes = append(c.nodes, n)
	return n
}

// Addr is the node's host and port.
func (n *Node) Addr() string { return net.JoinHostPort(loopback, strconv.Itoa(n.port)) }

// Running reports whether the node's process is alive.
func (n *Node) Running() bool {
	process := n.process.Load()
	return process != nil && process.Running()
}

// Kill ends the node as a crash would. Its data stays.
func (n *Node) Kill() {
	if process := n.process.Load(); process != nil {
		process.Kill()
	}
}

// Signal sends a signal to the running node, such as one that freezes or thaws it.
func (n *Node) Signal(signal os.Signal) error { return n.process.Load().Signal(signal) }

// Stop shuts the node down cleanly. Its data stays.
func (n *Node) Stop(ctx context.Context) error {
	process := n.process.Load()
	if err := process.Signal(syscall.SIGTERM); err != nil && !errors.Is(err, os.ErrProcessDone) {
		return fmt.Errorf("stop %s: %w", n.name, err)
	}
	select {
	case <-process.Done():
		return nil
	case <-ctx.Done():
		return fmt.Errorf("stop %s: %w", n.name, ctx.Err())
	}
}

// Restart starts the node again on the same port and data, killing it first if
// it runs. It returns once the node listens; Cluster.Primary waits for an election.
func (n *Node) Restart(ctx context.Context) error {
	n.Kill()
	return n.start(ctx)
}

// Command runs an administrative command on this very node, with every right.
func (n *Node) Command(ctx context.Context, command bson.D) (bson.Raw, error) {
	if !n.Running() {
		return nil, fmt.Errorf("%s is not running", n.name)
	}
	user, authSource := n.login()
	query := n.cluster.query(user, authSource)
	query.Set("directConnection", "true")
	uri := url.URL{Scheme: "mongodb", User: user, Host: n.Addr(), Path: "/", RawQuery: query.Encode()}
	return runCommand(ctx, uri.String(), "admin", command)
}

// login gives a mongod the key file's own user, which works before any other
// exists, and on a shard, which has no other. A mongos refuses that one.
func (n *Node) login() (user *url.Userinfo, authSource string) {
	switch {
	case !n.cluster.options.Auth:
		return nil, ""
	case n.isRouter():
		return url.UserPassword(rootUser, n.cluster.rootPassword), "admin"
	default:
		return url.UserPassword("__system", n.cluster.key), "local"
	}
}

func (n *Node) isRouter() bool { return n.program != n.cluster.mongod }

type memberState struct {
	Primary   bool `bson:"isWritablePrimary"`
	Secondary bool `bson:"secondary"`
}

func (n *Node) hello(ctx context.Context) (state memberState, err error) {
	reply, err := n.Command(ctx, bson.D{{Key: "hello", Value: 1}})
	if err == nil {
		err = bson.Unmarshal(reply, &state)
	}
	return state, err
}

var errPortInUse = errors.New("the port is in use")

// randomPort is a variable so that a test can force a clash.
var randomPort = func() int { return firstPort + rand.IntN(portCount) }

func (n *Node) startOnFreePort(ctx context.Context) (err error) {
	for range portAttempts {
		n.port = randomPort()
		if err = n.start(ctx); !errors.Is(err, errPortInUse) {
			break
		}
	}
	return err
}

// start learns from the log that the node listens. A connection would prove
// nothing, since another program may hold the port.
func (n *Node) start(ctx context.Context) error {
	if err := n.launch(); err != nil {
		return fmt.Errorf("run %s: %w", n.program, err)
	}
	for {
		running := n.Running()
		text, err := os.ReadFile(n.logFile())
		if err != nil {
			return fmt.Errorf("read the log of %s: %w", n.name, err)
		}
		log := serverLog(text)
		switch {
		case running && log.listening():
			return nil
		case !running && log.portInUse():
			return fmt.Errorf("listen on %s: %w", n.Addr(), errPortInUse)
		case !running:
			return fmt.Errorf("%s ended (%v): %s", n.program, n.process.Load().State(), log.cause())
		}
		if when.Sleep(ctx, pollInterval) != nil {
			return fmt.Errorf("wait for %s to listen: %w; its log says: %s", n.program, ctx.Err(), log.cause())
		}
	}
}

func (n *Node) launch() error {
	if err := os.Mkdir(n.dataDir(), 0o700); err != nil && !errors.Is(err, os.ErrExist) {
		return err
	}
	log, err := os.Create(n.logFile())
	if err != nil {
		return err
	}
	defer func() { _ = log.Close() }() // The child has its own copy.

	shareOpenFileLimit()
	cmd := exec.Command(n.program, n.arguments()...)
	cmd.Stdout, cmd.Stderr = log, log
	process, err := child.Start(cmd)
	if err != nil {
		return err
	}
	n.process.Store(process)
	return nil
}

func (n *Node) dataDir() string { return filepath.Join(n.cluster.dir, n.name) }
func (n *Node) logFile() string { return n.dataDir() + ".log" }

func (n *Node) arguments() []string {
	opts := n.cluster.options
	args := []string{
		"--bind_ip", loopback, "--port", strconv.Itoa(n.port), "--nounixsocket",
		"--setParameter", "diagnosticDataCollectionEnabled=false",
	}
	// By default a clean shutdown first idles for 15 seconds.
	if !n.isRouter() {
		args = append(args, "--dbpath", n.dataDir(), "--setParameter", "shutdownTimeoutMillisForSignaledShutdown=100")
	} else {
		args = append(args, "--setParameter", "mongosShutdownTimeoutMillisForSignaledShutdown=100")
	}
	if opts.TestCommands {
		args = append(args, "--setParameter", "enableTestCommands=1")
	}
	if opts.Auth {
		args = append(args, "--keyFile", n.cluster.keyFile())
	}
	if files := opts.TLS; files != nil {
		args = append(args, "--tlsMode", "requireTLS", "--tlsCAFile", files.CA, "--tlsCertificateKeyFile", files.Server)
		if files.Client == "" {
			args = append(args, "--tlsAllowConnectionsWithoutCertificates")
		}
	}
	return slices.Concat(args, n.args)
}

// shareOpenFileLimit lets mongod, which keeps a file open for each collection
// and index, inherit the limit that Go raised for this process. Go hands
// children the old, low limit unless the program has set one itself.
func shareOpenFileLimit() {
	var limit syscall.Rlimit
	if syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit) == nil {
		_ = syscall.Setrlimit(syscall.RLIMIT_NOFILE, &limit) // The low limit serves small jobs.
	}
}
