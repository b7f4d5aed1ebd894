package connect

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/oauth2/clientcredentials"

	"github.com/tarry/tarry/internal/config"
)

func TestPasswords(t *testing.T) {
	for _, name := range []string{config.Plain, config.ScramSHA256, config.ScramSHA512} {
		t.Run(name, func(t *testing.T) {
			_, k := broker(t, kfake.EnableSASL(), kfake.Superuser(name, "app", secret))
			wantFault(t, Check(t.Context(), k), true, "requires SASL")
			k.SASL = config.SASL{Mechanism: name, Username: "app", Password: secret}
			must(t, Check(t.Context(), k))
			k.SASL.Password += "x"
			wantFault(t, Check(t.Context(), k), true, `refused the login of "app"`)
			k.SASL = config.SASL{Mechanism: config.OAuthBearer, Token: secret}
			wantFault(t, Check(t.Context(), k), true, "does not offer OAUTHBEARER")
		})
	}
}

func TestUnwantedSASL(t *testing.T) {
	c, k := broker(t)
	answerHandshakes(c, kerr.IllegalSaslState.Code)
	k.SASL = config.SASL{Mechanism: config.Plain, Username: "app", Password: secret}
	wantFault(t, Check(t.Context(), k), true, "does not use SASL")
}

func answerHandshakes(c *kfake.Cluster, code int16) {
	c.ControlKey(kmsg.SASLHandshake.Int16(), func(req kmsg.Request) (kmsg.Response, error, bool) {
		c.KeepControl()
		return &kmsg.SASLHandshakeResponse{Version: req.GetVersion(), ErrorCode: code}, nil, true
	})
}

// oauthBroker adds the mechanism that kfake lacks. It takes the token "good"
// with the extension cluster=a.
func oauthBroker(t *testing.T) config.Kafka {
	t.Helper()
	c, k := broker(t)
	answerHandshakes(c, 0)
	c.ControlKey(kmsg.SASLAuthenticate.Int16(), func(req kmsg.Request) (kmsg.Response, error, bool) {
		c.KeepControl()
		resp := &kmsg.SASLAuthenticateResponse{Version: req.GetVersion()}
		login, ok := req.(*kmsg.SASLAuthenticateRequest)
		if !ok || !strings.Contains(string(login.SASLAuthBytes), "auth=Bearer good\x01cluster=a\x01") {
			resp.ErrorCode = kerr.SaslAuthenticationFailed.Code
		}
		return resp, nil, true
	})
	k.SASL = config.SASL{Mechanism: config.OAuthBearer, Extensions: map[string]string{"cluster": "a"}}
	return k
}

func TestTokenAndTokenFile(t *testing.T) {
	k := oauthBroker(t)
	k.SASL.Token = "good"
	must(t, Check(t.Context(), k))

	k.SASL.Token, k.SASL.TokenFile = "", filepath.Join(t.TempDir(), "token")
	opts, err := Options(k)
	must(t, err)
	wantFault(t, Check(t.Context(), k), true, "kafka.sasl.token_file")
	must(t, os.WriteFile(k.SASL.TokenFile, []byte(secret), 0o600))
	wantFault(t, Explain(k, ping(t.Context(), opts)), true, "refused the token")
	must(t, os.WriteFile(k.SASL.TokenFile, []byte("good\n"), 0o600))
	must(t, ping(t.Context(), opts))
}

type provider struct {
	url    string
	issued atomic.Int32
	down   atomic.Bool
}

func newProvider(t *testing.T) *provider {
	t.Helper()
	p := new(provider)
	s := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		switch _, password, _ := r.BasicAuth(); {
		case p.down.Load():
			w.WriteHeader(http.StatusServiceUnavailable)
		case password != secret:
			w.WriteHeader(http.StatusUnauthorized)
			_, _ = fmt.Fprintf(w, `{"error": "invalid_client", "error_description": "it is not %s"}`, secret)
		default:
			p.issued.Add(1)
			_, _ = fmt.Fprint(w, `{"access_token": "good", "expires_in": 3600}`)
		}
	}))
	t.Cleanup(s.Close)
	p.url = s.URL
	return p
}

func TestClientCredentials(t *testing.T) {
	k, p := oauthBroker(t), newProvider(t)
	k.SASL.TokenURL, k.SASL.ClientID, k.SASL.ClientSecret = p.url, "app", secret
	must(t, Check(t.Context(), k))
	if n := p.issued.Load(); n != 1 {
		t.Errorf("%d tokens for two connections", n)
	}
	k.SASL.ClientSecret = "wrong"
	wantFault(t, Check(t.Context(), k), true, "HTTP 401, invalid_client")
	p.down.Store(true)
	wantFault(t, Check(t.Context(), k), false, "HTTP 503")
}

func TestATokenOutlivesAnOutageOfItsProvider(t *testing.T) {
	p := newProvider(t)
	cache := &tokenCache{turn: make(chan struct{}, 1), client: clientcredentials.Config{TokenURL: p.url, ClientID: "app", ClientSecret: secret}}
	renew := func() error {
		cache.renewAt = time.Time{}
		_, err := cache.get(t.Context())
		return err
	}
	must(t, renew())
	must(t, renew())
	if n := p.issued.Load(); n != 2 {
		t.Errorf("%d tokens issued, want 2", n)
	}
	p.down.Store(true)
	must(t, renew())
	cache.expiresAt = time.Now()
	wantFault(t, renew(), false, "HTTP 503")
}
