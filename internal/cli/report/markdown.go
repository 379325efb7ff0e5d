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
		blocks = append(blocks, g.markdown())
	}
	if p.Controller == Upstream {
		blocks = append(blocks, "**Note:** "+upstreamNote+"\n")
	}
	for _, note := range p.Notes {
		blocks = append(blocks, "**Note:** "+code(note)+"\n")
	}
	return joinWhatFits(blocks)
}

func (g group) markdown() string {
	if o := g[0]; len(g) == 1 {
		return fmt.Sprintf("#### %s: %s\n", code(o.key()), o.tally()) + bullets(o.fields()) + folded("Machine", orderHeader, o.order())
	}
	return "#### " + g.headline() + "\n" + bullets(g.fields()) + folded("control plane", membersHeader, g.members())
}

func joinWhatFits(blocks []string) string {
	var text string
	for _, block := range blocks {
		if len(text)+len(block) > commentBytes {
			return text + "**The rest does not fit in a comment.** Run the same command without `-o markdown` to see it.\n"
		}
		text += block + "\n"
	}
	return strings.TrimSuffix(text, "\n")
}

func bullets(fields []field) string {
	var text string
	for _, f := range fields {
		for _, value := range f.values {
			if value != "" {
				text += fmt.Sprintf("- **%s:** %s\n", f.label, code(value))
			}
		}
	}
	return clause("\n%s", text)
}

// folded returns a table that the reader can open. The noun says what a row is.
func folded(noun string, header []string, rows []row) string {
	if len(rows) == 0 {
		return ""
	}
	var text strings.Builder
	fmt.Fprintf(&text, "\n<details><summary>%s</summary>\n\n", plan.Count(len(rows), noun))
	fmt.Fprintf(&text, "| %s |\n%s|\n", strings.Join(header, " | "), strings.Repeat("|---", len(header)))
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
