package components

import (
	"embed"
	"strings"
	"sync"

	"github.com/blang/semver/v4"

	"github.com/keelson/keelson/internal/rules/versions"
)

// program is a binary that takes names from a spec.
type program string

const (
	apiServer         program = "kube-apiserver"
	controllerManager program = "kube-controller-manager"
	scheduler         program = "kube-scheduler"
	kubelet           program = "kubelet"
	etcd              program = "etcd"
	kubeadm           program = "kubeadm"
)

// class is a kind of name, as the tables spell it.
type class string

const (
	flagClass      class = "flag"
	gateClass      class = "gate"
	pluginClass    class = "plugin"
	initPhaseClass class = "init-phase"
	joinPhaseClass class = "join-phase"
	imageClass     class = "image"
)

// span is a run of minors that take a name. Its detail is a flag's type, a gate's locked value or an image's minor.
type span struct {
	first, last versions.Minor
	detail      string
}

// history is what the binaries answered about one name, oldest first.
type history []span

// catalogue has the names that one program takes.
type catalogue struct {
	// asked has the release of each minor whose binary was asked, oldest first.
	asked []semver.Version
	names map[class]map[string]history
}

//go:embed tables/*.txt
var tableFiles embed.FS

// catalogues panics on a table that does not parse, which every test of this package would show.
var catalogues = sync.OnceValue(func() map[program]*catalogue {
	all := map[program]*catalogue{}
	for _, file := range []string{"kubernetes.txt", "kubeadm.txt", "etcd.txt"} {
		rows := readRows(file)
		var asked []semver.Version
		for _, release := range rows[0][1:] {
			asked = append(asked, semver.MustParse(strings.TrimPrefix(release, "v")))
		}
		for _, row := range rows[1:] {
			for _, owner := range owners(row[2]) {
				if all[owner] == nil {
					all[owner] = &catalogue{asked: asked, names: map[class]map[string]history{}}
				}
				all[owner].add(class(row[0]), row[1], parseSpans(row[3:]))
			}
		}
	}
	return all
})

func (c *catalogue) add(kind class, name string, h history) {
	if c.names[kind] == nil {
		c.names[kind] = map[string]history{}
	}
	c.names[kind][name] = h
}

func readRows(file string) (rows [][]string) {
	text, err := tableFiles.ReadFile("tables/" + file)
	if err != nil {
		panic(err)
	}
	for line := range strings.Lines(string(text)) {
		if row := strings.Fields(line); len(row) > 0 && row[0] != "#" {
			rows = append(rows, row)
		}
	}
	return rows
}

func owners(list string) (programs []program) {
	if list == "all" {
		return []program{apiServer, controllerManager, scheduler, kubelet}
	}
	for name := range strings.SplitSeq(list, ",") {
		programs = append(programs, program(name))
	}
	return programs
}

func parseSpans(words []string) (spans []span) {
	for _, word := range words {
		minors, detail, _ := strings.Cut(word, ":")
		first, last, _ := strings.Cut(minors, "-")
		spans = append(spans, span{mustParseMinor(first), mustParseMinor(last), detail})
	}
	return spans
}

func mustParseMinor(text string) versions.Minor {
	minor, err := versions.ParseMinor(text)
	if err != nil {
		panic(err)
	}
	return minor
}
