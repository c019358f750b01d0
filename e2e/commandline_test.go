package e2e

import (
	"net"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"mongo-processor/internal/lab/testenv"
)

// invoke runs the program to its end, which must have the given exit status.
func invoke(t *testing.T, status int, args ...string) *testenv.Process {
	t.Helper()
	p := testenv.Start(t, args...)
	if got := p.Wait(patience); got != status {
		t.Fatalf("%q: exit status %d, want %d", args, got, status)
	}
	return p
}

// listenOnLoopback returns a port of the test's own, at which nothing ever answers.
func listenOnLoopback(t *testing.T) *net.TCPListener {
	t.Helper()
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = listener.Close() })
	return listener
}

func writeConfigText(t *testing.T, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "config.yaml")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// helpSection returns the indented lines under a heading of --help.
func helpSection(help, heading string) string {
	return strings.TrimPrefix(regexp.MustCompile(`(?m)^`+heading+`:\n(?:(?: .*)?\n)*`).FindString(help), heading+":\n")
}

func TestEveryCommandsHelpHasExamplesThatUseItsOwnFlags(t *testing.T) {
	t.Parallel()
	helps := map[string]string{}
	var visit func(path []string)
	visit = func(path []string) {
		help := invoke(t, 0, append(slices.Clone(path), "--help")...).Stdout()
		helps[strings.Join(path, " ")] = help
		for line := range strings.Lines(helpSection(help, "Available Commands")) {
			if words := strings.Fields(line); len(words) > 0 && words[0] != "help" && words[0] != "completion" {
				visit(append(slices.Clone(path), words[0]))
			}
		}
	}
	visit(nil)
	for _, name := range []string{
		"run", "apply", "check", "conformance", "demo", "status", "pause", "resume", "parked list", "parked show",
		"parked replay", "parked discard", "offsets set", "verify", "history", "rollback",
	} {
		if helps[name] == "" {
			t.Errorf("there is no command %q", name)
		}
	}
	for name, help := range helps {
		examples := helpSection(help, "Examples")
		if !strings.Contains(examples, "mongo-processor "+name) {
			t.Errorf("%q has no example", name)
		}
		for _, example := range regexp.MustCompile(`mongo-processor `+name+` (?:.*\\\n)*[^|\n]*`).FindAllString(examples, -1) {
			for _, flag := range regexp.MustCompile(` --[a-z-]+`).FindAllString(example, -1) {
				if helpSection(help, "Available Commands") == "" && !strings.Contains(helpSection(help, "Flags")+helpSection(help, "Global Flags"), flag) {
					t.Errorf("an example of %q uses%s, which it does not have", name, flag)
				}
			}
		}
	}
}

func TestVersionIsPrinted(t *testing.T) {
	t.Parallel()
	if got := invoke(t, 0, "--version").Stdout(); !regexp.MustCompile(`^mongo-processor version \S+\n$`).MatchString(got) {
		t.Errorf("got %q", got)
	}
}

func TestNoCommandMeansRunAndFlagsGoAnywhere(t *testing.T) {
	t.Parallel()
	s := newSite(t, 1)
	s.send(0, photo("a", 1).Put())
	invoke(t, 0, "--config", s.config, "--until-caught-up")
	if got := s.count("photos"); got != 2 {
		t.Errorf("photos has %d documents", got)
	}
	file := s.applyInput(photo("a", 1).Put())
	for _, args := range [][]string{
		{"--config", s.config, "apply", "--dry-run", file},
		{"apply", file, "--dry-run", "--config=" + s.config},
		{"--dry-run", "--config", s.config, "apply", file},
		{"--config", s.config, "--dry-run", "apply", file},
	} {
		wantText(t, invoke(t, 0, args...).Stdout(), "nothing was written", "1 duplicate")
	}
}

func TestBadUsageExitsTwoAndSaysWhatIsWrong(t *testing.T) {
	t.Parallel()
	for want, args := range map[string][]string{
		"this?\n  apply\n":   {"aply"},
		"unknown flag":       {"check", "--conect"},
		"takes one FILE":     {"apply"},
		"needs a command":    {"parked"},
		"needs an argument":  {"--config"},
		"--mongodb":          {"demo", "--mongodb", "localhost"},
		"none.yaml":          {"check", "--config", "none.yaml"},
		"kafka.hosts":        {},
		`unknown command "x`: {"run", "x"},
	} {
		p := invoke(t, 2, args...)
		if wantText(t, p.Stderr(), want); p.Stdout() != "" {
			t.Errorf("%q printed on standard output: %s", args, p.Stdout())
		}
	}
}

