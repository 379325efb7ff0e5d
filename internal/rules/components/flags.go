package components

import (
	"cmp"
	"encoding/csv"
	"fmt"
	"slices"
	"strings"

	"k8s.io/utils/ptr"
	bootstrapv1 "sigs.k8s.io/cluster-api/api/bootstrap/kubeadm/v1beta2"
)

const (
	enablePluginsFlag  = "enable-admission-plugins"
	disablePluginsFlag = "disable-admission-plugins"
	apiServerArgsPath  = clusterPath + ".apiServer.extraArgs"
)

// mostFlagsInAFile bounds the names that are looked up for one file.
const mostFlagsInAFile = 200

// flag is an argument as its program will read it.
type flag struct {
	path, name, value string
	// file is the one that has it, if no field does. hasNoValue is then true if a value may be the next word.
	file       string
	hasNoValue bool
}

// finding starts an objection to the flag's value.
func (f flag) finding() Finding { return Finding{Path: f.path, Subject: f.name, value: f.value} }

func (f flag) word() string { return "--" + f.name + "=" + f.value }

// commandLine is what a spec adds to the arguments of one program.
type commandLine struct {
	release
	flags []flag
}

func (r release) parseFlag(text string) flag {
	name, value, hasValue := strings.Cut(text, "=")
	if r.program != etcd && !placeholder.MatchString(name) {
		name = strings.ReplaceAll(name, "_", "-") // The Kubernetes components take either.
	}
	return flag{name: name, value: value, hasNoValue: !hasValue}
}

func newCommandLine(r release, path string, args []bootstrapv1.Arg) commandLine {
	line := commandLine{release: r}
	for _, arg := range args {
		// Kubeadm writes --name=value, so an equals sign in the name starts the value.
		f := r.parseFlag(arg.Name + "=" + ptr.Deref(arg.Value, ""))
		f.path = keyed(path, f.name)
		line.flags = append(line.flags, f)
	}
	return line
}

// flagsIn reads the words of a command line that a file has.
func flagsIn(r release, file string, words []string) (flags []flag) {
	for i, word := range words[:min(len(words), mostFlagsInAFile)] {
		text, isFlag := strings.CutPrefix(word, "--")
		if !isFlag || text == "" {
			continue
		}
		f := r.parseFlag(text)
		if f.file = file; f.hasNoValue && i+1 < len(words) && !strings.HasPrefix(words[i+1], "-") {
			f.value, f.hasNoValue = words[i+1], false
		}
		flags = append(flags, f)
	}
	return flags
}

// get returns the last flag of a name, which is the one that counts unless it takes a list.
func (c commandLine) get(name string) (flag, bool) {
	for _, f := range slices.Backward(c.flags) {
		if f.name == name {
			return f, true
		}
	}
	return flag{}, false
}

func (c commandLine) value(name string) string { return c.valueOr(name, "") }

func (c commandLine) valueOr(name, otherwise string) string {
	f, _ := c.get(name)
	return cmp.Or(f.value, otherwise)
}

// allValues joins those of a flag that takes a list.
func (c commandLine) allValues(name string) string {
	var values []string
	for _, f := range c.flags {
		if f.name == name {
			values = append(values, f.value)
		}
	}
	return strings.Join(values, ",")
}

// checkCoverage warns of flags for a release that the tables do not have.
func (j *judge) checkCoverage(nodes ...node) {
	var unchecked []string
	for _, n := range nodes {
		var lines []commandLine
		for _, pod := range n.pods {
			lines = append(lines, pod.commandLine)
		}
		for _, line := range append(lines, n.kubelet.commandLine) {
			covered := line.coverage()
			if len(line.flags) > 0 && (covered == beforeTable || covered == beyondTable) && !slices.Contains(unchecked, line.String()) {
				unchecked = append(unchecked, line.String())
			}
		}
	}
	if len(unchecked) > 0 {
		oldest, newest := release{program: apiServer}.askedMinors()
		firstEtcd, lastEtcd := release{program: etcd}.askedMinors()
		j.add(Finding{Path: configPath, Subject: "extraArgs", Versioned: true, Message: fmt.Sprintf(
			"Keelson knows the flags and gates of Kubernetes %s to %s and etcd %s to %s: check those of %s yourself",
			oldest, newest, firstEtcd, lastEtcd, strings.Join(unchecked, ", "))})
	}
}

