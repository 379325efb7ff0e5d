//go:build linux

package main

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/keelson/keelson/test/components/probe"
)

// neighbourhood is how many bytes from a listed name a hidden one is looked for. It spans a group of a Go map.
const neighbourhood = 640

// word is a Go string that a process holds at an address.
type word struct {
	address uint64
	text    string
}

// wordsOf returns, in order of address, the short strings that a Go program holds while it prints its help. No
// output lists a program's stable gates or etcd's hidden flags, but they lie in the same maps as the listed ones.
func wordsOf(ctx context.Context, program probe.Program) (_ []word, err error) {
	reader, writer, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, reader.Close()) }()
	// The help is longer than the smallest pipe, so the program waits until the rest is read.
	if _, err := unix.FcntlInt(writer.Fd(), unix.F_SETPIPE_SZ, os.Getpagesize()); err != nil {
		return nil, errors.Join(err, writer.Close())
	}
	cmd := program.Command(ctx, "--help")
	cmd.Stdout, cmd.Stderr = writer, writer
	if err := errors.Join(cmd.Start(), writer.Close()); err != nil {
		return nil, err
	}
	defer func() {
		_, drainErr := io.Copy(io.Discard, reader)
		err = errors.Join(err, drainErr, cmd.Wait())
	}()
	if _, err := io.CopyN(io.Discard, reader, 1024); err != nil {
		return nil, err
	}
	return readWords(cmd.Process.Pid)
}

type region struct {
	start    uint64
	content  []byte
	writable bool
}

// readWords finds each pair of a pointer and a length in writable memory that points into the program's constants.
func readWords(pid int) ([]word, error) {
	regions, err := readRegions(pid)
	if err != nil {
		return nil, err
	}
	constants := slices.DeleteFunc(slices.Clone(regions), func(r region) bool { return r.writable })
	var words []word
	for _, r := range regions {
		for offset := 0; r.writable && offset+16 <= len(r.content); offset += 8 {
			pointer, length := binary.NativeEndian.Uint64(r.content[offset:]), binary.NativeEndian.Uint64(r.content[offset+8:])
			if length == 0 || length > 100 {
				continue
			}
			for _, c := range constants {
				if at := pointer - c.start; pointer >= c.start && at < uint64(len(c.content)) && at+length <= uint64(len(c.content)) {
					words = append(words, word{r.start + uint64(offset), string(c.content[at : at+length])})
				}
			}
		}
	}
	return words, nil
}

func readRegions(pid int) (regions []region, err error) {
	layout, err := os.ReadFile(fmt.Sprintf("/proc/%d/maps", pid))
	if err != nil {
		return nil, err
	}
	memory, err := os.Open(fmt.Sprintf("/proc/%d/mem", pid))
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, memory.Close()) }()
	for line := range strings.Lines(string(layout)) {
		var start, end uint64
		var mode string
		if _, err := fmt.Sscanf(line, "%x-%x %s", &start, &end, &mode); err != nil {
			return nil, err
		}
		// The kernel's own pages, such as [vvar], cannot be read.
		if mode[0] != 'r' || strings.Contains(line, "[v") {
			continue
		}
		r := region{start: start, content: make([]byte, end-start), writable: mode[1] == 'w'}
		if _, err := memory.ReadAt(r.content, int64(start)); err != nil {
			return nil, err
		}
		regions = append(regions, r)
	}
	return regions, nil
}

// neighbours returns the listed names, and the words of the same shape that lie near one. They are only candidates.
func neighbours(words []word, listed []string, shape *regexp.Regexp) []string {
	found := map[string]bool{}
	for _, name := range listed {
		found[name] = true
	}
	for i, anchor := range words {
		if !slices.Contains(listed, anchor.text) {
			continue
		}
		for _, w := range words[max(0, i-neighbourhood/8):min(len(words), i+neighbourhood/8)] {
			if max(w.address, anchor.address)-min(w.address, anchor.address) <= neighbourhood && shape.MatchString(w.text) {
				found[w.text] = true
			}
		}
	}
	return slices.Sorted(maps.Keys(found))
}
