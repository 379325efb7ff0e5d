package main

import (
	"errors"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/keelson/keelson/internal/inplace/order"
)

// The manager judges a spec, and cannot see what a patch makes of it. So the node judges the Pods as they would really run.

// harmful marks a change that would do the same harm on a new Machine. So it is a failure of the change, and not of the node.
type harmful struct{ error }

// A node that does not hold the address would keep a wrong one, and later take the Lease from the nodes that have the right one.
var errMovesAddress = harmful{errors.New("it gives kube-vip another address, and the cluster would lose the one that it has: " +
	"correct it, or move the address by replacing the Machines, under no policy with inPlace")}

// oneWayFlags decide how the API server signs. The old server would not accept its tokens.
var oneWayFlags = []string{"service-account-issuer", "service-account-signing-key-file"}

// judge fails for a change that no running node may take, and reports whether it is one that cannot be taken back.
func judge(changes []order.FileChange) (oneWay bool, _ error) {
	changed := map[string]order.FileChange{}
	for _, change := range changes {
		if movesAddress(change) {
			return false, errMovesAddress
		}
		changed[change.Path] = change
	}
	for _, component := range order.Components {
		change, restarts := changed[order.ManifestOf(component)]
		if !restarts {
			continue
		}
		before, err := podIn(files{change.Path: change.Before}, component)
		if err != nil {
			return false, err
		}
		after, err := podIn(files{change.Path: change.After}, component)
		if err != nil {
			return false, err
		}
		if what := pinnedChange(component, before, after); what != "" {
			return false, fmt.Errorf("the change is to %s of %s, which needs a new Machine", what, component)
		}
		oneWay = oneWay || (component == order.APIServer && slices.ContainsFunc(oneWayFlags, func(flag string) bool {
			_, fileChanges := changed[after.onNode(after.flag(flag))]
			moves := before.onNode(before.flag(flag)) != after.onNode(after.flag(flag))
			return fileChanges || moves || !slices.Equal(before.flags()[flag], after.flags()[flag])
		}))
	}
	return oneWay, nil
}

func movesAddress(change order.FileChange) bool {
	if !order.IsManifest(change.Path) || change.Before == nil || change.After == nil {
		return false
	}
	// What is no Pod has no address.
	before, _ := parseStaticPod(change.Before.Content)
	after, _ := parseStaticPod(change.After.Content)
	was, is := before.floatingAddress(), after.floatingAddress()
	return was != "" && is != "" && was != is
}

// pinnedChange names the first thing that must stay and does not. It is empty if there is none.
func pinnedChange(component string, before, after staticPod) string {
	was, is := settingsOf(before), settingsOf(after)
	for _, name := range sets.List(sets.KeySet(was).Union(sets.KeySet(is))) {
		if order.IsPinned(component, name) && !slices.Equal(was[name], is[name]) {
			return name
		}
	}
	switch {
	case before.Name != after.Name || before.Namespace != after.Namespace:
		return "the name"
	case before.first().Image != after.first().Image:
		return "the image"
	case component == order.Etcd && before.onNode(before.flag("data-dir")) != after.onNode(after.flag("data-dir")):
		return "the volume with the data"
	}
	return ""
}

// settingsOf returns a Pod's flags and variables.
func settingsOf(pod staticPod) map[string][]string {
	settings := pod.flags()
	for _, variable := range pod.first().Env {
		settings[variable.Name] = append(settings[variable.Name], variable.Value)
	}
	return settings
}
