package connect

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"regexp"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/oauth"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"
	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"

	"github.com/tarry/tarry/internal/config"
)

const (
	// tokenTimeout is under checkTimeout, so that Check blames the right server.
	tokenTimeout = 4 * time.Second
	// unknownLifetime is assumed for a token that does not say when it expires.
	unknownLifetime = time.Minute
)

func mechanism(s config.SASL) (sasl.Mechanism, error) {
	switch strings.ToUpper(s.Mechanism) {
	case config.Plain:
		return plain.Auth{User: s.Username, Pass: s.Password}.AsMechanism(), nil
	case config.ScramSHA256:
		return scram.Auth{User: s.Username, Pass: s.Password}.AsSha256Mechanism(), nil
	case config.ScramSHA512:
		return scram.Auth{User: s.Username, Pass: s.Password}.AsSha512Mechanism(), nil
	case config.OAuthBearer:
		next := tokens(s)
		return oauth.Oauth(func(ctx context.Context) (oauth.Auth, error) {
			token, err := next(ctx)
			return oauth.Auth{Token: token, Extensions: s.Extensions}, err
		}), nil
	case config.AWSMSKIAM:
		return &mskIAM{profile: s.Profile}, nil
	}
	return nil, refusal(fmt.Errorf("kafka.sasl.mechanism: unknown value %q", s.Mechanism))
}

// tokens returns the function that gives each new connection its token.
func tokens(s config.SASL) func(context.Context) (string, error) {
	switch {
	case s.TokenURL != "":
		c := &tokenCache{turn: make(chan struct{}, 1), client: clientcredentials.Config{
			ClientID: s.ClientID, ClientSecret: s.ClientSecret, TokenURL: s.TokenURL, Scopes: s.Scopes,
		}}
		return c.get
	case s.TokenFile != "":
		return func(context.Context) (string, error) { return readToken(s.TokenFile) }
	}
	return func(context.Context) (string, error) { return strings.TrimSpace(s.Token), nil }
}

func readToken(path string) (string, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return "", refusal(fmt.Errorf("kafka.sasl.token_file: %w", err))
	}
	token := strings.TrimSpace(string(data))
	if token == "" {
		// It may be in the middle of being rewritten.
		return "", &fault{text: "kafka.sasl.token_file: " + path + " is empty"}
	}
	return token, nil
}

// A tokenCache renews its token at half its life. Kafka ends a session when its
// token expires, so one about to expire is of little use; and the second half
// rides out an outage of the token endpoint.
type tokenCache struct {
	client clientcredentials.Config

	turn               chan struct{} // a lock that a caller can stop waiting for
	token              string
	renewAt, expiresAt time.Time
}

func (c *tokenCache) get(ctx context.Context) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, tokenTimeout)
	defer cancel()
	select {
	case c.turn <- struct{}{}:
		defer func() { <-c.turn }()
	case <-ctx.Done():
		return "", tokenFault(ctx.Err())
	}

	now := time.Now()
	if now.Before(c.renewAt) {
		return c.token, nil
	}
	switch t, err := c.client.Token(ctx); {
	case err == nil:
		c.token, c.expiresAt = t.AccessToken, t.Expiry
		if t.Expiry.IsZero() {
			c.expiresAt = now.Add(unknownLifetime)
		}
	case !time.Now().Before(c.expiresAt):
		return "", tokenFault(err)
	}
	c.renewAt = now.Add(c.expiresAt.Sub(now) / 2)
	return c.token, nil
}

var oauthErrorCode = regexp.MustCompile(`^(invalid|unauthorized|unsupported|access)_[a-z_]{1,20}$`)

// tokenFault leaves out the URL and the response's body: either may hold a secret.
func tokenFault(err error) error {
	if answer, ok := errors.AsType[*oauth2.RetrieveError](err); ok {
		code := answer.Response.StatusCode
		status := fmt.Sprintf("HTTP %d", code)
		if oauthErrorCode.MatchString(answer.ErrorCode) {
			status += ", " + answer.ErrorCode
		}
		if code >= http.StatusInternalServerError || code == http.StatusTooManyRequests || code == http.StatusRequestTimeout {
			return &fault{err: err, text: "kafka.sasl.token_url is failing (" + status + "); check the identity provider"}
		}
		return &fault{err: err, refused: true,
			text: "kafka.sasl.token_url gave no token (" + status + "); check it, client_id, client_secret and scopes"}
	}
	cause := err
	if u, ok := errors.AsType[*url.Error](err); ok {
		cause = u.Err
	}
	return &fault{err: err, text: fmt.Sprintf("kafka.sasl.token_url gave no token: %v; check the URL and the identity provider", cause)}
}
