package main

import (
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tarry/tarry/internal/apitypes"
)

func exporting(t *testing.T, body string) (url string) {
	return fakeTarry(t, func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, body) })
}

func TestExportWritesTheLinesAsTheyAre(t *testing.T) {
	lines := `{"b": 1, "finished": true}` + "\n" + `{"value":"` + strings.Repeat("<", 30<<20) + "\"}\n"
	lines += `{"finished":true,"count":2,"format":2,"lines":2}` + "\n"
	url, path := exporting(t, lines), filepath.Join(t.TempDir(), "pending.jsonl")
	var got exported
	tarry(t, "export", path, "--json", "--url", url).decode(t, &got)
	if file, _ := os.ReadFile(path); string(file) != lines || got != (exported{path, 2, int64(len(lines))}) {
		t.Errorf("got %+v, and a file of %d bytes", got, len(file))
	}
	if got := tarry(t, "export", "--url", url); got.stdout != lines || got.stderr != "Exported 2 messages (30 MiB).\n" {
		t.Errorf("got %d bytes and %q", len(got.stdout), got.stderr)
	}
	tarry(t, "export", path, "--url", url).requireError(t, exitFailure, "--force")
	tarry(t, "export", filepath.Dir(path), "--url", url).requireError(t, exitFailure, "directory")
	const empty = `{"finished":true,"count":0,"format":2}` + "\n"
	tarry(t, "export", "-o", path, "--force", "--url", exporting(t, empty)).requireOutput(t, "0 messages")
	if file, err := os.ReadFile(path); err != nil || string(file) != empty {
		t.Errorf("--force left %d bytes, %v", len(file), err)
	}
}

func TestAFailedExportLeavesNothingThatLooksWhole(t *testing.T) {
	for _, c := range []struct {
		body, want string
		status     int
	}{
		{"", "broke off after 0", exitNoAnswer},
		{"{}\n{}\n", "broke off after 2", exitNoAnswer},
		{"{}\n{\"val", "broke off after 1", exitNoAnswer},
		{"{}\n" + `{"finished":false,"count":1,"error":"in/3 moved"}` + "\n", "in/3 moved", exitFailure},
		{"{}\n" + `{"finished":true,"count":2}` + "\n", "should have 2", exitFailure},
	} {
		url, older := exporting(t, c.body), writeConfig(t, "the last backup")
		dir := filepath.Dir(older)
		tarry(t, "export", filepath.Join(dir, "new"), "--url", url).requireError(t, c.status, c.want)
		tarry(t, "export", older, "--force", "--url", url).requireError(t, c.status, c.want)
		left, _ := os.ReadDir(dir)
		if text, _ := os.ReadFile(older); len(left) != 1 || string(text) != "the last backup" {
			t.Errorf("%q left %v, and %q", c.body, left, text)
		}

		piped := tarry(t, "export", "--url", url)
		piped.requireError(t, c.status, c.want)
		tarry(t, "import", writeConfig(t, piped.stdout), "--yes", "--url", newImportFake(t).url).requireError(t, exitFailure, "the export failed", c.want)
	}
}

func TestAnExportSaysWhatItLacks(t *testing.T) {
	for end, want := range map[string]string{
		`{"finished":true,"count":1,"format":2,"lines":1,"lacks":["up to 7 records"]}`: "lacks up to 7 records",
		`{"finished":true,"count":1}`: "too old",
	} {
		url, path := exporting(t, "{}\n"+end+"\n"), filepath.Join(t.TempDir(), "pending.jsonl")
		tarry(t, "export", path, "--url", url).requireError(t, exitDegraded, want)
		if got := tarry(t, "export", "--url", url); got.status != exitDegraded || !strings.Contains(got.stderr, want) {
			t.Errorf("to standard output: %+v", got)
		}
		if got := tarry(t, "import", path, "--yes", "--url", newImportFake(t).url); got.status != 0 || !strings.Contains(got.stderr, want) {
			t.Errorf("its import: %+v", got)
		}
	}
}

func TestMovingMessagesBetweenDeployments(t *testing.T) {
	t.Parallel()
	from, _ := startDev(t, "--dir", t.TempDir())
	to, _ := startDev(t, "--dir", t.TempDir(), "--name", "other")
	tarry(t, "send", "--target=out", "--delay=1h", "--id=a", "<\xff>", "--url", from.URL).requireOutput(t, "Sent")
	tarry(t, "send", "--target=out", "--delay=2h", "--null", "--url", from.URL).requireOutput(t, "Sent")
	path := filepath.Join(t.TempDir(), "pending.jsonl")
	tarry(t, "export", path, "--url", from.URL).requireOutput(t, "Exported 2 messages")

	tarry(t, "import", path, "--yes", "--url", from.URL).requireError(t, exitFailure, "again", "nothing was imported")
	text, _ := os.ReadFile(path)
	tarry(t, "import", writeConfig(t, string(text)+"\n\n{}\n"), "--yes", "--url", to.URL).requireError(t, exitFailure, ": line 6")
	tarry(t, "import", path, "--dry-run", "--url", to.URL).requireOutput(t, "Would import up to 2 messages.")
	tarry(t, "import", path, "--yes", "--url", to.URL).requireOutput(t, "Imported 2 messages.")
	var again apitypes.Imported
	windows := writeConfig(t, "\ufeff\r\n"+strings.ReplaceAll(string(text), "\n", "\r\n\r\n"))
	if tarry(t, "import", windows, "--yes", "--json", "--url", to.URL).decode(t, &again); again != (apitypes.Imported{Repeated: 2}) {
		t.Errorf("a repeat gave %+v", again)
	}
	tarry(t, "show", "a", "--value", "--url", to.URL).requireOutput(t, "<\xff>")
}
