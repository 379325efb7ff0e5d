//go:build linux

package main

import (
	"context"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/keelson/keelson/test/components/probe"
)

var (
	gateShape   = regexp.MustCompile(`^[A-Z][A-Za-z0-9]{3,}$`)
	flagShape   = regexp.MustCompile(`^[a-z][a-z0-9.-]*$`)
	unknownGate = regexp.MustCompile(`unrecognized feature gate: (\w+)`)
	lockedGate  = regexp.MustCompile(`cannot set feature gate (\w+) to \w+, feature is locked to (\w+)`)
	// standardParser matches the complaints of the parsers that package flag and pflag use for their own types.
	standardParser = regexp.MustCompile(`strconv\.Parse|time: invalid duration|: parse error`)
)

// listedTypes maps the type that a Kubernetes component prints in its help to the table's name for it.
var listedTypes = map[string]string{
	"": "bool", "int": "int", "int32": "int32", "uint": "uint", "Level": "int32", "float": "float", "float32": "float",
	"duration": "duration", "ip": "ip", "quantity": "quantity", "portRange": "ports", "[]v1.Taint": "taints",
}

// samples tell the standard types apart: the first that a flag takes gives its type.
var samples = []struct{ value, typeName string }{{"true", "bool"}, {"1s", "duration"}, {"1.5", "float"}, {"-1", "int"}, {"1", "uint"}}

// name is a flag, gate, plugin, phase or image.
type name struct{ class, text string }

// ask returns each name that a program takes, with a flag's type or the value to which a gate is locked.
func ask(ctx context.Context, program probe.Program, _ string) (map[name]string, error) {
	help, err := program.Help(ctx)
	if err != nil {
		return nil, err
	}
	words, err := wordsOf(ctx, program)
	if err != nil {
		return nil, fmt.Errorf("reading the memory of %s: %w", program, err)
	}
	var flags []string
	if program.Name() == probe.Etcd {
		flags = neighbours(words, slices.Collect(maps.Keys(help.Flags)), flagShape)
	} else if flags, err = program.LoggedFlags(ctx); err != nil {
		return nil, err
	}

	names := map[name]string{}
	for _, flag := range flags {
		listed, visible := help.Flags[flag]
		typeName, exists := listedTypes[listed], true
		switch {
		case !visible || program.Name() == probe.Etcd:
			typeName, exists, err = askFlag(ctx, program, flag)
		case listed == "mapStringString":
			typeName, err = askPairs(ctx, program, flag)
		}
		if err != nil {
			return nil, err
		}
		if exists {
			names[name{"flag", flag}] = typeName
		}
	}
	for _, plugin := range help.Plugins {
		names[name{"plugin", plugin}] = ""
	}
	if len(help.Gates) == 0 {
		return names, nil
	}
	locks, err := askGates(ctx, program, neighbours(words, help.Gates, gateShape))
	for gate, lock := range locks {
		names[name{"gate", gate}] = lock
	}
	return names, err
}

// askFlag finds a flag's type by trying values. A type that the table has no name for is "".
func askFlag(ctx context.Context, program probe.Program, flag string) (typeName string, exists bool, err error) {
	try := func(value string) (probe.Answer, error) { return program.Run(ctx, "--version", "--"+flag+"="+value) }
	answer, err := try("nonsense")
	if err != nil || strings.Contains(answer.Output, "flag provided but not defined") {
		return "", false, err
	}
	if strings.Contains(answer.Output, "URL scheme must be") {
		return "urls", true, nil
	}
	if !standardParser.MatchString(answer.Output) {
		return "", true, nil
	}
	for _, sample := range samples {
		if answer, err := try(sample.value); err != nil || answer.Accepted {
			return sample.typeName, true, err
		}
	}
	return "", true, nil
}

// askPairs tells apart three parsers that the help calls by one name. The one that takes a bare word has no type.
func askPairs(ctx context.Context, program probe.Program, flag string) (typeName string, err error) {
	for _, sample := range []struct{ value, typeName string }{{"a", ""}, {"a=b", "pairs"}, {"a<b", "thresholds"}} {
		if answer, err := program.Run(ctx, "--version", "--"+flag+"="+sample.value); err != nil || answer.Accepted {
			return sample.typeName, err
		}
	}
	return "", nil
}

// askGates sets all candidates to one value and then the other, and drops each that the program objects to.
func askGates(ctx context.Context, program probe.Program, candidates []string) (map[string]string, error) {
	locks := map[string]string{}
	for _, gate := range candidates {
		locks[gate] = ""
	}
	for _, value := range []string{"true", "false"} {
		for {
			var settings []string
			for gate, lock := range locks {
				if lock == "" {
					settings = append(settings, gate+"="+value)
				}
			}
			answer, err := program.Parse(ctx, "--feature-gates="+strings.Join(settings, ","))
			if err != nil {
				return nil, err
			}
			unknown, locked := unknownGate.FindAllStringSubmatch(answer.Output, -1), lockedGate.FindAllStringSubmatch(answer.Output, -1)
			for _, match := range unknown {
				delete(locks, match[1])
			}
			for _, match := range locked {
				locks[match[1]] = match[2]
			}
			if len(unknown)+len(locked) > 0 {
				continue
			}
			// A program checks one gate against another only after it has found every name and lock in order.
			if !answer.Accepted && !strings.Contains(answer.Output, "depends on") {
				return nil, fmt.Errorf("%s objects to its gates in a way that is not known:\n%s", program, answer.Output)
			}
			break
		}
	}
	return locks, nil
}
