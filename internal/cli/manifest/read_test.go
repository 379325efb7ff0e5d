package manifest_test

import (
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	"golang.org/x/text/encoding/unicode"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/keelson/keelson/internal/cli/manifest"
)

const (
	secret = "hunter2"
	a      = "apiVersion: v1\nkind: A\n"
	b      = "apiVersion: v1\nkind: B\n"
	aJSON  = `{"apiVersion": "v1", "kind": "A"}`
	bJSON  = `{"apiVersion": "v1", "kind": "B"}`
)

func read(text string) ([]manifest.Document, error) {
	return manifest.Read([]string{manifest.Stdin}, false, strings.NewReader(text))
}

// kindsAndLines returns each document as "KIND@LINE".
func kindsAndLines(documents []manifest.Document) string {
	var found []string
	for _, d := range documents {
		found = append(found, fmt.Sprintf("%s@%d", d.GetKind(), d.Position.Line))
	}
	return strings.Join(found, " ")
}

func TestReadFindsEveryObject(t *testing.T) {
	for name, c := range map[string]struct{ text, want string }{
		"many documents":               {a + "---\n" + b, "A@1 B@4"},
		"comments and empty documents": {"# top\n---\n\n--- # next\n# about\n" + a + "---\nnull\n---\n", "A@6"},
		"directive and end marker":     {"%YAML 1.1\n---\n" + a + "...\n" + b, "A@3 B@6"},
		"object on the marker's line":  {"--- {apiVersion: v1, kind: A}\n", "A@1"},
		"no final line end":            {strings.TrimSpace(a), "A@1"},
		"joined files with marks":      {"\ufeff" + a + "\ufeff---\n\ufeff" + b, "A@1 B@4"},
		"indented":                     {"  apiVersion: v1\n  kind: A\n", "A@1"},
		"anchors":                      {"base: &base {apiVersion: v1}\n<<: *base\nkind: A\n", "A@1"},
		"JSON":                         {"\n\t" + aJSON, "A@2"},
		"JSON stream":                  {aJSON + "\n\n" + bJSON + "\n" + aJSON, "A@1 B@3 A@4"},
		"JSON among YAML":              {aJSON + "\n---\n" + b, "A@1 B@3"},
		"JSON with a comment after it": {aJSON + "\n# generated\n", "A@1"},
		"flow style with quoted keys":  {`{"apiVersion": v1, "kind": A,}`, "A@1"},
		"List":                         {"apiVersion: v1\nkind: List\nitems:\n- " + aJSON + "\n- " + bJSON, "A@1 B@1"},
		"List in a List":               {`{"apiVersion": "v1", "kind": "List", "items": [{"apiVersion": "v1", "kind": "List", "items": [` + aJSON + `]}]}`, "A@1"},
		"typed list":                   {"apiVersion: v1\nkind: AList\nitems: [{metadata: {name: x}}]", "A@1"},
		"empty List":                   {"apiVersion: v1\nkind: List\nitems:\n---\n" + a, "A@5"},
		"kind that only ends in List":  {"apiVersion: v1\nkind: AllowList\n", "AllowList@1"},
	} {
		t.Run(name, func(t *testing.T) {
			NewWithT(t).Expect(read(c.text)).To(WithTransform(kindsAndLines, Equal(c.want)))
		})
	}
}

func TestReadGivesTheSameObjectsHoweverAFileWasSaved(t *testing.T) {
	g := NewWithT(t)
	sample, err := os.ReadFile("testdata/cluster.yaml")
	g.Expect(err).NotTo(HaveOccurred())
	want, err := read(string(sample))
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(kindsAndLines(want)).To(Equal("ConfigMap@2 KubeadmControlPlane@9"))
	files, _, err := unstructured.NestedSlice(want[1].Object, "spec", "kubeadmConfigSpec", "files")
	g.Expect(files, err).To(ConsistOf(HaveKeyWithValue("content", "---\nkind: Policy\n# not a comment\nlevel: Metadata\n")))
	g.Expect(want[1].Object["spec"]).To(HaveKeyWithValue("replicas", int64(3)))

	crlf := strings.ReplaceAll(string(sample), "\n", "\r\n")
	utf16 := func(order unicode.Endianness) string {
		encoded, err := unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(crlf)
		g.Expect(err).NotTo(HaveOccurred())
		return encoded
	}
	for name, text := range map[string]string{
		"CRLF": crlf, "CR": strings.ReplaceAll(string(sample), "\n", "\r"), "byte-order mark": "\ufeff" + crlf,
		"UTF-16LE": utf16(unicode.LittleEndian), "UTF-16BE": utf16(unicode.BigEndian),
	} {
		g.Expect(read(text)).To(Equal(want), name)
	}
}

