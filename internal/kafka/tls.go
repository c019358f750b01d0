package kafka

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"os"
	"path/filepath"

	"mongo-processor/config"
)

func loadTLS(security config.KafkaSecurity) (*tls.Config, error) {
	tlsConfig := &tls.Config{MinVersion: tls.VersionTLS12}
	if security.CAFile != "" {
		pool, err := loadAuthorities(security.CAFile)
		if err != nil {
			return nil, fmt.Errorf("load Kafka's ssl.ca.location: %w", err)
		}
		tlsConfig.RootCAs = pool
	}
	if security.CertificateFile != "" {
		pair, err := tls.LoadX509KeyPair(security.CertificateFile, security.KeyFile)
		if err != nil {
			return nil, fmt.Errorf("load Kafka's client certificate %s and its unencrypted key %s: %w", security.CertificateFile, security.KeyFile, err)
		}
		tlsConfig.Certificates = []tls.Certificate{pair}
	}
	// The standard check is of the chain and the name together.
	tlsConfig.InsecureSkipVerify = security.AnyCertificate || security.AnyHostName
	if security.AnyHostName && !security.AnyCertificate {
		tlsConfig.VerifyConnection = func(state tls.ConnectionState) error { return verifyChain(state.PeerCertificates, tlsConfig.RootCAs) }
	}
	return tlsConfig, nil
}

// verifyChain checks a server's certificates, of which a handshake gives at least one, whatever host they name.
func verifyChain(chain []*x509.Certificate, roots *x509.CertPool) error {
	intermediates := x509.NewCertPool()
	for _, certificate := range chain[1:] {
		intermediates.AddCert(certificate)
	}
	if _, err := chain[0].Verify(x509.VerifyOptions{Roots: roots, Intermediates: intermediates}); err != nil {
		return &tls.CertificateVerificationError{UnverifiedCertificates: chain, Err: err}
	}
	return nil
}

// loadAuthorities reads a PEM file or, as librdkafka does, a directory of them.
func loadAuthorities(path string) (*x509.CertPool, error) {
	files := []string{path}
	if entries, err := os.ReadDir(path); err == nil {
		files = nil
		for _, entry := range entries {
			files = append(files, filepath.Join(path, entry.Name()))
		}
	}
	pool, found := x509.NewCertPool(), false
	for _, file := range files {
		pem, err := os.ReadFile(file)
		// A directory may hold others, as a mounted Kubernetes secret does.
		if err != nil && file == path {
			return nil, err
		}
		found = pool.AppendCertsFromPEM(pem) || found
	}
	if !found {
		return nil, fmt.Errorf("%s holds no PEM certificate", path)
	}
	return pool, nil
}
