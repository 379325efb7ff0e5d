//go:build linux

package components_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/blang/semver/v4"
	bootstrapv1 "sigs.k8s.io/cluster-api/api/bootstrap/kubeadm/v1beta2"

	"github.com/keelson/keelson/test/components/probe"
	"github.com/keelson/keelson/test/lab/tools"
)

// goodValues has a value for each type that a program's help prints, where "1" is none.
var goodValues = map[string]string{
	"duration": "1s", "ip": "127.0.0.1", "mapStringString": "a=b<c", "namedCertKey": "a,b", "stringToString": "a=b", "[]v1.Taint": "a=b:NoSchedule", "pattern=N,...": "a=1",
	"colonSeparatedMultimapStringString": "", "mapStringBool": "", "reserved-memory": "0:memory=1Gi",
}

var oddValues = []string{
	"", "1", "0", "-1", "+7", "010", "08", "0x1f", "1_000", "1.5", "1e3", "4294967296", "true", "True", "T", "yes", "week", "30s", "1h30m", "7d",
	"100Mi", "10.0.0.1", "010.0.0.1", "::", "10.0.0.1:80", "localhost", "30000-32767", "9-1", "a=b", "a=b,c", "a=b,", "a<1", "a=b:NoSchedule", "a:Never",
	"https://127.0.0.1:2381", "127.0.0.1:2381", "http://localhost", "unix://socket:1", "http://127.0.0.1:1/metrics",
}

// generator makes inputs for one release.
type generator struct {
	*rand.Rand
	t       *testing.T
	version semver.Version
	etcdTag string
	box     *tools.Toolbox
	// dir is where the files of inputs are written.
	dir string
	// programs and help are by the program's name.
	programs map[string]probe.Program
	help     map[string]probe.Help
	// tabled has by class every name of any program and minor, so that hidden and removed names are tried too.
	tabled map[string][]string
}

func newGenerator(t *testing.T, box *tools.Toolbox, kubernetes, etcd string, random *rand.Rand) *generator {
	g := &generator{Rand: random, t: t, version: semver.MustParse(kubernetes[1:]), etcdTag: etcd, box: box,
		programs: map[string]probe.Program{}, help: map[string]probe.Help{}, tabled: map[string][]string{}}
	dir, err := box.Kubernetes(t.Context(), kubernetes)
	g.must(0, err)
	etcdPath, err := box.Etcd(t.Context(), etcd)
	g.must(0, err)
	g.programs[probe.Etcd] = probe.Program(etcdPath)
	for _, name := range probe.Components {
		g.programs[name] = probe.Program(filepath.Join(dir, name))
	}
	for name, program := range g.programs {
		g.help[name], err = program.Help(t.Context())
		g.must(0, err)
	}
	g.programs[probe.Kubeadm] = probe.Program(filepath.Join(dir, probe.Kubeadm))

	for _, file := range []string{"kubernetes.txt", "kubeadm.txt", "etcd.txt"} {
		text, err := os.ReadFile(filepath.Join(box.RepoDir, "internal", "rules", "components", "tables", file))
		g.must(0, err)
		for line := range strings.Lines(string(text)) {
			if row := strings.Fields(line); len(row) > 3 {
				class := row[0]
				if row[2] == probe.Etcd {
					class = "etcd-" + class
				}
				g.tabled[class] = append(g.tabled[class], row[1])
			}
		}
	}
	return g
}

func (g *generator) must(_ int, err error) {
	g.t.Helper()
	if err != nil {
		g.t.Fatal(err)
	}
}

func (g *generator) pick(list ...string) string { return list[g.IntN(len(list))] }

// mistype returns a name as it is about half of the time, and otherwise with one of the slips that people make.
func (g *generator) mistype(name string) string {
	at := g.IntN(len(name))
	switch g.IntN(10) {
	case 0:
		return name[:at] + name[at+1:]
	case 1:
		return name[:at] + name[at:at+1] + name[at:]
	case 2:
		return g.pick(strings.ToLower(name), strings.ToUpper(name[:1])+name[1:])
	case 3:
		return g.pick("-", "--") + name
	case 4:
		return strings.ReplaceAll(name, "-", "_")
	}
	return name
}

// flagAmong leaves out the flags that the probe needs for itself, and the lists of plugins, which parsing does not check.
func (g *generator) flagAmong(names []string) string {
	return g.pick(slices.DeleteFunc(slices.Clone(names), func(name string) bool {
		return name == "help" || name == "version" || name == "admission-control" || strings.HasSuffix(name, "-admission-plugins")
	})...)
}

func (g *generator) listedFlag(program string) string {
	return g.flagAmong(slices.Sorted(maps.Keys(g.help[program].Flags)))
}

// withFlag returns the input that gives a program one extra argument.
func (g *generator) withFlag(program, name, value string) input {
	in := input{text: fmt.Sprintf("%s --%s=%q", program, name, value)}
	args, cluster := []bootstrapv1.Arg{{Name: name, Value: &value}}, &in.config.ClusterConfiguration
	*map[string]*[]bootstrapv1.Arg{
		probe.APIServer: &cluster.APIServer.ExtraArgs, probe.ControllerManager: &cluster.ControllerManager.ExtraArgs,
		probe.Scheduler: &cluster.Scheduler.ExtraArgs, probe.Etcd: &cluster.Etcd.Local.ExtraArgs,
		probe.Kubelet: &in.config.JoinConfiguration.NodeRegistration.KubeletExtraArgs,
	}[program] = args
	if program == probe.Etcd {
		cluster.Etcd.Local.ImageTag = g.etcdTag
	}
	in.taken = func() bool {
		answer, err := g.programs[program].Parse(g.t.Context(), "--"+name+"="+value)
		g.must(0, err)
		return answer.Accepted
	}
	return in
}

