package components

import (
	"embed"
	"fmt"
	"strings"
	"sync"

	"github.com/blang/semver/v4"

	"github.com/keelson/keelson/internal/versions"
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

// history is all that is known of one name.
type history struct {
	// spans is what the binaries answered, oldest first.
	spans []span
	// The others are what Kubernetes's own pages say of minors that no binary was asked about. Zero means nothing is said.
	known, locked, removed versions.Minor
	lockedTo               string
}

// catalogue has the names that one program takes.
type catalogue struct {
	// asked has the release of each minor whose binary was asked, oldest first.
	asked []semver.Version
	names map[class]map[string]*history
}

// newestSourced is the last minor that tables/sourced.txt describes.
var newestSourced = versions.Minor{Major: 1, Minor: 37}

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
					all[owner] = &catalogue{asked: asked, names: map[class]map[string]*history{}}
				}
				all[owner].entry(class(row[0]), row[1]).spans = parseSpans(row[3:])
			}
		}
	}
	for _, row := range readRows("sourced.txt") {
		for _, owner := range owners(row[2]) {
			all[owner].entry(class(row[0]), row[1]).record(row[3], mustParseMinor(row[4]))
		}
	}
	return all
})

func (c *catalogue) entry(kind class, name string) *history {
	if c.names[kind] == nil {
		c.names[kind] = map[string]*history{}
	}
	if c.names[kind][name] == nil {
		c.names[kind][name] = &history{}
	}
	return c.names[kind][name]
}

func (h *history) record(event string, minor versions.Minor) {
	switch event, detail, _ := strings.Cut(event, ":"); event {
	case "known":
		h.known = minor
	case "removed":
		h.removed = minor
	case "locked":
		h.locked, h.lockedTo = minor, detail
	case "becomes":
		h.spans[len(h.spans)-1].last = versions.Minor{Major: minor.Major, Minor: minor.Minor - 1}
		h.spans = append(h.spans, span{minor, newestSourced, detail})
	default:
		panic(fmt.Sprintf("the table of sourced facts has the unknown event %q", event))
	}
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