func TestReadNamesTheLineAndCauseButNoValue(t *testing.T) {
	const before = a + "---\n" + b // Five lines.
	for name, c := range map[string]struct {
		text  string
		line  int
		cause string
	}{
		"tab":                 {before + "data:\n\tkey: " + secret, 7, "no tabs"},
		"indentation":         {before + "data:\n    a: b\n  key: " + secret + "\nz: z\n", 8, "did not find expected key"},
		"colon in a value":    {before + "key: a: " + secret + "\nz: z\n", 6, "mapping values are not allowed"},
		"open quote":          {before + "key: \"" + secret + "\n", 6, "unexpected end"},
		"first line":          {"key: a: " + secret, 1, "not valid YAML"},
		"value like an alias": {before + "key: *" + secret, 6, "put it in quotes"},
		"wrong tag":           {before + "key: !!int " + secret, 4, "tags"},
		"template":            {before + "key: {{ " + secret + " }}", 6, "render the template"},
		"code fence":          {"```yaml\n" + a + "```\n", 1, "code fence"},
		"no-break space":      {before + "key:\u00a0" + secret + "\nz: z\n", 6, "no-break space"},
		"JSON with a comment": {"// " + secret + "\n{\n\"a\": 1,\n\"b\": 2}", 1, "// comments"},
		"stray full stop":     {"apiVersion: v1\nkind: A.", 1, "no valid kind"},
		"missing marker":      {a + b, 3, "---"},
		"no kind":             {before + "---\napiVersion: v1\nkey: " + secret, 7, "no valid kind"},
		"no apiVersion":       {"kind: A", 1, "no valid apiVersion"},
		"plain text":          {secret, 1, "not a Kubernetes object"},
		"array":               {"[" + aJSON + "]", 1, "not a Kubernetes object"},
		"bad item":            {"apiVersion: v1\nkind: List\nitems: [" + aJSON + ", " + secret + "]", 1, "item 2"},
		"items not a list":    {"apiVersion: v1\nkind: List\nitems: " + secret, 1, "not a list"},
		"JSON comma":          {"{\n\"a\": \"b\"\n\"key\": \"" + secret + "\"\n}", 3, "not valid JSON"},
		"JSON cut short":      {aJSON + "\n{\n\"key\": \"" + secret, 3, "unexpected end"},
		"Latin-1":             {before + "key: " + secret + "\xfc", 6, "UTF-8"},
		"escape character":    {before + "key: \x1b[31m" + secret, 6, "U+001B"},
		"alias bomb":          {aliasBomb(9), 1, "limit of 16MiB"},
		"small alias bomb":    {aliasBomb(6), 1, "repeats itself"},
	} {
		t.Run(name, func(t *testing.T) {
			NewWithT(t).Expect(read(c.text)).Error().To(MatchError(And(
				HavePrefix("standard input:%d: ", c.line), ContainSubstring(c.cause), Not(ContainSubstring(secret)))))
		})
	}
}

func aliasBomb(levels int) string {
	text := "k0: &k0 [x]\n"
	for i := range levels {
		text += fmt.Sprintf("k%d: &k%[1]d [%s]\n", i+1, strings.Repeat(fmt.Sprintf("*k%d,", i), 9))
	}
	return text
}

// repeating returns a document with an anchor of 1 MB and some aliases of that anchor.
func repeating(aliases int) string {
	return a + "first: &big " + strings.Repeat("x", 1_000_000) + "\nrest:\n" + strings.Repeat("- *big\n", aliases)
}

