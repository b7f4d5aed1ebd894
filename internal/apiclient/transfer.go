package apiclient

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"time"

	"github.com/tarry/tarry/internal/apitypes"
	"github.com/tarry/tarry/internal/sleep"
)

// maxExportLineBytes is far above what the largest record takes as JSON.
const maxExportLineBytes = 1 << 30

// Export passes on each line before the last, without its newline, and about how many there are in all.
// The line is valid only during the call. Unless the error is nil, the lines are not all of them.
func (c *Client) Export(ctx context.Context, each func(line []byte, total int64) error) (end apitypes.ExportEnd, err error) {
	// An export may take hours, so the client's timeout applies to each silence instead.
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	silence := time.AfterFunc(c.http.Timeout, func() { cancel(fmt.Errorf("nothing came for %v", c.http.Timeout)) })
	defer silence.Stop()
	resp, err := c.open(ctx, c.patient(), http.MethodGet, "/export", nil)
	if err != nil {
		return end, err
	}
	defer resp.Body.Close()
	total, _ := strconv.ParseInt(resp.Header.Get(apitypes.ExportTotalHeader), 10, 64) // only a hint

	lines := bufio.NewScanner(timedReader{resp.Body, silence, c.http.Timeout})
	lines.Buffer(make([]byte, 1<<20), maxExportLineBytes)
	lines.Split(wholeLines)
	var count int64
	for ; lines.Scan(); count++ {
		end, ok := ExportEnd(lines.Bytes())
		switch want := max(end.Lines, end.Count); {
		case !ok:
			if err := each(lines.Bytes(), total); err != nil {
				return end, err
			}
		case end.Error != "":
			return end, fmt.Errorf("the export failed: %s", end.Error)
		case !end.Finished || want != count || lines.Scan():
			return end, fmt.Errorf("the export is damaged: it ends after %d lines, and should have %d", count, want)
		default:
			return end, nil
		}
	}
	return end, errors.Join(fmt.Errorf("%w any more: the export broke off after %d lines", ErrNoAnswer, count), lines.Err())
}

// ExportEnd tells the line that ends an export from the others.
func ExportEnd(line []byte) (end apitypes.ExportEnd, ok bool) {
	if !bytes.HasPrefix(line, []byte(`{"finished":`)) {
		return end, false
	}
	err := json.Unmarshal(line, &end)
	return end, err == nil
}

// wholeLines leaves out a last line that was cut.
func wholeLines(data []byte, _ bool) (int, []byte, error) { return bufio.ScanLines(data, false) }

// A timedReader runs its timer only while it waits, so that a slow disk or pipe does not count.
type timedReader struct {
	io.Reader
	timer *time.Timer
	limit time.Duration
}

func (r timedReader) Read(p []byte) (int, error) {
	r.timer.Reset(r.limit)
	defer r.timer.Stop()
	return r.Reader.Read(p)
}

// Import sends one batch. While Tarry is busy it tries again a few times, since a repeat adds nothing.
func (c *Client) Import(ctx context.Context, request apitypes.ImportRequest) (apitypes.Imported, error) {
	for wait := 250 * time.Millisecond; ; wait *= 2 {
		result, err := call[apitypes.Imported](ctx, c, http.MethodPost, "/import", request)
		if !Busy(err) || wait > 4*time.Second {
			return result, err
		}
		if !sleep.For(ctx, wait) {
			return result, ctx.Err()
		}
	}
}
