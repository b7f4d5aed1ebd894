package bench

import (
	"context"
	"fmt"
	"io/fs"
	"path/filepath"

	"github.com/twmb/franz-go/pkg/kadm"
)

// diskBytes returns the space that the files under dir take. Files that vanish
// meanwhile are left out.
func diskBytes(dir string) (total int64) {
	_ = filepath.WalkDir(dir, func(_ string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			if info, err := entry.Info(); err == nil {
				total += allocatedBytes(info)
			}
		}
		return nil
	})
	return total
}

// topicBytes returns a topic's size on the brokers, counting each partition's largest replica.
func (h *harness) topicBytes(ctx context.Context, topic string) (int64, error) {
	ctx, cancel := context.WithTimeout(ctx, adminTimeout)
	defer cancel()
	var partitions kadm.TopicsSet
	for p := range int32(h.Partitions) {
		partitions.Add(topic, p)
	}
	brokers, err := h.cluster.Admin.DescribeAllLogDirs(ctx, partitions)
	if err != nil {
		return 0, fmt.Errorf("finding the size of %s: %w", topic, err)
	}
	sizes := map[int32]int64{}
	brokers.Each(func(dir kadm.DescribedLogDir) {
		for p, replica := range dir.Topics[topic] {
			sizes[p] = max(sizes[p], replica.Size)
		}
	})
	var total int64
	for _, size := range sizes {
		total += size
	}
	return total, nil
}
