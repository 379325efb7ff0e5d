// Package report holds what the plugin's commands have to say, as plain values, and prints them as text, JSON, YAML
// or Markdown.
package report

import (
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
	"unicode"
	"unicode/utf16"

	"github.com/mitchellh/go-wordwrap"
	"sigs.k8s.io/yaml"
)

// Format is a value of -o.
type Format string

// The values of Format. Only a Plan has Markdown.
const (
	Text     Format = ""
	JSON     Format = "json"
	YAML     Format = "yaml"
	Markdown Format = "markdown"
)

// FormatFlag is the pflag.Value of -o.
type FormatFlag struct {
	Chosen  *Format
	Offered []Format
}

// Names returns the values that Set accepts.
func (f *FormatFlag) Names() []string {
	return mapped(f.Offered, func(format Format) string { return string(format) })
}

// Set chooses one of the formats on offer.
func (f *FormatFlag) Set(value string) error {
	*f.Chosen = Format(value)
	if !slices.Contains(f.Offered, *f.Chosen) {
		return fmt.Errorf("use %s, or leave it out for text", strings.Join(f.Names(), " or "))
	}
	return nil
}

// String returns the chosen format's name.
func (f *FormatFlag) String() string { return string(*f.Chosen) }

// Type names the flag's value in the usage text.
func (f *FormatFlag) Type() string { return strings.Join(f.Names(), "|") }

// Report is something that a Printer prints.
type Report interface {
	write(p *page)
}

// Printer prints reports.
type Printer struct {
	Format Format
	Color  bool
}

// Render returns a report in the chosen format.
func (p Printer) Render(r Report) (string, error) {
	if p.Format == Text {
		text := page{color: p.Color}
		r.write(&text)
		return text.String(), nil
	}
	if plan, isPlan := r.(Plan); isPlan && p.Format == Markdown {
		return plan.markdown(), nil
	}
	encoded, err := json.MarshalIndent(r, "", "  ")
	if err != nil {
		return "", err
	}
	if p.Format == JSON {
		return escapeJSON(string(encoded)) + "\n", nil
	}
	encoded, err = yaml.JSONToYAML([]byte(escapeJSON(string(encoded))))
	return escapeJSON(string(encoded)), err
}

// escapeJSON escapes the control characters that JSON and YAML allow in a string and a terminal acts on.
func escapeJSON(encoded string) string {
	var text strings.Builder
	for _, r := range encoded {
		if r == '\n' || unicode.IsGraphic(r) || utf16.RuneLen(r) != 1 {
			text.WriteRune(r)
		} else {
			fmt.Fprintf(&text, `\u%04x`, r)
		}
	}
	return text.String()
}

// Escape makes control characters, line ends included, visible and harmless.
func Escape(text string) string {
	var escaped strings.Builder
	for _, r := range text {
		if unicode.IsGraphic(r) {
			escaped.WriteRune(r)
		} else {
			escaped.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return escaped.String()
}

// Message is a sentence or two.
type Message string

func (m Message) write(p *page) { p.hang("", plain, string(m)) }

const (
	width      = 80
	labelWidth = 11
)

// tone is an ANSI text attribute.
type tone string

const (
	plain  tone = ""
	bold   tone = "1"
	red    tone = "31"
	green  tone = "32"
	yellow tone = "33"
)

// page lays out text. All of it passes through Escape here, so no report can forget to.
type page struct {
	strings.Builder
	color bool
}

func (p *page) paint(t tone, text string) string {
	if !p.color || t == plain {
		return text
	}
	return "\x1b[" + string(t) + "m" + text + "\x1b[0m"
}

// gap leaves one empty line, except at the top.
func (p *page) gap() {
	if p.Len() > 0 && !strings.HasSuffix(p.String(), "\n\n") {
		p.WriteString("\n")
	}
}

// hang writes wrapped text that starts after a lead and stays in that column.
func (p *page) hang(lead string, t tone, text string) {
	for line := range strings.SplitSeq(wordwrap.WrapString(Escape(text), uint(max(width-len(lead), 1))), "\n") {
		p.WriteString(lead + p.paint(t, line) + "\n")
		lead = strings.Repeat(" ", len(lead))
	}
}

// field writes a label and each value that is not empty on a line of its own.
func (p *page) field(label string, t tone, values ...string) {
	label += ":"
	for _, value := range values {
		if value != "" {
			p.hang(fmt.Sprintf("%-*s", labelWidth, label), t, value)
			label = ""
		}
	}
}

// command writes a command under a field, on one line so that it can be copied.
func (p *page) command(line string) {
	if line != "" {
		p.WriteString(strings.Repeat(" ", labelWidth) + p.paint(bold, "$ "+Escape(line)) + "\n")
	}
}

// row is a line of a table. Its tone is that of its last cell.
type row struct {
	cells []string
	tone  tone
}

// table writes nothing if there are no rows.
func (p *page) table(header []string, rows []row) {
	if len(rows) == 0 {
		return
	}
	p.gap()
	columns := tabwriter.NewWriter(p, 0, 0, 2, ' ', 0)
	for _, r := range append([]row{{cells: header}}, rows...) {
		cells := mapped(r.cells, Escape)
		cells[len(cells)-1] = p.paint(r.tone, cells[len(cells)-1])
		_, _ = io.WriteString(columns, strings.Join(cells, "\t")+"\n") // A page never fails.
	}
	_ = columns.Flush()
}
