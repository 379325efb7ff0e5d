package model

import (
	"github.com/keelson/keelson/api/v1alpha1"
)

type bounded struct {
	setup
	bounds
}

type shape struct{ replicas, maxSurge int }

// focus is a choice of hazards, and the setups in which they are explored: every combination of its lists.
type focus struct {
	name    string
	hazards hazard
	stories []setup
	shapes  []shape
	starts  []v1alpha1.Start
	// alsoExternal adds each setup again with external etcd.
	alsoExternal bool
	bounds       func(*setup) bounds
}

const (
	noPolicy          v1alpha1.Start = ""
	immediately                      = v1alpha1.StartImmediately
	withVersionChange                = v1alpha1.StartWithVersionChange
	onApproval                       = v1alpha1.StartOnApproval
)

var (
	smallShapes = []shape{{1, 1}, {3, 1}, {3, 0}}
	everyStart  = []v1alpha1.Start{noPolicy, immediately, withVersionChange, onApproval}
)

// bounds are the numbers of faults to explore with, by default and with -full.
type bounds struct{ quick, full int }

// bySize has separate bounds for a single replica, whose states are few.
func bySize(single, several bounds) func(*setup) bounds {
	return func(s *setup) bounds {
		if s.replicas == 1 {
			return single
		}
		return several
	}
}

// everydayBounds goes by size, since a policy and more replicas each multiply the states.
func everydayBounds(s *setup) bounds {
	switch {
	case s.replicas == 1 || s.noHealthCheck || s.start == noPolicy:
		return bounds{1, 2}
	case s.replicas == 5:
		return bounds{0, 1}
	case s.externalEtcd && s.start != immediately:
		return bounds{1, 1}
	}
	return bounds{1, 2}
}

