package report

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/keelson/keelson/internal/plan"
)

const (
	// commentBytes is less than the 65,536 characters that GitHub allows in a comment.
	commentBytes = 60_000
	// A value and a table are cut short of that, so that neither can crowd out the rest.
	valueRunes, tableRows = 1000, 100
)

// markdown returns a plan as a comment for a pull request. Only this package's own words and numbers stand outside
// code spans, so no text from a cluster or a file can become a link, an image, a heading or a mention.
func (p Plan) markdown() string {
	title := p.total()
	if len(p.Refusals) > 0 {
		title = "the input would be refused"
	}
	blocks := []string{"### Control planes: " + title + "\n"}
	for _, refusal := range p.Refusals {
		blocks = append(blocks, "**Refused:** "+code(refusal.String())+"\n")
	}
	if len(p.Refusals) > 0 && len(p.ControlPlanes) > 0 {
		blocks = append(blocks, leavesOutRefusals+"\n")
	}
	for _, change := range p.Unpredictable {
		blocks = append(blocks, "**Unknown:** "+code(change)+"\n")
	}
	for _, g := range groupsOf(p.ControlPlanes) {
		if len(g) == 1 {
			header, rows := g[0].order()
			blocks = append(blocks, fmt.Sprintf("#### %s: %s\n", code(g[0].key()), g[0].tally())+bullets(g[0].fields())+folded("Machine", header, rows))
		} else {
			header, rows := g.members()
			blocks = append(blocks, "#### "+g.headline()+"\n"+bullets(g.fields())+folded("control plane", header, rows))
		}
	}
	if p.Controller == Upstream {
		blocks = append(blocks, "**Note:** "+upstreamNote+"\n")
	}
	for _, note := range p.Notes {
		blocks = append(blocks, "**Note:** "+code(note)+"\n")
	}

	var text strings.Builder
	for i, block := range blocks {
		if i > 0 {
			text.WriteString("\n")
		}
		if text.Len()+len(block) > commentBytes {
			text.WriteString("**The rest does not fit in a comment.** Run the same command without `-o markdown` to see it.\n")
			break
		}
		text.WriteString(block)
	}
	return text.String()
}

func bullets(fields []field) string {
	var text strings.Builder
	for _, f := range fields {
		for _, value := range f.values {
			if value != "" {
				fmt.Fprintf(&text, "- **%s:** %s\n", f.label, code(value))
			}
		}
	}
	if text.Len() == 0 {
		return ""
	}
	return "\n" + text.String()
}

// folded returns a table that the reader can open. The noun says what a row is.
func folded(noun string, header []string, rows []row) string {
	if len(rows) == 0 {
		return ""
	}
	var text strings.Builder
	fmt.Fprintf(&text, "\n<details><summary>%s</summary>\n\n| %s |\n%s|\n", plan.Count(len(rows), noun), strings.Join(header, " | "), strings.Repeat("|---", len(header)))
	for _, r := range rows[:min(len(rows), tableRows)] {
		// A table is split at its bars before its code spans are read.
		cells := mapped(r.cells, func(cell string) string { return code(strings.ReplaceAll(cell, "|", `\x7c`)) })
		fmt.Fprintf(&text, "| %s |\n", strings.Join(cells, " | "))
	}
	if len(rows) > tableRows {
		fmt.Fprintf(&text, "\nand %d more\n", len(rows)-tableRows)
	}
	return text.String() + "\n</details>\n"
}

var backticks = regexp.MustCompile("`+")

// code returns text as a code span on one line, between more backticks than it has in a row itself.
func code(text string) string {
	text = Escape(text)
	if runes := []rune(text); len(runes) > valueRunes {
		text = string(runes[:valueRunes]) + "..."
	}
	fence := "`"
	for _, run := range backticks.FindAllString(text, -1) {
		fence = strings.Repeat("`", max(len(fence), len(run)+1))
	}
	if fence != "`" || text == "" {
		text = " " + text + " "
	}
	return fence + text + fence
}
