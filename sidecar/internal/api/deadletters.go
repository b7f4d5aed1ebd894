package api

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"slices"

	"github.com/danielgtaylor/huma/v2"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tarry/tarry/dlq"
	"github.com/tarry/tarry/internal/apitypes"
)

// DeadLetters finds the topics that the dead-letter routes may read.
type DeadLetters interface {
	Find(context.Context, apitypes.DeadLetterFilter) (apitypes.DeadLetterPlaces, error)
	IsQueue(name string) bool
	// ForeseeReplay returns what takes the records of a replay, and what then says which will not arrive at once.
	ForeseeReplay() (add func(*kgo.Record), warnings func(context.Context) []string)
}

type countLetters struct {
	apitypes.DeadLetterFilter
	All bool `query:"all" doc:"Include letters that were replayed or purged."`
}

type listLetters struct {
	apitypes.DeadLetterFilter
	All   bool   `query:"all" doc:"Include letters that were replayed or purged."`
	After string `query:"after" doc:"The previous page's next."`
	Limit int    `query:"limit" minimum:"1" maximum:"10000" default:"100"`
}

type showLetter struct {
	apitypes.DeadLetterTopic
	Partition int32 `path:"partition" minimum:"0"`
	Offset    int64 `path:"offset" minimum:"0"`
}

func addDeadLetters(api huma.API, d DeadLetters) {
	huma.Register(api, operation(http.MethodGet, "/dead-letters", "list-dead-letters", "List dead letters"),
		func(ctx context.Context, in *listLetters) (*response[apitypes.DeadLetterPage], error) {
			var page apitypes.DeadLetterPage
			s, err := selectLetters(ctx, d, in.DeadLetterFilter)
			if err == nil {
				page, err = s.page(ctx, in.All, in.After, in.Limit)
			}
			return respond(page, letterError(err))
		})
	huma.Register(api, operation(http.MethodGet, "/dead-letters/counts", "count-dead-letters", "Count dead letters by reason"),
		func(ctx context.Context, in *countLetters) (*response[apitypes.DeadLetterCounts], error) {
			var counts apitypes.DeadLetterCounts
			s, err := selectLetters(ctx, d, in.DeadLetterFilter)
			if err == nil {
				counts, err = s.counts(ctx, in.All)
			}
			return respond(counts, letterError(err))
		})
	huma.Register(api, operation(http.MethodGet, "/dead-letters/groups", "group-dead-letters", "Group dead letters by reason and error"),
		func(ctx context.Context, in *countLetters) (*response[apitypes.DeadLetterGroups], error) {
			var groups apitypes.DeadLetterGroups
			s, err := selectLetters(ctx, d, in.DeadLetterFilter)
			if err == nil {
				groups, err = s.groups(ctx, in.All)
			}
			return respond(groups, letterError(err))
		})
	huma.Register(api, operation(http.MethodGet, "/dead-letters/{partition}/{offset}", "show-dead-letter", "Show a dead letter"),
		func(ctx context.Context, in *showLetter) (*response[apitypes.DeadLetterRecord], error) {
			var letter dlq.Letter
			at := dlq.Position{Partition: in.Partition, Offset: in.Offset}
			var topic dlq.Topic
			topics, _, err := selectTopics(ctx, d, apitypes.DeadLetterFilter{DeadLetterTopic: in.DeadLetterTopic, At: []string{at.String()}})
			if err == nil {
				topic = topics[0]
				letter, err = topic.Get(ctx, at)
			}
			return respond(apitypes.RecordOf(topic.Name, letter), letterError(err))
		})
	addReplayAndPurge(api, d)
}

func parseLetterFilter(in apitypes.DeadLetterFilter) (f dlq.Filter, err error) {
	f = dlq.Filter{Since: in.Since, Until: in.Until, ID: in.ID, Error: in.Error}
	for _, reason := range in.Reasons {
		if !slices.Contains(dlq.Reasons(), dlq.Reason(reason)) {
			return f, badLetterRequest("%q is not a reason; use one of %s", reason, dlq.Reasons())
		}
		f.Reasons = append(f.Reasons, dlq.Reason(reason))
	}
	if in.Group != "" {
		if f.Group, err = dlq.ParseGroupID(in.Group); err != nil {
			return f, badLetterRequest("group: %s", err)
		}
	}
	for _, text := range in.At {
		at, err := dlq.ParsePosition(text)
		if err != nil {
			return f, badLetterRequest("at: %s", err)
		}
		f.At = append(f.At, at)
	}
	switch {
	case in.Key != "" && in.Key64 != "":
		return f, badLetterRequest("give just one of key and key_base64")
	case in.Key != "":
		f.Key = []byte(in.Key)
	case in.Key64 != "":
		if f.Key, err = base64.StdEncoding.DecodeString(in.Key64); err != nil {
			return f, badLetterRequest("key_base64: %s", err)
		}
	}
	return f, nil
}

func badLetterRequest(format string, args ...any) error {
	return &apitypes.Error{Status: http.StatusUnprocessableEntity, Detail: fmt.Sprintf(format, args...)}
}

func letterError(err error) error {
	switch {
	case errors.Is(err, dlq.ErrNotFound):
		return &apitypes.Error{Status: http.StatusNotFound, Detail: err.Error()}
	case errors.Is(err, dlq.ErrSuperseded):
		return &apitypes.Error{Status: http.StatusConflict, Detail: err.Error()}
	}
	return err
}