func (g *generator) flagName() input {
	program := g.pick(probe.Components...)
	name := g.pick(g.listedFlag(program), g.listedFlag(program), g.flagAmong(g.tabled["flag"]))
	value, special := goodValues[g.help[program].Flags[name]]
	if !special {
		value = "1"
	}
	// Only the name is in question, so the value must not be at fault.
	if _, listed := g.help[program].Flags[name]; !listed {
		value = "0"
	} else if name == "emulated-version" {
		value = fmt.Sprint("1.", g.version.Minor)
	}
	return g.withFlag(program, g.mistype(name), value)
}

func (g *generator) flagValue() input {
	program := g.pick(probe.Components...)
	name := g.listedFlag(program)
	// Most flags take any string, which tells little.
	for tries := 0; tries < 3 && strings.HasPrefix(g.help[program].Flags[name], "string"); tries++ {
		name = g.listedFlag(program)
	}
	return g.withFlag(program, name, g.pick(oddValues...))
}

func (g *generator) etcdFlag() input {
	switch g.IntN(5) {
	case 0:
		return g.withFlag(probe.Etcd, "feature-gates", g.mistype(g.pick(g.tabled["etcd-gate"]...))+"=true")
	case 1:
		return g.withFlag(probe.Etcd, g.listedFlag(probe.Etcd), g.pick(oddValues...))
	}
	name := g.pick(g.listedFlag(probe.Etcd), g.flagAmong(g.tabled["etcd-flag"]))
	return g.withFlag(probe.Etcd, g.mistype(name), "0")
}

func (g *generator) gate() input {
	program := g.pick(probe.Components...)
	name := g.pick(g.pick(g.help[program].Gates...), g.pick(g.tabled["gate"]...), g.pick(g.tabled["gate"]...))
	if g.IntN(3) == 0 {
		name = g.mistype(name)
	}
	form := g.pick("%s=true", "%s=true", "%s=true", "%s=false", "%s=false", "%s=false", "%s=1,", "kube:%s=true", "%s=False", "%s=on", "%s", "%[1]s=false,%[1]s=true")
	return g.withFlag(program, "feature-gates", fmt.Sprintf(form, name))
}

func (g *generator) plugin() input {
	names := []string{g.mistype(g.pick(g.tabled["plugin"]...))}
	if g.IntN(3) == 0 {
		names = append(names, g.pick("NodeRestriction", "PodSecurity", ""))
	}
	name, value := g.pick("enable-admission-plugins", "disable-admission-plugins"), strings.Join(names, g.pick(",", ",", ", "))
	in := g.withFlag(probe.APIServer, name, value)
	in.taken = func() bool {
		args := []string{"--" + name + "=" + value}
		if name != "enable-admission-plugins" {
			args = append(args, "--enable-admission-plugins=NodeRestriction") // As kubeadm does.
		}
		output, err := g.programs[probe.APIServer].Validate(g.t.Context(), args...)
		g.must(0, err)
		return !strings.Contains(output, "admission-plugins")
	}
	return in
}

func (g *generator) label() input {
	domain := g.pick("", "example.com/", "kubernetes.io/", "node-role.kubernetes.io/", "node.kubernetes.io/", "a.node.kubernetes.io/", "kubelet.kubernetes.io/",
		"topology.kubernetes.io/", "beta.kubernetes.io/", "failure-domain.beta.kubernetes.io/", "node-restriction.kubernetes.io/", "k8s.io/", "node.cluster.x-k8s.io/",
		"sigs.k8s.io/", "notkubernetes.io/", "Example.com/")
	name := g.pick("edge", "zone", "region", "os", "arch", "hostname", "instance-type", "a_b", "-a")
	return g.withFlag(probe.Kubelet, "node-labels", domain+name+g.pick("=", "=a", "=a", "=A.b", "=a,", "=a,b=c", "=a/b", "", "="+strings.Repeat("a", 64)))
}

// choice sets a flag that takes one of a few words. The judge does not know these, so the kind counts what it lets by.
func (g *generator) choice() input {
	choices := [][3]string{
		{probe.APIServer, "storage-backend", "etcd3"},
		{probe.APIServer, "storage-media-type", "application/json"}, {probe.Kubelet, "hairpin-mode", "none"}, {probe.Kubelet, "topology-manager-policy", "none"},
	}
	choice := choices[g.IntN(len(choices))]
	value := g.pick(choice[2], "bogus")
	in := g.withFlag(choice[0], choice[1], value)
	in.taken = func() bool {
		output, err := g.programs[choice[0]].Validate(g.t.Context(), "--"+choice[1]+"="+value)
		g.must(0, err)
		return !strings.Contains(output, "bogus") && !strings.Contains(output, "--"+choice[1]+" invalid")
	}
	return in
}
