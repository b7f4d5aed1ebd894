package main

import (
	"cmp"
	"strings"

	"golang.org/x/text/width"
)

// columns aligns rows, of which the first is the heading.
func columns(rows [][]string) string { return new(grid).format(rows) }

// aligned is for cells that are safe to print as they are.
func aligned(rows [][]string) string { return new(grid).align(rows) }

// A grid aligns a table that comes in parts. Its columns only ever widen.
type grid struct{ widths []int }

func (g *grid) format(rows [][]string) string {
	for _, row := range rows {
		for i, cell := range row {
			row[i] = cmp.Or(printable(cell), "-")
		}
	}
	return g.align(rows)
}

func (g *grid) align(rows [][]string) string {
	for _, row := range rows {
		for i, cell := range row {
			if i == len(g.widths) {
				g.widths = append(g.widths, 0)
			}
			g.widths[i] = max(g.widths[i], displayWidth(cell))
		}
	}
	var b strings.Builder
	for _, row := range rows {
		last := len(row) - 1
		for i, cell := range row[:last] {
			b.WriteString(cell + strings.Repeat(" ", g.widths[i]-displayWidth(cell)+2))
		}
		b.WriteString(row[last] + "\n")
	}
	return b.String()
}

// displayWidth counts East Asian wide characters twice.
func displayWidth(text string) (n int) {
	for _, r := range text {
		n++
		if kind := width.LookupRune(r).Kind(); kind == width.EastAsianWide || kind == width.EastAsianFullwidth {
			n++
		}
	}
	return n
}
