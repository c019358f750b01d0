//go:build soak

package e2e

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"net/netip"
	"os"
	"sync"
	"syscall"
	"testing"
	"time"

	"mongo-processor/internal/lab/testenv"
)

// startKafka returns the soak's topic, and adds the broker's faults.
func (f *faults) startKafka(t *testing.T) *testenv.Topic {
	target := new(sync.Mutex)
	if script := os.Getenv("TEST_KAFKA_START"); script != "" {
		start := func() *testenv.Process {
			broker := testenv.Command{Path: script}.Start(t)
			broker.WaitForOutput(recoverWithin, "Kafka Server started")
			return broker
		}
		broker := start()
		f.add("Kafka's broker is killed", 2, target, func(dice) bool {
			broker.Kill()
			broker = start()
			f.insist("ask the restarted broker", func() error {
				_, err := f.topic.Admin.FetchOffsets(t.Context(), f.topic.Group)
				ends, listing := f.topic.Admin.ListEndOffsets(t.Context(), f.topic.Name)
				return errors.Join(err, listing, ends.Error())
			})
			return true
		})
		f.add("Kafka's broker freezes", 2, target, func(d dice) bool {
			broker.Signal(syscall.SIGSTOP)
			d.last(4 * time.Second)
			broker.Signal(syscall.SIGCONT)
			return true
		})
	}
	topic := testenv.Kafka(t, soakPartitions)
	f.kafka = &kafkaGate{broker: topic.Brokers[0]}
	f.add("Kafka's answers are held back", 3, target, func(d dice) bool {
		f.kafka.shut.Lock()
		defer f.kafka.shut.Unlock()
		d.last(4 * time.Second)
		return true
	})
	return topic
}

// kafkaGate stands before a lone broker.
type kafkaGate struct {
	broker string
	shut   sync.RWMutex
}

// newRoute returns a proxy that a client cannot go round, since the broker's answers give its address for the broker's.
func (g *kafkaGate) newRoute(t *testing.T) *testenv.Proxy {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = listener.Close() })
	route := testenv.NewProxy(t, listener.Addr().String())
	go func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			go g.forward(client, route.Addr())
		}
	}()
	return route
}

func (g *kafkaGate) forward(client net.Conn, route string) {
	defer func() { _ = client.Close() }()
	broker, err := net.Dial("tcp", g.broker)
	if err != nil {
		return
	}
	go func() {
		_, _ = io.Copy(broker, client)
		_ = broker.Close()
	}()
	for {
		answer := make([]byte, 4)
		if _, err := io.ReadFull(broker, answer); err != nil {
			return
		}
		answer = append(answer, make([]byte, binary.BigEndian.Uint32(answer))...)
		if _, err := io.ReadFull(broker, answer[4:]); err != nil {
			return
		}
		g.shut.RLock()
		_, _ = client.Write(bytes.ReplaceAll(answer, kafkaAddress(g.broker), kafkaAddress(route)))
		g.shut.RUnlock()
	}
}

// kafkaAddress is a host and port as Kafka's protocol has them.
func kafkaAddress(address string) []byte {
	parsed := netip.MustParseAddrPort(address)
	return binary.BigEndian.AppendUint32([]byte(parsed.Addr().String()), uint32(parsed.Port()))
}
