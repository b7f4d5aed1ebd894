package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"

	"github.com/tarry/tarry/internal/apiclient"
	"github.com/tarry/tarry/internal/apitypes"
)

type importer struct {
	out                *output
	client             *apiclient.Client
	dryRun, yes, again bool
	allowMissing       bool
}

func newImportCommand(out *output) *cobra.Command {
	var r remote
	im := importer{out: out}
	cmd := &cobra.Command{
		Use:   "import FILE|-",
		Short: "Make an export's messages pending in a deployment",
		Long: `Import reads what "tarry export" wrote. Messages that are past their due time are
released at once. One whose id is already pending is left out.

The export is checked to its end before any of it is imported, and refused if it
is cut off or a target is missing. A pipe is first copied to a temporary file.
Then its exchanges, queues and bindings are declared, and its queues paused.

If an import is interrupted, run it again. A message that has been imported is
not added twice, even from a later export.`,
		Example: `  tarry import pending.jsonl --dry-run
  tarry import pending.jsonl --yes
  gunzip -c pending.jsonl.gz | tarry import - --yes`,
		Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			name, in := "standard input", cmd.InOrStdin()
			switch {
			case len(args) == 0 && isTerminal(in):
				return usageError{errors.New("name the file to import, or - for standard input")}
			case !im.yes && !im.dryRun:
				return usageError{errors.New("this would schedule every message in the export; add --dry-run to check it, or --yes to go ahead")}
			}
			if im.client, err = r.client(); err != nil {
				return err
			}
			if len(args) == 1 && args[0] != "-" {
				file, err := os.Open(args[0])
				if err != nil {
					return err
				}
				defer file.Close()
				name, in = args[0], file
			}
			if err := im.run(cmd.Context(), in); err != nil {
				return fmt.Errorf("%s: %w", name, err)
			}
			return nil
		},
	}
	flags := cmd.Flags()
	r.addFlags(flags)
	flags.BoolVar(&im.dryRun, "dry-run", false, "check every line, and change nothing")
	flags.BoolVar(&im.yes, "yes", false, "go ahead")
	flags.BoolVar(&im.again, "again", false, "also take messages exported from this same deployment, which may so be released twice")
	flags.BoolVar(&im.allowMissing, "allow-missing", false, "go ahead although a target or a schedule does not exist yet")
	return cmd
}

func (im *importer) run(ctx context.Context, in io.Reader) error {
	file := restOfFile(in)
	if file == nil {
		copied, remove, err := spool(in)
		if err != nil {
			return fmt.Errorf("%w; nothing was imported", err)
		}
		defer remove()
		file = copied
	}
	found, sum, err := im.check(ctx, file)
	if err != nil {
		return fmt.Errorf("%w; nothing was imported", err)
	}
	for _, lack := range found.lacks {
		im.out.warn("the export lacks %s", lack)
	}
	if !im.dryRun {
		if err := im.declare(ctx, found.topology); err != nil {
			return fmt.Errorf("%w; no message was imported", err)
		}
		if sum, err = im.pass(ctx, file, apitypes.ImportRequest{}); err != nil {
			im.out.note("Stopped after at least %s. Importing the same file again adds none twice.", counted(linesOf(sum), "message"))
			return err
		}
	}
	return im.out.result(sum, describeImport(sum)+describeTopology(found.topology, im.dryRun))
}

// check changes nothing.
func (im *importer) check(ctx context.Context, file *io.SectionReader) (found contents, sum apitypes.Imported, err error) {
	for _, err := range batches(io.NewSectionReader(file, 0, file.Size()), &found) {
		if err = cmp.Or(err, ctx.Err()); err != nil {
			return found, sum, err
		}
	}
	declaring, err := im.checkTopology(ctx, found.topology)
	if err == nil {
		sum, err = im.pass(ctx, file, apitypes.ImportRequest{DryRun: true, Declaring: declaring})
	}
	return found, sum, err
}

// spool makes a copy that can be read twice. Only its owner can read it.
func spool(in io.Reader) (copied *io.SectionReader, remove func(), err error) {
	file, err := os.CreateTemp("", "tarry-import-*.jsonl")
	if err != nil {
		return nil, nil, fmt.Errorf("cannot keep a copy to check; name a file, or set TMPDIR to a directory with room: %w", err)
	}
	_ = os.Remove(file.Name()) // at once where the system allows, so that not even a kill leaves it behind
	remove = func() {
		_ = file.Close()
		_ = os.Remove(file.Name())
	}
	size, err := io.Copy(file, in)
	if err != nil {
		remove()
		return nil, nil, err
	}
	return io.NewSectionReader(file, 0, size), remove, nil
}

// restOfFile returns nil for what cannot be read twice.
func restOfFile(in io.Reader) *io.SectionReader {
	file, ok := in.(*os.File)
	if !ok {
		return nil
	}
	info, statErr := file.Stat()
	at, seekErr := file.Seek(0, io.SeekCurrent)
	if statErr != nil || seekErr != nil || !info.Mode().IsRegular() {
		return nil
	}
	return io.NewSectionReader(file, at, info.Size()-at)
}

// pass sends the batches one after another, which keeps the messages' order.
func (im *importer) pass(ctx context.Context, file *io.SectionReader, request apitypes.ImportRequest) (apitypes.Imported, error) {
	sum, label := apitypes.Imported{DryRun: request.DryRun}, "Importing"
	if request.DryRun {
		label = "Checking"
	}
	request.Again, request.AllowMissing = im.again, im.allowMissing
	read := &countingReader{Reader: io.NewSectionReader(file, 0, file.Size())}
	for b, err := range batches(read, new(contents)) {
		if err != nil {
			return sum, err
		}
		request.Lines, request.First = b.lines, b.first
		got, err := im.client.Import(ctx, request)
		if err != nil {
			return sum, b.locate(err)
		}
		sum.Add(got)
		im.out.screen.bar(label, read.bytes, file.Size(), func() string { return counted(linesOf(sum), "message") })
	}
	return sum, nil
}

func linesOf(sum apitypes.Imported) int { return sum.Imported + sum.Repeated + sum.Kept }

func describeImport(sum apitypes.Imported) string {
	text := "Imported " + counted(sum.Imported, "message")
	if sum.DryRun {
		// Only the shards know what they have already, and a dry run does not ask them.
		text = "Would import up to " + counted(sum.Imported, "message")
	}
	if sum.Repeated > 0 {
		text += "; imported before: " + commas(sum.Repeated)
	}
	if sum.Kept > 0 {
		text += "; left out because their id is pending: " + commas(sum.Kept)
	}
	return text + ".\n"
}

type countingReader struct {
	io.Reader
	bytes int64
}

func (r *countingReader) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	r.bytes += int64(n)
	return n, err
}
