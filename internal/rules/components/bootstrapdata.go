package components

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"regexp"
	"strings"

	bootstrapv1 "sigs.k8s.io/cluster-api/api/bootstrap/kubeadm/v1beta2"
	"sigs.k8s.io/yaml"

	"github.com/keelson/keelson/internal/limit"
)

var (
	// paddedBase64 also takes surplus padding and encodings that were joined, as cloud-init does.
	paddedBase64 = regexp.MustCompile(`^([A-Za-z0-9+/]{4}=*|[A-Za-z0-9+/]{3}=+|[A-Za-z0-9+/]{2}==+)*$`)
	octalMode    = regexp.MustCompile(`^\s*(0o)?[0-7]+\s*$`)
)

// checkBootstrapData judges what cloud-init or Ignition reads. No message quotes a value, which may be a secret.
func (j *judge) checkBootstrapData() {
	for _, file := range j.Config.Files {
		j.checkFile(keyed(configPath+".files", file.Path), file)
	}
	if j.Config.Format == bootstrapv1.Ignition {
		return
	}
	for _, user := range j.Config.Users {
		path := keyed(configPath+".users", user.Name)
		for _, field := range [][2]string{
			{"name", user.Name}, {"passwd", user.Passwd}, {"gecos", user.Gecos}, {"groups", user.Groups}, {"homeDir", user.HomeDir},
			{"shell", user.Shell}, {"primaryGroup", user.PrimaryGroup}, {"sudo", user.Sudo},
		} {
			j.checkUnquoted(path+"."+field[0], "key: ", field[1])
		}
		for _, key := range user.SSHAuthorizedKeys {
			j.checkUnquoted(path+".sshAuthorizedKeys", "- ", key)
		}
	}
}

func (j *judge) checkFile(path string, file bootstrapv1.File) {
	if j.Config.Format != bootstrapv1.Ignition {
		j.checkUnquoted(path+".path", "key: ", file.Path)
		j.checkUnquoted(path+".owner", "key: ", file.Owner)
	}
	if file.Permissions != "" && !octalMode.MatchString(file.Permissions) {
		j.add(Finding{Path: path + ".permissions", Subject: "permissions", value: file.Permissions,
			Message: quote(file.Permissions) + ` is not an octal mode, so cloud-init would let every user read the file: write one such as "0600"`})
	}
	if file.Content == "" {
		return
	}
	if fault := encodingFault(file.Encoding, file.Content); fault != "" {
		j.refuseField(path+".encoding", file.Content, "%s, so the node would not get the file, nor any file after it: "+
			"encode the content, or drop the encoding", fault)
	}
	if outdents(file.Content) {
		j.refuseField(path+".content", file.Content, "the first line is indented more than a later one, "+
			"which makes the whole bootstrap data invalid YAML: take the spaces away, or use base64")
	}
}

func encodingFault(encoding bootstrapv1.Encoding, content string) string {
	if encoding == "" {
		return ""
	}
	if encoding == bootstrapv1.Gzip {
		return "a string of the API cannot hold gzip's bytes, which need gzip+base64"
	}
	// Cloud-init skips whatever is not of the alphabet. That suits white space and quotes, and makes garbage of plain text.
	text := strings.Trim(strings.Join(strings.Fields(content), ""), `"'`)
	if !paddedBase64.MatchString(text) {
		return "the content is not base64"
	}
	if encoding == bootstrapv1.GzipBase64 && text != "" {
		body, _, _ := strings.Cut(text, "=")
		if data, err := base64.RawStdEncoding.DecodeString(body); err != nil || !parses(gzip.NewReader(bytes.NewReader(data))) {
			return "the content is base64 of something other than gzip"
		}
	}
	return ""
}

// outdents reports whether a file breaks the YAML block that it is put in, whose indentation the first line sets.
func outdents(content string) bool {
	if !strings.HasPrefix(strings.TrimLeft(content, "\n"), " ") {
		return false
	}
	return !isYAML("content: |\n  " + strings.ReplaceAll(content, "\n", "\n  ") + "\nnext: key")
}

// isYAML does not decode a text whose aliases would multiply it, which no field of a file or of a user has any use for.
func isYAML(text string) bool {
	const mostGrowth = 8
	return limit.YAML([]byte(text), mostGrowth*len(text)) == nil && parses(yaml.YAMLToJSON([]byte(text)))
}

// checkUnquoted judges a value that the bootstrap provider puts in the cloud-config without quotes.
func (j *judge) checkUnquoted(path, prefix, value string) {
	// A value of several lines may count on the indentation around it.
	if value == "" || strings.Contains(strings.TrimSpace(value), "\n") || isYAML(prefix+value) {
		return
	}
	j.refuseField(path, value, `the value goes into the cloud-config without quotes, where it is invalid YAML, `+
		`so cloud-init would run nothing: take out the space after a colon, or put quotes inside the value`)
}