// about runs the checks of a flag, so that what they find is told of the field or the file that has it.
func (j *judge) about(f flag, r release, check func(*judge)) {
	if f.file == "" {
		check(j)
	} else {
		j.inFile(f.file, r, check)
	}
}

func (j *judge) checkFlag(line commandLine, f flag) {
	j.about(f, line.release, func(j *judge) { j.checkNameAndValue(line, f) })
}

func (j *judge) checkNameAndValue(line commandLine, f flag) {
	if j.allows(f.name) || placeholder.MatchString(f.name) {
		return
	}
	if line.program == kubelet {
		// The kubelet's arguments pass through a file that systemd splits into words, by its own rules for quotes.
		if strings.ContainsAny(f.name, " \t\n") {
			return
		}
		f.value = strings.TrimRight(f.value, " ")
		if strings.ContainsAny(f.value, " \t\n\"'\\") {
			j.checkName(line.release, f, flagClass, f.name)
			j.checkWords(f)
			return
		}
	}
	if !j.checkName(line.release, f, flagClass, f.name) || f.hasNoValue {
		return
	}
	switch {
	case f.name == "feature-gates":
		j.checkGates(line, f)
	case line.program == kubelet && f.name == "node-labels":
		j.checkNodeLabels(f)
	case line.program == apiServer && (f.name == enablePluginsFlag || f.name == disablePluginsFlag || f.name == "admission-control"):
		j.checkPlugins(line, f)
	default:
		j.checkType(line.release, f)
	}
}

// checkName judges a flag, or a name in its value, and reports whether the program may take the name.
func (j *judge) checkName(r release, f flag, kind class, name string) bool {
	if placeholder.MatchString(name) || (kind != flagClass && j.isPlaceholder(name) && len(r.history(kind, name)) == 0) {
		return false
	}
	found := r.judgeName(kind, name)
	if bare := strings.TrimLeft(name, "-"); kind == flagClass && bare != name {
		found = Finding{Subject: name}.refusing("kubeadm adds the dashes itself, so %s would not start: write %s", r.program, quote(bare))
	}
	found.Path = f.path
	j.add(found)
	return !found.Refused
}

func (j *judge) checkWords(f flag) {
	words := strings.Fields(f.value)
	if !strings.ContainsAny(f.value, `"'\`) && len(words) > 1 && !strings.HasPrefix(words[1], "-") {
		j.add(f.finding().saying("systemd ends a kubelet's argument at a space, " +
			"and the kubelet does not start with the word that is left over: take the spaces out"))
	}
}

func (j *judge) checkPlugins(line commandLine, f flag) {
	// Kubeadm enables this plugin unless the spec has a list of its own.
	enabled := []string{"NodeRestriction"}
	if own, set := line.get(enablePluginsFlag); set {
		enabled = splitList(own.value)
	}
	for _, plugin := range splitList(f.value) {
		switch bare := strings.TrimSpace(plugin); {
		case (bare == "" || bare != plugin) && line.coverage() != beforeTable:
			j.refuseValue(line.release, f, "takes names with a comma and nothing else between them")
		case !j.checkName(line.release, f, pluginClass, plugin):
		case f.name == disablePluginsFlag && slices.Contains(enabled, plugin):
			j.add(Finding{Path: f.path, Subject: plugin}.refusing("the admission plugin %s is both enabled and disabled, "+
				"so %s would not start: set %s to a list without it", quote(plugin), apiServer, enablePluginsFlag))
		}
	}
}

// splitList reads a list as the components do. One that has a placeholder or does not parse has no names to judge.
func splitList(value string) []string {
	names, err := csv.NewReader(strings.NewReader(value)).Read()
	if err != nil || placeholder.MatchString(value) {
		return nil
	}
	return names
}
