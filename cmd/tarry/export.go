package main

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/tarry/tarry/internal/apiclient"
	"github.com/tarry/tarry/internal/apitypes"
)

// exported is what export prints under --json.
type exported struct {
	File  string `json:"file"`
	Count int64  `json:"count"`
	Bytes int64  `json:"bytes"`
}

type exporter struct {
	exported
	out    *output
	client *apiclient.Client
	force  bool
	lacks  []string
}

func newExportCommand(out *output) *cobra.Command {
	var r remote
	e := exporter{out: out}
	cmd := &cobra.Command{
		Use:   "export [FILE]",
		Short: "Write every pending message as JSON Lines",
		Long: `Export copies a deployment's pending messages, which stay pending, to a file or
to standard output, with what was declared and paused, and the memory of dedupe
ids and receipts. "tarry import" reads them back.

If it has to leave anything out, such as records that Tarry has yet to read, it
writes the rest, says what it lacks, and exits with status 5.

The file appears only once it is whole, and only its owner can read it. On
standard output, a failed export ends with a line that import refuses.`,
		Example: `  tarry export pending.jsonl
  tarry export | gzip > pending.jsonl.gz`,
		Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			if len(args) == 1 && (e.File != "" || args[0] == "") {
				return usageError{errors.New("name just one file, or none for standard output")}
			}
			if e.client, err = r.client(); err != nil {
				return err
			}
			if e.File = cmp.Or(e.File, strings.Join(args, ""), "-"); e.File == "-" {
				if err := e.toStream(cmd.Context(), out.stdout, out.toTerminal); err != nil {
					return err
				}
				out.note("Exported %s.", e.amount())
				return e.incomplete()
			}
			if err := e.toPath(cmd.Context()); err != nil {
				return err
			}
			return cmp.Or(out.result(e.exported, fmt.Sprintf("Exported %s to %s.\n", e.amount(), printable(e.File))), e.incomplete())
		},
	}
	flags := cmd.Flags()
	r.addFlags(flags)
	flags.StringVarP(&e.File, "output", "o", "", "the `file`, as a flag")
	flags.BoolVar(&e.force, "force", false, "replace the file if it exists, once the new one is whole")
	return cmd
}

func (e *exporter) incomplete() error {
	if len(e.lacks) == 0 {
		return nil
	}
	return statusError{fmt.Errorf("the export lacks %s", strings.Join(e.lacks, "; and ")), exitDegraded}
}

func (e *exporter) amount() string {
	return fmt.Sprintf("%s (%s)", counted(e.Count, "message"), humanize.IBytes(uint64(e.Bytes)))
}

func (e *exporter) copyTo(ctx context.Context, to io.Writer, terminal bool) error {
	w := bufio.NewWriterSize(to, 256<<10)
	write := func(line []byte, total int64) error {
		e.Count, e.Bytes = e.Count+1, e.Bytes+int64(len(line))+1
		if terminal {
			line = []byte(harmlessJSON(string(line)))
		} else {
			e.out.screen.bar("Exporting", e.Count, total, e.amount)
		}
		_, _ = w.Write(line) // the next call fails too
		return w.WriteByte('\n')
	}
	end, err := e.client.Export(ctx, write)
	if err == nil && end.Format == 0 {
		end.Lacks = []string{"declarations, pauses, dedupe ids and receipts, which that Tarry is too old to export; upgrade it"}
	}
	if err == nil {
		line, _ := json.Marshal(end) // plain data cannot fail
		err = write(line, end.Count)
		e.Count, e.lacks = end.Count, end.Lacks
	}
	return cmp.Or(err, w.Flush())
}

// toStream cannot take back what it wrote, so it marks a failure. Otherwise a pipeline, which
// hides the exit status, would leave what looks like a backup.
func (e *exporter) toStream(ctx context.Context, w io.Writer, terminal bool) error {
	err := e.copyTo(ctx, w, terminal)
	if err != nil && !terminal {
		_ = json.NewEncoder(w).Encode(apitypes.ExportEnd{Count: e.Count, Error: oneLine(err)})
	}
	return err
}

func (e *exporter) toPath(ctx context.Context) error {
	switch info, err := os.Stat(e.File); {
	case err != nil:
		return e.toFile(ctx, e.File)
	case info.IsDir():
		return fmt.Errorf("%s is a directory; name a file", e.File)
	case !info.Mode().IsRegular(): // a pipe or a device, which a rename would replace
		stream, err := os.OpenFile(e.File, os.O_WRONLY, 0)
		if err != nil {
			return err
		}
		return errors.Join(e.toStream(ctx, stream, isTerminal(stream)), stream.Close())
	case !e.force:
		return fmt.Errorf("%s exists; name another file, or add --force to replace it", e.File)
	}
	path, err := filepath.EvalSymlinks(e.File)
	if err != nil {
		return err
	}
	return e.toFile(ctx, path)
}

func (e *exporter) toFile(ctx context.Context, path string) error {
	partial, err := os.CreateTemp(filepath.Dir(path), filepath.Base(path)+".*.partial")
	if err != nil {
		return fmt.Errorf("cannot write %s: %w", path, cmp.Or(errors.Unwrap(err), err))
	}
	defer func() { _ = os.Remove(partial.Name()) }()
	if err = e.copyTo(ctx, partial, false); err == nil {
		err = partial.Sync()
	}
	if err = errors.Join(err, partial.Close()); err != nil {
		return fmt.Errorf("%s was not written: %w", path, err)
	}
	return os.Rename(partial.Name(), path)
}
