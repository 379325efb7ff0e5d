//go:build linux

package probe

import (
	"context"
	"fmt"
	"regexp"
	"strings"
)

var (
	listedFlag    = regexp.MustCompile(`(?m)^ {2,6}(?:-\w, )?--([a-z0-9][a-z0-9_-]*)(?: (\S+))?`)
	listedGate    = regexp.MustCompile(`(\w+)=true\|false \(`)
	listedPlugins = regexp.MustCompile(`--enable-admission-plugins .*Comma-delimited list of admission plugins: ([\w, ]+)\.`)
	loggedFlag    = regexp.MustCompile(`FLAG: --([^=]+)=`)
)

// Help is what a program lists for --help. That leaves out hidden flags, and stable and deprecated gates.
type Help struct {
	// Flags has the word after each flag's name. A Kubernetes component prints the type there, and none for a boolean.
	Flags          map[string]string
	Gates, Plugins []string
}

// Help reads the program's help.
func (p Program) Help(ctx context.Context) (Help, error) {
	answer, err := p.Run(ctx, "--help")
	if err != nil {
		return Help{}, err
	}
	help := Help{Flags: map[string]string{}}
	for _, match := range listedFlag.FindAllStringSubmatch(answer.Output, -1) {
		help.Flags[match[1]] = match[2]
	}
	for _, match := range listedGate.FindAllStringSubmatch(answer.Output, -1) {
		help.Gates = append(help.Gates, match[1])
	}
	if match := listedPlugins.FindStringSubmatch(answer.Output); match != nil {
		help.Plugins = strings.Split(match[1], ", ")
	}
	if len(help.Flags) == 0 || (p.Name() == APIServer && len(help.Plugins) == 0) {
		return Help{}, fmt.Errorf("the help of %s has a form that is not known:\n%s", p, answer.Output)
	}
	return help, nil
}

// LoggedFlags returns every flag of a Kubernetes component, hidden ones included, from the list that it logs at start.
func (p Program) LoggedFlags(ctx context.Context) ([]string, error) {
	output, err := p.Validate(ctx, "--v=1")
	if err != nil {
		return nil, err
	}
	var names []string
	for _, match := range loggedFlag.FindAllStringSubmatch(output, -1) {
		names = append(names, match[1])
	}
	if len(names) == 0 {
		return nil, fmt.Errorf("%s logged no flags:\n%s", p, output)
	}
	return names, nil
}
