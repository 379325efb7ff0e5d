// Command reference writes docs/reference from the code. Run it from the repository's root, with make generate.
package main

import (
	"fmt"
	"log"
	"os"
	"strings"
)

// page is one file of Markdown.
type page struct{ strings.Builder }

func (p *page) say(format string, args ...any) { _, _ = fmt.Fprintf(p, "\n"+format+"\n", args...) }

// table takes each row as cells. A row that repeats the one before is left out.
func (p *page) table(header []string, rows [][]string) {
	line := func(cells []string) string {
		escaped := make([]string, len(cells))
		for i, cell := range cells {
			escaped[i] = strings.ReplaceAll(strings.Join(strings.Fields(cell), " "), "|", `\|`)
		}
		return "| " + strings.Join(escaped, " | ") + " |"
	}
	lines := []string{line(header), strings.Repeat("|---", len(header)) + "|"}
	for _, row := range rows {
		if line(row) != lines[len(lines)-1] {
			lines = append(lines, line(row))
		}
	}
	p.say("%s", strings.Join(lines, "\n"))
}

// code marks each of some names as code, and lists them.
func code(names ...string) string {
	if len(names) == 0 {
		return ""
	}
	return "`" + strings.Join(names, "`, `") + "`"
}

func main() {
	for name, write := range map[string]func(*page) error{
		"fields": writeFields, "annotations": writeAnnotations, "conditions": writeConditions,
		"gates": writeGates, "metrics": writeMetrics, "commands": writeCommands,
	} {
		p := &page{}
		p.WriteString("<!-- Written by make generate. Edit the code, and not this page. -->\n")
		if err := write(p); err != nil {
			log.Fatalf("%s: %v", name, err)
		}
		if err := os.WriteFile("docs/reference/"+name+".md", []byte(p.String()), 0o600); err != nil {
			log.Fatal(err)
		}
	}
}
