package plan

import "slices"

// addons is where a control plane with nothing else to do rests.
type addons struct{ base }

// UpdateAddons has kube-proxy and CoreDNS follow the control plane. It writes only what differs.
type UpdateAddons struct{}

func (UpdateAddons) assume(*Observation) {}

func (o addons) step() Step {
	// Add-ons must not lead the oldest API server.
	if slices.ContainsFunc(o.Machines, func(m Machine) bool { return !m.Version.Equals(o.Admitted.Version) }) {
		return wait(Settled, "Add-ons stay as they are until every Machine runs v%s", o.Admitted.Version)
	}
	return do(UpdateAddons{}, Settled, "No Machine is being replaced")
}
