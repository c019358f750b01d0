package testenv

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"
)

// Certificates is a throwaway certificate authority, with a server certificate
// for 127.0.0.1 and localhost and a client certificate. The files are PEM.
type Certificates struct {
	CAFile string

	ServerKeyFile      string
	ServerCombinedFile string // certificate and key in one file, as MongoDB wants them

	ClientCertFile     string
	ClientKeyFile      string
	ClientCombinedFile string

	pool           *x509.CertPool
	server, client tls.Certificate
}

// NewCertificates makes a new authority, so two sets do not trust each other.
func NewCertificates(t testing.TB) *Certificates {
	t.Helper()
	ca := issue(t, nil, &x509.Certificate{
		Subject:               pkix.Name{CommonName: "test authority"},
		IsCA:                  true,
		BasicConstraintsValid: true,
		KeyUsage:              x509.KeyUsageCertSign,
	})
	server := issue(t, &ca, &x509.Certificate{
		Subject:     pkix.Name{CommonName: "localhost", Organization: []string{"servers"}},
		DNSNames:    []string{"localhost"},
		IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1), net.IPv6loopback},
		KeyUsage:    x509.KeyUsageDigitalSignature,
		// Members of a replica set show this certificate to each other as clients.
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
	})
	client := issue(t, &ca, &x509.Certificate{
		Subject:     pkix.Name{CommonName: "client", Organization: []string{"clients"}},
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
	})

	dir := t.TempDir()
	write := func(name string, blocks ...[]byte) string {
		path := filepath.Join(dir, name)
		must(t, "write "+name, os.WriteFile(path, slices.Concat(blocks...), 0o600))
		return path
	}
	pool := x509.NewCertPool()
	pool.AddCert(ca.Leaf)
	return &Certificates{
		CAFile:             write("ca.crt", certificatePEM(ca)),
		ServerKeyFile:      write("server.key", keyPEM(t, server)),
		ServerCombinedFile: write("server.pem", certificatePEM(server), keyPEM(t, server)),
		ClientCertFile:     write("client.crt", certificatePEM(client)),
		ClientKeyFile:      write("client.key", keyPEM(t, client)),
		ClientCombinedFile: write("client.pem", certificatePEM(client), keyPEM(t, client)),
		pool:               pool,
		server:             server,
		client:             client,
	}
}

// ServerConfig checks a client's certificate if it shows one. For mutual TLS,
// set ClientAuth to tls.RequireAndVerifyClientCert on the result.
func (c *Certificates) ServerConfig() *tls.Config {
	return &tls.Config{
		Certificates: []tls.Certificate{c.server},
		ClientCAs:    c.pool,
		ClientAuth:   tls.VerifyClientCertIfGiven,
		MinVersion:   tls.VersionTLS12,
	}
}

// ClientConfig trusts the authority and shows the client certificate.
func (c *Certificates) ClientConfig() *tls.Config {
	return &tls.Config{Certificates: []tls.Certificate{c.client}, RootCAs: c.pool, MinVersion: tls.VersionTLS12}
}

// issue signs the template with the authority, or with its own key if there is none.
func issue(t testing.TB, authority *tls.Certificate, template *x509.Certificate) tls.Certificate {
	t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must(t, "generate a key", err)
	if authority == nil {
		authority = &tls.Certificate{Leaf: template, PrivateKey: key}
	}
	template.NotBefore = time.Now().Add(-time.Hour)
	template.NotAfter = time.Now().AddDate(1, 0, 0)
	der, err := x509.CreateCertificate(rand.Reader, template, authority.Leaf, key.Public(), authority.PrivateKey)
	must(t, "sign a certificate", err)
	leaf, err := x509.ParseCertificate(der)
	must(t, "parse a certificate", err)
	return tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key, Leaf: leaf}
}

func certificatePEM(c tls.Certificate) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: c.Leaf.Raw})
}

func keyPEM(t testing.TB, c tls.Certificate) []byte {
	t.Helper()
	der, err := x509.MarshalPKCS8PrivateKey(c.PrivateKey)
	must(t, "encode a key", err)
	return pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der})
}
