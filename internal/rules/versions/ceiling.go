package versions

import "github.com/blang/semver/v4"

// BuiltOn is the Cluster API release that Keelson imports. It stands in for a release that is not known.
var BuiltOn = semver.MustParse("1.14.2")

// ceilings lists, oldest first, each Cluster API release that changed the newest minor a management cluster may run.
var ceilings = []struct {
	from   semver.Version
	newest Minor
}{
	{semver.MustParse("1.8.0"), Minor{1, 30}},
	{semver.MustParse("1.8.1"), Minor{1, 31}},
	{semver.MustParse("1.9.1"), Minor{1, 32}},
	{semver.MustParse("1.10.1"), Minor{1, 33}},
	{semver.MustParse("1.11.1"), Minor{1, 34}},
	{semver.MustParse("1.12.1"), Minor{1, 35}},
	{semver.MustParse("1.12.8"), Minor{1, 36}},
	{semver.MustParse("1.13.0"), Minor{1, 35}},
	{semver.MustParse("1.13.1"), Minor{1, 36}},
	{semver.MustParse("1.13.6"), Minor{1, 37}},
	{semver.MustParse("1.14.0"), Minor{1, 36}},
	{semver.MustParse("1.14.1"), Minor{1, 37}},
}

// Ceiling returns the newest minor that a management cluster with this Cluster API release may run.
// The zero version means BuiltOn, and a release beyond either end of the table gets the ceiling of that end.
func Ceiling(release semver.Version) Minor {
	if isZero(release) {
		release = BuiltOn
	}
	release.Pre = nil
	newest := ceilings[0].newest
	for _, row := range ceilings {
		if release.GTE(row.from) {
			newest = row.newest
		}
	}
	return newest
}

func isZero(v semver.Version) bool {
	return v.Major == 0 && v.Minor == 0 && v.Patch == 0
}
