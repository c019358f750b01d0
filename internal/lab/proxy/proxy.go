// Package proxy forwards TCP connections on loopback, and plays what a network
// can do to them: distance, an outage, a forgetful firewall, a load balancer.
package proxy

import (
	"io"
	"net"
	"sync"
	"sync/atomic"
	"time"
)

// Proxy stands before one or more servers. Clients that discover servers go
// round it, so MongoDB's need directConnection=true.
type Proxy struct {
	listener  net.Listener
	targets   []string
	roundTrip atomic.Int64
	running   sync.WaitGroup

	mu  sync.Mutex
	cut bool
	// conns holds true for a connection that has been silenced.
	conns map[net.Conn]bool
}

// Start listens on a free port. Each target is a host and port; new connections go to each in turn.
func Start(targets ...string) (*Proxy, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	p := &Proxy{listener: listener, targets: targets, conns: map[net.Conn]bool{}}
	p.running.Go(p.accept)
	return p, nil
}

// Close ends the proxy and its connections.
func (p *Proxy) Close() {
	_ = p.listener.Close()
	p.Cut()
	p.running.Wait()
}

// Addr is the host and port to connect to.
func (p *Proxy) Addr() string { return p.listener.Addr().String() }

// Delay adds so much to every round trip from now on. It does not limit bandwidth.
func (p *Proxy) Delay(roundTrip time.Duration) { p.roundTrip.Store(int64(roundTrip)) }

// Cut closes every connection, and each new one at once, until Restore.
func (p *Proxy) Cut() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.cut = true
	for conn := range p.conns {
		_ = conn.Close()
	}
}

// Restore lets new connections through again.
func (p *Proxy) Restore() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.cut = false
}

// Silence leaves the present connections open, and drops all that the target
// sends on them, as a firewall that has forgotten them does. New ones work.
func (p *Proxy) Silence() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for conn := range p.conns {
		p.conns[conn] = true
	}
}

func (p *Proxy) accept() {
	for turn := 0; ; turn++ {
		client, err := p.listener.Accept()
		if err != nil {
			return
		}
		p.running.Go(func() { p.forward(client, turn) })
	}
}

func (p *Proxy) forward(client net.Conn, turn int) {
	defer p.drop(client)
	if !p.admit(client) {
		return
	}
	server, err := p.dial(turn)
	if err != nil {
		return
	}
	defer p.drop(server)
	if !p.admit(server) {
		return
	}
	p.running.Go(func() {
		defer p.drop(server)
		_, _ = io.Copy(server, client)
	})
	// The answers bear the whole delay: a client cannot tell, and one timer errs less than two.
	underWay := make(chan chunk, chunksUnderWay)
	p.running.Go(func() { p.receive(server, underWay) })
	for c := range underWay {
		time.Sleep(time.Until(c.due))
		if !p.isSilenced(client) {
			if _, err := client.Write(c.buffer[:c.length]); err != nil {
				_ = server.Close() // which ends receive
			}
		}
		buffers.Put(c.buffer)
	}
}

// dial passes over the targets that are down.
func (p *Proxy) dial(turn int) (server net.Conn, err error) {
	for i := range p.targets {
		if server, err = net.Dial("tcp", p.targets[(turn+i)%len(p.targets)]); err == nil {
			break
		}
	}
	return server, err
}

// Together they hold MongoDB's largest batch, so that it is delayed only once.
const chunkSize, chunksUnderWay = 64 << 10, 512

var buffers = sync.Pool{New: func() any { return new([chunkSize]byte) }}

// chunk is a part of an answer on its way to the client.
type chunk struct {
	buffer *[chunkSize]byte
	length int
	due    time.Time
}

func (p *Proxy) receive(server net.Conn, underWay chan<- chunk) {
	defer close(underWay)
	for {
		buffer, _ := buffers.Get().(*[chunkSize]byte)
		length, err := server.Read(buffer[:])
		if err != nil {
			return
		}
		underWay <- chunk{buffer, length, time.Now().Add(time.Duration(p.roundTrip.Load()))}
	}
}

// admit records a connection for Cut to close, unless the proxy is cut already.
func (p *Proxy) admit(conn net.Conn) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.conns[conn] = false
	return !p.cut
}

func (p *Proxy) isSilenced(conn net.Conn) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.conns[conn]
}

func (p *Proxy) drop(conn net.Conn) {
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.conns, conn)
	_ = conn.Close()
}
