package proc

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// Image builds or pulls the image of "kafka" or "tarry", and returns its name.
func Image(ctx context.Context, of string) (string, error) {
	return inRepository(ctx, "bash", ".ci/image", of)
}

// Binary builds tarry into dir and returns its path.
func Binary(ctx context.Context, dir string) (string, error) {
	path := filepath.Join(dir, "tarry")
	_, err := inRepository(ctx, "go", "build", "-o", path, "./cmd/tarry")
	return path, err
}

// BinaryOf builds tarry as it was at a commit, given by its whole hash, and returns its path.
// A commit never changes, so the binary is kept in the user's cache for later runs.
func BinaryOf(ctx context.Context, commit string) (string, error) {
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	path := filepath.Join(cache, "tarry-e2e", "tarry-"+commit)
	if _, err := os.Stat(path); err == nil {
		return path, nil
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return "", err
	}
	// Beside the binary's place, so that renaming puts it there whole.
	dir, err := os.MkdirTemp(filepath.Dir(path), "source-")
	if err != nil {
		return "", err
	}
	defer func() { _ = os.RemoveAll(dir) }()

	if _, err := inRepository(ctx, "git", "archive", "--output", filepath.Join(dir, "source.tar"), commit); err != nil {
		return "", fmt.Errorf(`commit %.7s is needed; use a git clone, and if it is shallow run "git fetch --unshallow": %w`, commit, err)
	}
	if _, err := run(ctx, dir, "tar", "-xf", "source.tar"); err != nil {
		return "", err
	}
	if _, err := run(ctx, dir, "go", "build", "-buildvcs=false", "-o", "tarry", "./cmd/tarry"); err != nil {
		return "", err
	}
	return path, os.Rename(filepath.Join(dir, "tarry"), path)
}

func inRepository(ctx context.Context, argv ...string) (string, error) {
	root, err := run(ctx, "", "go", "list", "-m", "-f", "{{.Dir}}", "github.com/tarry/tarry")
	if err != nil {
		return "", err
	}
	return run(ctx, root, argv...)
}

func run(ctx context.Context, dir string, argv ...string) (string, error) {
	var stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, argv[0], argv[1:]...)
	cmd.Dir, cmd.Stderr = dir, &stderr
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%s: %w\n%s", strings.Join(argv, " "), err, &stderr)
	}
	return strings.TrimSpace(string(out)), nil
}
