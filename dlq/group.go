package dlq

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"
)

const (
	maxGroups    = 500
	groupIDBytes = 6
)

// A Group is the letters of one reason whose errors differ only in ids and in numbers that are not status codes.
type Group struct {
	// ID depends on nothing but the reason and the errors' common form.
	ID     string
	Reason Reason
	// Error is that of the latest letter.
	Error string
	// Common is what all of its letters' errors say, with "…" where they differ.
	Common      string
	Count       int
	First, Last time.Time
}

// A Grouping is the answer to Topic.Groups.
type Grouping struct {
	// Total also counts the letters of groups that were left out.
	Total int
	// Truncated says that there are over 500 groups. None that was left out has over 0.2% of the letters.
	Truncated bool
	// Groups has the largest first.
	Groups []Group
}

// ParseGroupID returns an ID as Filter.Group takes it.
func ParseGroupID(text string) (string, error) {
	id, err := hex.DecodeString(strings.TrimSpace(text))
	if err != nil || len(id) != groupIDBytes {
		return "", fmt.Errorf("%q is not a group's id, which has %d hexadecimal digits", text, 2*groupIDBytes)
	}
	return hex.EncodeToString(id), nil
}

// particulars matches UUIDs and words with a digit. Those joined by punctuation are one match, so that
// 800ms is like 1.5s, and 7 like -1,024.
var particulars = regexp.MustCompile(`(?:[-+.,:/]?(?:[[:xdigit:]]{8}(?:-[[:xdigit:]]{4}){3}-[[:xdigit:]]{12}|[[:alpha:]]*[0-9][[:alnum:]]*))+`)

// codes matches a number that says which error it is: an HTTP status after a word that announces one, or another code
// after its name. What follows must not make it part of a duration, a decimal or an id.
var codes = regexp.MustCompile(`(?i)(?:(?:^|\b(?:https?(?:/[0-9.]+)?|status|code|error|response|returned|responded(?: with)?|answered|got)[ :="'(\[]*)([1-5][0-9]{2})` +
	`|\b(?:(?:status|error|exit|response)[ _-]?code|exit status|errno|sqlstate)[ :="'(\[]*(-?[0-9][[:alnum:]]{0,4}))(?:$|[^-.,/[:alnum:]]|[-.,/](?:$|[^[:alnum:]]))`)

func (d *Death) group() string {
	text := Clip(d.Error)
	form := particulars.ReplaceAllLiteralString(text, "0")
	if form != text {
		for _, match := range codes.FindAllStringSubmatch(text, -1) {
			form += "\x00" + match[1] + match[2]
		}
	}
	sum := sha256.Sum256([]byte(string(d.Reason) + "\x00" + form))
	return hex.EncodeToString(sum[:groupIDBytes])
}

// Groups sorts the letters that a query selects, on all of its pages, by why they died.
func (t Topic) Groups(ctx context.Context, q Query) (Grouping, error) {
	v, err := t.look(ctx)
	if err != nil {
		return Grouping{}, err
	}
	count := func(g *grouper) error {
		return v.letters(ctx, q, false, func(l *Letter) error {
			g.add(&l.Death)
			return nil
		})
	}
	g := newGrouper(nil)
	if err = count(g); err == nil && g.Truncated {
		// A large group may have come only once there was no room for it.
		g = newGrouper(g.leads)
		err = count(g)
	}
	return g.result(), err
}

// A grouper counts the first groups that it meets. Meanwhile it finds out, by Misra and Gries's method, which
// may be large.
type grouper struct {
	Grouping
	byID  map[string]*Group
	leads map[string]int
	// agreed has, for each group, the particulars of its errors, with "…" for those in which they differ.
	agreed map[string][]string
}

func newGrouper(reserved map[string]int) *grouper {
	g := &grouper{byID: map[string]*Group{}, leads: map[string]int{}, agreed: map[string][]string{}}
	for id := range reserved {
		g.byID[id] = &Group{ID: id}
	}
	return g
}

func (g *grouper) add(d *Death) {
	id := d.group()
	g.Total++
	g.vote(id)
	group := g.byID[id]
	if group == nil {
		if len(g.byID) == maxGroups {
			g.Truncated = true
			return
		}
		group = &Group{ID: id}
		g.byID[id] = group
	}
	if group.Count == 0 || d.Time.Before(group.First) {
		group.First = d.Time
	}
	if group.Count == 0 || !d.Time.Before(group.Last) {
		group.Last, group.Reason, group.Error = d.Time, Reason(Clip(string(d.Reason))), Clip(d.Error)
	}
	group.Count++
	g.agree(id, particulars.FindAllString(Clip(d.Error), -1))
}

func (g *grouper) agree(id string, found []string) {
	agreed, ok := g.agreed[id]
	if !ok {
		g.agreed[id] = found
	}
	for i := range min(len(agreed), len(found)) {
		if agreed[i] != found[i] {
			agreed[i] = "…"
		}
	}
}

func (g *grouper) common(group *Group) string {
	rest := g.agreed[group.ID]
	return particulars.ReplaceAllStringFunc(group.Error, func(string) (part string) {
		if len(rest) > 0 {
			part, rest = rest[0], rest[1:]
		}
		return part
	})
}

func (g *grouper) vote(id string) {
	if g.leads[id]++; len(g.leads) <= maxGroups {
		return
	}
	for id := range g.leads {
		if g.leads[id]--; g.leads[id] == 0 {
			delete(g.leads, id)
		}
	}
}

func (g *grouper) result() Grouping {
	found := g.Grouping
	for _, group := range g.byID {
		if group.Count > 0 { // or else it was deleted between the two counts
			group.Common = g.common(group)
			found.Groups = append(found.Groups, *group)
		}
	}
	slices.SortFunc(found.Groups, func(a, b Group) int {
		return cmp.Or(cmp.Compare(b.Count, a.Count), b.Last.Compare(a.Last), strings.Compare(a.ID, b.ID))
	})
	return found
}
