package connect

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	awsconfig "github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/credentials/processcreds"
	"github.com/twmb/franz-go/pkg/sasl"
	awssasl "github.com/twmb/franz-go/pkg/sasl/aws"

	"github.com/tarry/tarry/internal/config"
)

const (
	// credentialsTimeout is under checkTimeout, so that Check does not blame the broker.
	credentialsTimeout = 10 * time.Second
	// renewBefore keeps credentials from expiring on their way to the broker.
	renewBefore = 5 * time.Minute
)

// lastRegion passes over a cluster's name that looks like one.
var lastRegion = regexp.MustCompile(`^.*\.([a-z]+(?:-[a-z]+)+-\d+)\.`)

func regionOf(broker string) string {
	if match := lastRegion.FindStringSubmatch(broker); match != nil {
		return match[1]
	}
	return ""
}

// mskIAM logs in to Amazon MSK with whatever credentials the AWS SDK's chain finds.
type mskIAM struct {
	profile string

	mu sync.Mutex
	// renewing caches credentials that expire. Others are looked up for each connection, since the SDK reads
	// a file only once, and so would miss keys that are rotated there.
	renewing aws.CredentialsProvider
}

func (*mskIAM) Name() string { return config.AWSMSKIAM }

func (m *mskIAM) Authenticate(ctx context.Context, broker string) (sasl.Session, []byte, error) {
	found, err := m.credentials(ctx, broker)
	if err != nil {
		return nil, nil, credentialsFault(err)
	}
	auth := awssasl.Auth{AccessKey: found.AccessKeyID, SecretKey: found.SecretAccessKey, SessionToken: found.SessionToken}
	session, login, err := auth.AsManagedStreamingIAMMechanism().Authenticate(ctx, broker)
	if err != nil {
		return nil, nil, refuse("set AWS_REGION to the cluster's region").about(err)
	}
	return session, login, nil
}

func (m *mskIAM) credentials(ctx context.Context, broker string) (aws.Credentials, error) {
	ctx, cancel := context.WithTimeout(ctx, credentialsTimeout)
	defer cancel()
	m.mu.Lock()
	provider := m.renewing
	m.mu.Unlock()
	if provider != nil {
		return provider.Retrieve(ctx)
	}

	chain, err := awsconfig.LoadDefaultConfig(ctx,
		awsconfig.WithSharedConfigProfile(m.profile),
		awsconfig.WithDefaultRegion(regionOf(broker)), // assuming a role takes one
		awsconfig.WithCredentialsCacheOptions(func(o *aws.CredentialsCacheOptions) { o.ExpiryWindow = renewBefore }),
	)
	if err != nil {
		return aws.Credentials{}, err
	}
	found, err := chain.Credentials.Retrieve(ctx)
	if err == nil && found.CanExpire {
		m.mu.Lock()
		defer m.mu.Unlock()
		m.renewing = chain.Credentials
	}
	return found, err
}

func credentialsFault(err error) error {
	if _, ok := errors.AsType[*processcreds.ProviderError](err); ok {
		// The SDK's text can quote what the program printed, which may be a secret.
		return &fault{err: err, text: "the AWS profile's credential_process gave no credentials; run it by hand to see why"}
	}
	return advice{text: "give Tarry an IAM role, set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or name a profile in kafka.sasl.profile"}.
		about(fmt.Errorf("found no AWS credentials: %w", err))
}
