package console

import (
	"net/http"
	"net/http/httptest"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
)

func get(path, etag string) *httptest.ResponseRecorder {
	mux := http.NewServeMux()
	Mount(mux)
	w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, path, nil)
	r.Header.Set("If-None-Match", etag)
	mux.ServeHTTP(w, r)
	return w
}

func TestFilesHaveTheirTypeAndThePolicy(t *testing.T) {
	for path, want := range map[string]string{
		"/": "text/html", "/console/views/send.js": "javascript", "/console/base.css": "text/css", "/console/icon.svg": "image/svg+xml",
	} {
		w := get(path, "")
		if got := w.Header().Get("Content-Type"); w.Code != http.StatusOK || !strings.Contains(got, want) {
			t.Errorf("%s: status %d and type %q, want 200 and %s", path, w.Code, got, want)
		}
		if got := w.Header().Get("Content-Security-Policy"); !strings.HasPrefix(got, "default-src 'none'") || strings.Contains(got, "unsafe") {
			t.Errorf("%s has the policy %q", path, got)
		}
	}
}

func TestOnlyItsOwnFilesAreServed(t *testing.T) {
	for _, path := range []string{"/nothing", "/console/", "/console/views", "/console/views/", "/console/..%2fconsole.go"} {
		if code := get(path, "").Code; code != http.StatusNotFound {
			t.Errorf("%s: status %d, want 404", path, code)
		}
	}
}

func TestOnlyAnUnchangedFileIsKept(t *testing.T) {
	etag := get("/console/main.js", "").Header().Get("ETag")
	if code := get("/console/main.js", etag).Code; code != http.StatusNotModified {
		t.Errorf("the same content: status %d, want 304", code)
	}
	if code := get("/console/api.js", etag).Code; code != http.StatusOK {
		t.Errorf("other content: status %d, want 200", code)
	}
}

func TestNoScriptsImportEachOtherInACircle(t *testing.T) {
	imports := regexp.MustCompile(`(?m)^import [^"]*"([^"]+)";`)
	done := map[string]bool{}
	var follow func(script string, through []string)
	follow = func(script string, through []string) {
		if slices.Contains(through, script) {
			t.Fatalf("%s imports itself: %s", script, through)
		}
		if done[script] {
			return
		}
		for _, match := range imports.FindAllStringSubmatch(get(script, "").Body.String(), -1) {
			follow(path.Join(path.Dir(script), match[1]), append(through, script))
		}
		done[script] = true
	}
	if follow("/console/main.js", nil); !done["/console/token.js"] {
		t.Errorf("only %v were reached", done)
	}
}
