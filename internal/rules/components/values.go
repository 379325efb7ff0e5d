package components

import (
	"net"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	netutils "k8s.io/utils/net"
)

// valueTypes has a test for each type that the tables name. Where the programs' parsers differ, it is the laxest.
var valueTypes = map[string]struct {
	description string
	takes       func(value string) bool
}{
	"bool":       {"true or false", func(v string) bool { return parses(strconv.ParseBool(v)) }},
	"int":        {"a whole number", func(v string) bool { return parses(strconv.ParseInt(v, 0, 64)) }},
	"int32":      {"a whole number below 2^31", isInt32},
	"uint":       {"a whole number that is not negative", func(v string) bool { return parses(strconv.ParseUint(v, 0, 64)) }},
	"float":      {"a number", func(v string) bool { return parses(strconv.ParseFloat(v, 64)) }},
	"duration":   {"a duration with a unit up to hours, such as 90s or 168h", func(v string) bool { return parses(time.ParseDuration(v)) }},
	"ip":         {"one IP address", func(v string) bool { return v == "" || netutils.ParseIPSloppy(strings.TrimSpace(v)) != nil }},
	"quantity":   {"a quantity such as 64Ki", func(v string) bool { return parses(resource.ParseQuantity(v)) }},
	"ports":      {"a range of ports such as 30000-32767", func(v string) bool { return parses(utilnet.ParsePortRange(v)) }},
	"pairs":      {"a list such as a=1,b=2", listOf(containing("="))},
	"thresholds": {"a list such as memory.available<100Mi,nodefs.available<10%", listOf(containing("<"))},
	"taints":     {"a list such as key=value:NoSchedule", listOf(isTaint)},
	"urls":       {"a list of URLs such as https://0.0.0.0:2379, each with a port and no path", listOf(isEtcdURL)},
}

func parses[T any](_ T, err error) bool { return err == nil }

func isInt32(v string) bool {
	return parses(strconv.ParseInt(v, 0, 32)) || parses(strconv.ParseInt(v, 10, 32))
}

func containing(sign string) func(string) bool {
	return func(v string) bool { return strings.Contains(v, sign) }
}

func listOf(takes func(string) bool) func(string) bool {
	return func(list string) bool {
		return !slices.ContainsFunc(strings.Split(list, ","), func(item string) bool { return item != "" && !takes(item) })
	}
}

// isTaint looks only at the effect, which may be left out.
func isTaint(text string) bool {
	_, effect, has := strings.Cut(text, ":")
	return !has || slices.Contains(taintEffects, effect)
}

func isEtcdURL(text string) bool {
	u, err := url.Parse(strings.TrimSpace(text))
	if err != nil {
		return false
	}
	if u.Scheme == "unix" || u.Scheme == "unixs" {
		return true
	}
	_, _, err = net.SplitHostPort(u.Host)
	return err == nil && u.Path == "" && (u.Scheme == "http" || u.Scheme == "https")
}

func (j *judge) checkType(r release, f flag) {
	typeName, _ := r.detail(flagClass, f.name)
	if valueType, known := valueTypes[typeName]; known && !valueType.takes(f.value) {
		j.refuseValue(r, f, "takes "+valueType.description)
	}
}

// refuseValue objects to a flag's value without quoting it. It says nothing of a minor whose binary was not asked.
func (j *judge) refuseValue(r release, f flag, rule string) {
	if covered := r.coverage(); covered == asked || covered == unversioned {
		j.add(f.finding().refusing("the flag %s %s, so %s would not start: correct the value", quote(f.name), rule, r.program))
	}
}
