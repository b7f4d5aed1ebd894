// Package calendar does what needs wall clocks: time zones, daily windows and cron expressions.
package calendar

import (
	"regexp"
	"sync"
	"time"
	_ "time/tzdata" // the binary must know zones on a machine that has none
)

// zoneName admits one spelling of each zone, which bounds the cache, and none of
// the other files that lie among the system's zones, such as "localtime".
var zoneName = regexp.MustCompile(`^[A-Z][\w+-]{0,31}(/[\w+-]{1,32}){0,2}$`)

// maxZones is above the number of IANA zones. It matters where the file system
// ignores letter case.
const maxZones = 2048

var zones = struct {
	sync.RWMutex
	byName   map[string]*time.Location
	byOffset map[int]*time.Location
}{byName: map[string]*time.Location{}, byOffset: map[int]*time.Location{}}

// Zone returns the IANA zone of that name, or the fixed one if it is an Offset, or nil.
func Zone(name []byte) *time.Location {
	if seconds, ok := Offset(name); ok {
		return fixedZone(seconds)
	}
	zones.RLock()
	zone := zones.byName[string(name)]
	zones.RUnlock()
	if zone != nil {
		return zone
	}
	// "Local" would mean something else on each instance.
	if !zoneName.Match(name) || string(name) == "Local" {
		return nil
	}
	zone, err := time.LoadLocation(string(name))
	if err != nil {
		return nil
	}
	zones.Lock()
	defer zones.Unlock()
	if len(zones.byName) < maxZones {
		zones.byName[string(name)] = zone
	}
	return zone
}

// InZone returns the epoch second at which zone's clocks show wall. Where they
// show it twice or skip it, there are two readings and this is the later one:
// never early. time.Date does not promise either.
func InZone(wall int64, zone *time.Location) int64 {
	offsetAt := func(sec int64) int64 {
		_, offset := time.Unix(sec, 0).In(zone).Zone()
		return int64(offset)
	}
	before, after := offsetAt(wall-daySeconds), offsetAt(wall+daySeconds)
	if before == after {
		return wall - before
	}
	earlier, later := wall-max(before, after), wall-min(before, after)
	if earlier+offsetAt(earlier) == wall && later+offsetAt(later) != wall {
		return earlier
	}
	return later
}