func TestReadRefusesARepeatedAnchorBeforeExpandingIt(t *testing.T) {
	g := NewWithT(t)
	g.Expect(read(repeating(3))).To(HaveLen(1))

	// A stream of JSON is no YAML, and must not end the measuring.
	for line, text := range map[int]string{1: repeating(900), 4: aJSON + "\n" + bJSON + "\n---\n" + repeating(900)} {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		_, err := read(text)
		runtime.ReadMemStats(&after)
		g.Expect(err).To(MatchError(And(HavePrefix("standard input:%d: ", line),
			ContainSubstring("aliases make it larger than the limit of 16MiB"))))
		g.Expect(after.TotalAlloc-before.TotalAlloc).To(BeNumerically("<", 100<<20), "written out, the document has 900 MB")
	}
	g.Expect(read(strings.Repeat(repeating(12)+"---\n", 3))).Error().To(MatchError(ContainSubstring("passes the limit of 32 MiB")))
}

func TestReadRefusesEndlessAndEmptyInput(t *testing.T) {
	g := NewWithT(t)
	g.Expect(manifest.Read([]string{manifest.Stdin}, false, rand.Reader)).Error().To(MatchError(ContainSubstring("limit of 32 MiB")))
	g.Expect(read("# nothing\n")).Error().To(MatchError(ContainSubstring("no object")))
}

func TestReadPaths(t *testing.T) {
	g := NewWithT(t)
	dir := t.TempDir()
	for name, text := range map[string]string{"1.yml": a, "2.json": bJSON, "README.md": "prose", "sub/3.yaml": a, "only/deep/4.yaml": "kind: ["} {
		path := filepath.Join(dir, name)
		g.Expect(os.MkdirAll(filepath.Dir(path), 0o700)).To(Succeed())
		g.Expect(os.WriteFile(path, []byte(text), 0o600)).To(Succeed())
	}
	in := func(recursive bool, names ...string) ([]manifest.Document, error) {
		for i := range names {
			names[i] = filepath.Join(dir, names[i])
		}
		return manifest.Read(names, recursive, nil)
	}
	g.Expect(in(false, ".")).To(WithTransform(kindsAndLines, Equal("A@1 B@1")))
	g.Expect(in(false, "2.json", "sub")).To(WithTransform(kindsAndLines, Equal("B@1 A@1")))
	g.Expect(in(false, "only")).Error().To(MatchError(ContainSubstring("add -R")))
	g.Expect(in(true, "only")).Error().To(MatchError(HavePrefix(filepath.Join(dir, "only/deep/4.yaml:1: "))))
	g.Expect(in(false, "missing.yaml")).Error().To(MatchError(os.ErrNotExist))
}

func TestReadRefusesAFloodOfValuesBeforeDecodingIt(t *testing.T) {
	flood := func(item string) string { return strings.Repeat(item, 30<<20/len(item)) }
	for name, c := range map[string]struct{ text, cause string }{
		"one YAML list":  {flood("- a\n"), "limit of 2000000 keys and values"},
		"in flow style":  {"[" + flood("a,") + "]", "limit of 2000000 keys and values"},
		"a shorter list": {strings.Repeat("- a\n", 1_000_000), "limit of 400000 entries"},
		"long items":     {flood("- " + strings.Repeat("<", 100) + "\n"), "limit of 16MiB"},
		"one JSON list":  {`{"items": [` + flood("{},") + "{}]}", "limit of 2000000 keys and values"},
		"a JSON stream":  {strings.Repeat(aJSON, 500_000), "limit of 20000 documents"},
		"many documents": {flood("---\nnull\n"), "limit of 20000 documents"},
	} {
		t.Run(name, func(t *testing.T) {
			g := NewWithT(t)
			var before, after runtime.MemStats
			runtime.ReadMemStats(&before)
			_, err := read(c.text)
			runtime.ReadMemStats(&after)
			g.Expect(after.TotalAlloc - before.TotalAlloc).To(BeNumerically("<", 768<<20))
			g.Expect(err).To(MatchError(And(HavePrefix("standard input:"), ContainSubstring(c.cause))))
		})
	}
}

func TestReadTakesTheListOfALargeFleet(t *testing.T) {
	item := "- apiVersion: v1\n  kind: A\n  spec:\n" + strings.Repeat("  - name: some-flag\n    value: some-value\n", 50)
	NewWithT(t).Expect(read("apiVersion: v1\nkind: List\nitems:\n" + strings.Repeat(item, 2000))).To(HaveLen(2000))
}
