package shard

// MarkOf returns how far a local copy has its journal. It only reads, so the copy may be in use.
func MarkOf(store Store) (next Position, ok bool) {
	found, err := loadFixed(store, markKey, &next)
	return next, found && err == nil
}