func TestEveryConfigurationProblemIsReportedAtOnceAndBeforeConnecting(t *testing.T) {
	t.Parallel()
	listener := listenOnLoopback(t)
	file := writeConfigText(t, strings.ReplaceAll(`
kafka: {hosts: "ADDRESS"}
extensions:
  mongoProcessor:
    mode: backup
    topic: "not legal"
    groupID: g
    probeServer: {port: 99999}
    mongodb: {replicaSetHosts: "ADDRESS"}
`, "ADDRESS", listener.Addr().String()))
	for _, args := range [][]string{{"run"}, {"check", "--connect"}} {
		wantText(t, invoke(t, 2, append(args, "--config", file)...).Stderr(),
			"mongoProcessor.mode", "backup", "ingestion", "mongoProcessor.topic", "groupID", "groupId", "probeServer.port", "99999")
	}
	if err := listener.SetDeadline(time.Now().Add(10 * time.Millisecond)); err != nil {
		t.Fatal(err)
	}
	if _, err := listener.Accept(); err == nil {
		t.Error("it connected")
	}
}

func TestEveryExampleConfigurationPassesCheck(t *testing.T) {
	t.Parallel()
	files, err := filepath.Glob("../examples/*.yaml")
	if err != nil || len(files) < 2 {
		t.Fatalf("found %q, error %v", files, err)
	}
	for _, file := range append(files, "../examples/config.json") {
		wantText(t, invoke(t, 0, "check", "--config", file).Stdout(), file, "kafka hosts", "mongodb database")
	}
}

func TestCheckConnectReportsBothEndsAndWritesNothing(t *testing.T) {
	t.Parallel()
	s := newSite(t, 2)
	wantText(t, s.run(0, "check", "--connect").Stdout(), "has 2 partitions", "has 1 bucket record")
	p := s.run(1, "check", "--connect", "--topic", "absent")
	wantText(t, p.Stderr(), `no such topic "absent"`)
	wantText(t, p.Stdout(), "MongoDB is reachable")
	if names, err := s.db.DB.ListCollectionNames(t.Context(), struct{}{}); err != nil || len(names) != 1 {
		t.Errorf("the sink has collections %q, error %v", names, err)
	}
}

func TestCheckConnectNamesEndsThatAreClosedOrSilent(t *testing.T) {
	t.Parallel()
	for name, isClosed := range map[string]bool{"closed": true, "silent": false} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			kafka, mongodb := listenOnLoopback(t), listenOnLoopback(t)
			if isClosed {
				_, _ = kafka.Close(), mongodb.Close()
			}
			p := testenv.Start(t, "check", "--connect", "--topic", "t", "--group", "g",
				"--brokers", kafka.Addr().String(), "--mongodb", "mongodb://"+mongodb.Addr().String()+"/metadata")
			if status := p.Wait(25 * time.Second); status != 1 || strings.Count(p.Stderr(), "\n") != 2 {
				t.Errorf("exit status %d; want 1, and a line for each end", status)
			}
			wantText(t, p.Stderr(), "Kafka at "+kafka.Addr().String(), "MongoDB at "+mongodb.Addr().String())
		})
	}
}

func TestNoSecretIsPrintedWhereverItIsTyped(t *testing.T) {
	t.Parallel()
	const secret = "hunter2secret"
	address := listenOnLoopback(t).Addr().String()
	uri := "mongodb://user:" + secret + "@" + address + "/metadata"
	file := writeConfigText(t, `
kafka:
  hosts: "`+address+`"
  consumerParams: {security.protocol: sasl_plaintext, sasl.mechanism: PLAIN, sasl.username: user, sasl.password: `+secret+`}
extensions:
  mongoProcessor: {topic: t, groupId: g, mongodb: {uri: "`+uri+`"}}
`)
	var started []*testenv.Process
	for _, args := range [][]string{
		{"check"}, {"check", "--connect"}, {"apply", "-"}, {"demo", "--mongodb", uri},
		{"check", "--mongodb", uri + "?w=0"}, {"check", "--mongodb", "mongo://user:" + secret + "@" + address},
		{uri}, {"check", uri}, {"apply", uri}, {"--mongdb=" + uri}, {"-m" + uri}, {"check", "--connect=" + uri},
		{"check", "--brokers", uri}, {"check", "--topic", uri}, {"check", "--mode", uri}, {"check", "--locations", uri},
	} {
		started = append(started, testenv.Start(t, append(args, "--config", file)...))
	}
	for _, p := range started {
		if p.Wait(patience); p.Output() == "" || strings.Contains(p.Output(), secret) {
			t.Errorf("got:\n%s", p.Output())
		}
	}
}
