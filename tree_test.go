package tarry

import (
	"go/parser"
	"go/token"
	"io/fs"
	"path"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
)

// levels has the folders from the top down. One that is not listed has the level of the nearest above it that is.
var levels = [][]string{
	{"cmd", "e2e", "tarrytest"},
	{"sidecar"},
	under("sidecar/internal", "api console doctor export history inspect"),
	under("sidecar/internal", "delivery link metrics traces"),
	under("sidecar/internal", "cluster control driver"),
	under("sidecar/internal", "backlog calls disk offsets registry retention sharegroups"),
	under("sidecar/internal", "engine sim"),
	under("sidecar/internal", "declared events pace plan shard store targets topics trouble"),
	under("internal", "apiclient apitypes devbroker fixture probe testclock workload"),
	{"client", "dlq", "wheel"},
	// The configuration holds the router's definitions.
	append(under("internal", "calendar config header kafka sleep suggest"), "router"),
}

func under(parent, names string) (folders []string) {
	for name := range strings.FieldsSeq(names) {
		folders = append(folders, parent+"/"+name)
	}
	return folders
}

func TestEachFolderImportsOnlyFromItsLevelOrBelow(t *testing.T) {
	depths := map[string]int{}
	for depth, folders := range levels {
		for _, folder := range folders {
			depths[folder] = depth
		}
	}
	depthOf := func(folder string) int {
		// A new package of sidecar/internal does not get the level of sidecar.
		for listed := folder; listed != "." && listed != "sidecar/internal"; listed = path.Dir(listed) {
			if depth, ok := depths[listed]; ok {
				return depth
			}
		}
		t.Fatalf("%s has no level; give it one in tree_test.go", folder)
		return 0
	}

	err := filepath.WalkDir(".", func(file string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && file != "." && (file == "examples" || strings.ContainsAny(entry.Name()[:1], "._")):
			return fs.SkipDir
		case !strings.HasSuffix(file, ".go") || strings.HasSuffix(file, "_test.go"):
			return nil
		}
		parsed, err := parser.ParseFile(token.NewFileSet(), file, nil, parser.ImportsOnly)
		if err != nil {
			return err
		}
		for _, spec := range parsed.Imports {
			imported, _ := strconv.Unquote(spec.Path.Value) // it has been parsed
			folder, ours := strings.CutPrefix(imported, "github.com/tarry/tarry/")
			if ours && depthOf(folder) < depthOf(path.Dir(filepath.ToSlash(file))) {
				t.Errorf("%s imports %s, which is above it", file, folder)
			}
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
}
