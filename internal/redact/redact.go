// Package redact takes file contents, commands and argument values out of what an API server says about an object.
package redact

import (
	"cmp"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

const (
	hidden = "(hidden)"
	// A shorter value is hidden only where it is quoted, or "true" would vanish from every sentence.
	distinctive = 6
	quoted      = `"(?:[^"\\]|\\.)*"`
)

// sensitive names the fields under which any value but a name may be secret.
var sensitive = []string{
	"content", "value", "passwd", "token", "tlsBootstrapToken", "additionalConfig", "args", "sshAuthorizedKeys", "userData",
	"extraArgs", "kubeletExtraArgs", "bootCommands", "preKubeadmCommands", "postKubeadmCommands",
}

var (
	// A field error quotes its value after its type. A version or a count is worth keeping, and is no secret.
	badValue  = regexp.MustCompile(`(?:Invalid|Unsupported|Duplicate) value(: )`)
	plainData = regexp.MustCompile(`^"v?\d+\.\d+\.\d+"$|^\d{1,3}$`)
	// Server-side apply puts an argument's value in its path, and dumps what has the wrong type.
	keyedValue = regexp.MustCompile(`,value=(?:` + quoted + `|[^\]]*)`)
	dump       = regexp.MustCompile(`(?m), got (?:&|map\[|\[).*$`)
	// Cluster API quotes a patch's template, or its output. Either can hold a file.
	quotedTemplate = regexp.MustCompile(`(template): ` + quoted)
)

// Templates returns one of Cluster API's messages without the templates of a ClusterClass.
func Templates(message string) string { return quotedTemplate.ReplaceAllString(message, "$1") }

// Message returns an API server's message about some objects, given as decoded JSON, without their values.
func Message(message string, objects ...map[string]any) string {
	message = dropBadValues(Templates(message))
	message = keyedValue.ReplaceAllString(message, "")
	message = dump.ReplaceAllString(message, "")

	// Anyone's webhook can quote a value in words of its own.
	var spellings []string
	for _, object := range objects {
		spellings = collect(spellings, object, false)
	}
	slices.SortFunc(spellings, func(a, b string) int { return cmp.Compare(len(b), len(a)) })
	for _, spelling := range spellings {
		message = strings.ReplaceAll(message, spelling, hidden)
	}
	return message
}

func dropBadValues(message string) string {
	var kept strings.Builder
	for {
		match := badValue.FindStringSubmatchIndex(message)
		if match == nil {
			return kept.String() + message
		}
		kept.WriteString(message[:match[2]])
		rest := message[match[3]:]
		value := leadingValue(rest)
		if value == "" || plainData.MatchString(value) {
			message = message[match[2]:]
		} else {
			message = rest[len(value):]
		}
	}
}

// leadingValue returns the value that a text starts with, or all of the text if the value's end cannot be found.
func leadingValue(text string) string {
	if value, err := strconv.QuotedPrefix(text); err == nil {
		return value
	}
	var value json.RawMessage
	if json.NewDecoder(strings.NewReader(text)).Decode(&value) == nil && strings.HasPrefix(text, string(value)) {
		return string(value)
	}
	if word, _, _ := strings.Cut(text, " "); strings.ContainsAny(word, "{[") {
		return text
	}
	return ""
}

func collect(spellings []string, value any, secret bool) []string {
	switch value := value.(type) {
	case nil:
	case map[string]any:
		for key, child := range value {
			spellings = collect(spellings, child, key != "name" && (secret || slices.Contains(sensitive, key)))
		}
	case []any:
		for _, item := range value {
			spellings = collect(spellings, item, secret)
		}
	default:
		if secret {
			spellings = append(spellings, spell(fmt.Sprint(value))...)
		}
	}
	return spellings
}

// spell returns the ways in which a value, or one of its lines, can appear in a message.
func spell(value string) []string {
	var spellings []string
	if value != "" {
		spellings = append(spellings, strconv.Quote(value))
	}
	for line := range strings.Lines(value) {
		if line = strings.TrimSpace(line); len(line) < distinctive {
			continue
		}
		inGo := strconv.Quote(line)
		inJSON, _ := json.Marshal(line) // A string always marshals.
		spellings = append(spellings, line, inGo[1:len(inGo)-1], string(inJSON[1:len(inJSON)-1]))
	}
	return spellings
}
