//go:build unix

package bench

import (
	"io/fs"
	"syscall"
)

// allocatedBytes counts blocks, because Badger's files are sparse.
func allocatedBytes(info fs.FileInfo) int64 {
	if stat, ok := info.Sys().(*syscall.Stat_t); ok {
		return stat.Blocks * 512
	}
	return info.Size()
}