var focuses = []focus{
	{
		hazards: everyday,
		stories: []setup{
			{beginning: fromNothing},
			{spec: original},
			{spec: reconfigured},
			{spec: upgraded},
			{spec: neverJoins},
			{spec: neverJoins, noHealthCheck: true},
			{spec: neverReady, noHealthCheck: true},
			{spec: crashesPod, noHealthCheck: true},
			{spec: crashesPod, noHealthCheck: true, beginning: fromNothing},
		},
		shapes: []shape{{1, 1}, {3, 1}, {3, 0}, {5, 1}, {5, 0}}, starts: everyStart, alsoExternal: true, bounds: everydayBounds,
	},
	{
		name: "writes", hazards: lateWrites | lateRecords | crashes | edits | rescales | holds | deletion,
		stories: []setup{{beginning: fromNothing}, {spec: reconfigured}},
		shapes:  smallShapes, starts: []v1alpha1.Start{noPolicy, onApproval},
		bounds: bySize(bounds{2, 3}, bounds{1, 2}),
	},
	{
		name: "slots", hazards: rivals | lateRecords | pauses | holds | outages,
		stories: []setup{{spec: reconfigured}},
		shapes:  smallShapes, starts: []v1alpha1.Start{immediately},
		bounds: bySize(bounds{3, 4}, bounds{2, 3}),
	},
	{
		name: "pauses", hazards: pauses | slowHosts | edits | failures,
		stories: []setup{{spec: reconfigured}},
		shapes:  smallShapes, starts: []v1alpha1.Start{noPolicy, onApproval},
		bounds: bySize(bounds{2, 3}, bounds{1, 2}),
	},
	{
		name: "two-changes", hazards: partialEdits | pauses | slowJoins | failures | holds | expiry,
		stories: []setup{{spec: reconfigured}, {spec: reconfiguredAndUpgraded}},
		shapes:  smallShapes, starts: []v1alpha1.Start{noPolicy, withVersionChange, onApproval},
		bounds: bySize(bounds{1, 3}, bounds{1, 2}),
	},
	{
		name: "unknowns", hazards: unknownEtcd | unknownRole | management | failures,
		stories: []setup{{beginning: fromNothing}, {spec: upgraded}},
		shapes:  smallShapes, starts: []v1alpha1.Start{noPolicy, immediately},
		bounds: bySize(bounds{2, 3}, bounds{1, 2}),
	},
	{
		name: "unbuildable", hazards: badTemplates | lostCA | edits | holds | failures | deletion,
		stories: []setup{{beginning: fromNothing}, {spec: reconfigured}},
		shapes:  smallShapes, starts: []v1alpha1.Start{noPolicy, onApproval},
		bounds: bySize(bounds{1, 3}, bounds{1, 2}),
	},
	{
		name: "hosts", hazards: scarceHosts | edits | rescales | lateWrites,
		stories: []setup{{spec: reconfigured}},
		shapes:  smallShapes, starts: []v1alpha1.Start{noPolicy, onApproval},
		bounds: bySize(bounds{2, 3}, bounds{1, 2}),
	},
	{
		name: "retries", hazards: failures | edits,
		stories: []setup{{spec: original, limitsRetries: true}, {spec: neverJoins, limitsRetries: true}},
		shapes:  smallShapes, starts: []v1alpha1.Start{noPolicy, onApproval},
		bounds: bySize(bounds{1, 3}, bounds{1, 2}),
	},
	{
		name: "restores", hazards: restores | lostStatus | failures,
		stories: []setup{{beginning: fromNothing}, {spec: upgraded}},
		shapes:  smallShapes, starts: []v1alpha1.Start{noPolicy, onApproval}, alsoExternal: true,
		bounds: bySize(bounds{1, 2}, bounds{1, 1}),
	},
	{
		name: "annotations", hazards: forgeries | crashes | edits | holds,
		stories: []setup{{spec: reconfigured}, {spec: upgraded}, {spec: crashesPod, noHealthCheck: true}},
		shapes:  smallShapes, starts: []v1alpha1.Start{noPolicy, withVersionChange, onApproval},
		bounds: bySize(bounds{2, 3}, bounds{1, 2}),
	},
	{
		name: "stages", hazards: stageTrouble | edits | holds | expiry,
		stories: []setup{{spec: reconfigured, staged: true}, {spec: upgraded, staged: true}, {spec: crashesPod, noHealthCheck: true, staged: true}},
		shapes:  smallShapes, starts: []v1alpha1.Start{immediately, onApproval},
		bounds: bySize(bounds{2, 3}, bounds{1, 2}),
	},
	{
		name: "workers", hazards: edits | holds | policyTrouble | lateRecords | crashes,
		stories: []setup{{spec: upgraded, hasWorkers: true}, {spec: patched, hasWorkers: true}},
		shapes:  smallShapes, starts: []v1alpha1.Start{noPolicy, onApproval},
		bounds: bySize(bounds{2, 3}, bounds{1, 2}),
	},
	{
		name: "topology", hazards: topologyEdits | holds | lateRecords | crashes,
		stories: []setup{{spec: upgraded, hasTopology: true}, {spec: patched, hasTopology: true}},
		shapes:  smallShapes, starts: []v1alpha1.Start{noPolicy, onApproval},
		bounds: bySize(bounds{2, 3}, bounds{1, 2}),
	},
	{
		name: "removal", hazards: failures | lateWrites | outages,
		stories: []setup{{spec: reconfigured, graceful: true}},
		shapes:  smallShapes, starts: []v1alpha1.Start{immediately}, alsoExternal: true,
		bounds: bySize(bounds{2, 3}, bounds{1, 2}),
	},
	{
		name: "swap", hazards: edits | holds | crashes | failures,
		stories: []setup{{spec: reconfigured, beginning: fromUpstream}, {spec: upgraded, beginning: midUpstream}},
		shapes:  []shape{{1, 1}, {3, 1}}, starts: []v1alpha1.Start{noPolicy, onApproval},
		bounds: bySize(bounds{1, 2}, bounds{0, 1}),
	},
}

func setups() (all []*bounded) {
	for _, f := range focuses {
		for _, shape := range f.shapes {
			for _, start := range f.starts {
				for _, s := range f.stories {
					s.replicas, s.maxSurge, s.start, s.focus, s.hazards, s.planner = shape.replicas, shape.maxSurge, start, f.name, f.hazards, realPlanner
					all = append(all, &bounded{s, f.bounds(&s)})
					if s.externalEtcd = true; f.alsoExternal {
						all = append(all, &bounded{s, f.bounds(&s)})
					}
				}
			}
		}
	}
	return all
}
