package provider

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"encoding/base64"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"strconv"
	"strings"

	"sigs.k8s.io/yaml"

	"github.com/keelson/keelson/test/lab/guest"
)

// parseCloudConfig takes the files and the commands from bootstrap data. It expands no templates.
func parseCloudConfig(data []byte) (guest.Bootstrap, error) {
	var config struct {
		Files []struct {
			Path, Content, Encoding, Permissions string
			Append                               bool
		} `json:"write_files"`
		BootCommands []string `json:"bootcmd"`
		Commands     []string `json:"runcmd"`
	}
	if err := yaml.Unmarshal(data, &config); err != nil {
		return guest.Bootstrap{}, fmt.Errorf("the bootstrap data is not cloud-config: %w", err)
	}
	bootstrap := guest.Bootstrap{Script: strings.Join(slices.Concat(config.BootCommands, config.Commands), "\n")}
	for _, file := range config.Files {
		mode, err := strconv.ParseUint(cmp.Or(file.Permissions, "0644"), 8, 12)
		if err != nil {
			return guest.Bootstrap{}, fmt.Errorf("the permissions of %s: %w", file.Path, err)
		}
		content, err := decodeContent([]byte(file.Content), file.Encoding)
		if err != nil {
			return guest.Bootstrap{}, fmt.Errorf("the %s content of %s: %w", file.Encoding, file.Path, err)
		}
		bootstrap.Files = append(bootstrap.Files, guest.File{Path: file.Path, Content: content, Mode: fs.FileMode(mode), Append: file.Append})
	}
	return bootstrap, nil
}

func decodeContent(content []byte, encoding string) (_ []byte, err error) {
	var reader io.Reader = bytes.NewReader(content)
	if strings.Contains(encoding, "base64") {
		reader = base64.NewDecoder(base64.StdEncoding, reader)
	}
	if strings.Contains(encoding, "gzip") {
		if reader, err = gzip.NewReader(reader); err != nil {
			return nil, err
		}
	}
	return io.ReadAll(reader)
}
