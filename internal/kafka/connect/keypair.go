package connect

import (
	"crypto/tls"
	"fmt"
	"sync/atomic"
)

// KeyPair returns a function that reads a certificate and its key anew, so that they can be replaced without a
// restart. The error names the section of the configuration.
func KeyPair(section, certFile, keyFile string) (func() *tls.Certificate, error) {
	first, err := tls.LoadX509KeyPair(certFile, keyFile)
	if err != nil {
		return nil, fmt.Errorf("%s.cert_file and key_file: %w; they must be a PEM certificate and its unencrypted PEM key", section, err)
	}
	var lastGood atomic.Pointer[tls.Certificate]
	lastGood.Store(&first)
	return func() *tls.Certificate {
		// Midway through a rotation the two files do not match, and the old pair still works.
		if cert, err := tls.LoadX509KeyPair(certFile, keyFile); err == nil {
			lastGood.Store(&cert)
		}
		return lastGood.Load()
	}, nil
}
