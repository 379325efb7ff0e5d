package model

import (
	"hash/maphash"
	"math/rand/v2"
	"slices"
)

// node is a state that has been reached, and the last move on the shortest way to it.
// It holds no pointer, so that the garbage collector need not look at millions of them.
type node struct {
	world world
	// parent is -1 at the start, and via an index into the parent's events.
	parent int32
	via    uint16
	depth  uint16
	// The explorer's edges from first to end are those of its events that are no faults.
	first, end int32
}

type explorer struct {
	moves
	nodes []node
	edges []int32
	// index finds a node by its world's hash or, if that was taken, by the next free number.
	index map[uint64]int32
	seed  maphash.Seed
}

func (x *explorer) successors(i int32) []int32 { return x.edges[x.nodes[i].first:x.nodes[i].end] }

// explore visits every state that up to maxFaults faults can reach, and returns how many there are.
// A counterexample has the fewest faults of any, and then the fewest events.
func explore(s *setup, maxFaults int) (states int, found *counterexample) {
	x := &explorer{moves: moves{setup: s}, index: map[uint64]int32{}, seed: maphash.MakeSeed()}
	x.reach(s.initial(), -1, 0)
	// Each layer holds the states that take one more fault than the last, in order of depth.
	seeds, layer := 0, 0
	for range maxFaults + 1 {
		end := layer
		for next := layer; seeds < end || next < len(x.nodes); {
			if seeds < end && (next == len(x.nodes) || x.nodes[seeds].depth <= x.nodes[next].depth) {
				x.visit(seeds, true)
				seeds++
				continue
			}
			if x.visit(next, false); x.violation != nil {
				return len(x.nodes), s.replay(x.pathTo(next), nil)
			}
			next++
		}
		layer = len(x.nodes)
		if cycle := x.cycle(end); cycle != nil {
			return len(x.nodes), s.replay(append(x.pathTo(int(cycle[0])), x.eventsAlong(cycle)...), &violation{converges, "the last events repeat for ever"})
		}
	}
	return len(x.nodes), nil
}

// visit follows either a node's faults or its other events.
func (x *explorer) visit(i int, faults bool) {
	x.expand(x.nodes[i].world, faults)
	first := len(x.edges)
	for via := range x.events {
		if e := &x.events[via]; (e.certainty == fault) == faults {
			if to := x.reach(e.after, i, via); !faults {
				x.edges = append(x.edges, to)
			}
		}
	}
	if !faults {
		x.nodes[i].first, x.nodes[i].end = int32(first), int32(len(x.edges))
	}
}

func (x *explorer) reach(w world, parent, via int) int32 {
	w = w.canonical()
	key := maphash.Comparable(x.seed, w)
	i, known := x.index[key]
	for known && x.nodes[i].world != w {
		key++
		i, known = x.index[key]
	}
	if !known {
		i = int32(len(x.nodes))
		n := node{world: w, parent: int32(parent), via: uint16(via)}
		if parent >= 0 {
			n.depth = x.nodes[parent].depth + 1
		}
		x.nodes, x.index[key] = append(x.nodes, n), i
	}
	return i
}

func (x *explorer) pathTo(i int) (path []int) {
	for n := x.nodes[i]; n.parent >= 0; n = x.nodes[n.parent] {
		path = append(path, int(n.via))
	}
	slices.Reverse(path)
	return path
}

// cycle returns nodes from the given one on that lead back to the first of them with no fault, or nil.
func (x *explorer) cycle(from int) []int32 {
	done := make([]bool, len(x.nodes))
	var stack []int32
	var search func(int32) []int32
	search = func(i int32) []int32 {
		if int(i) < from || done[i] {
			return nil
		}
		if start := slices.Index(stack, i); start >= 0 {
			return append(stack[start:], i)
		}
		stack = append(stack, i)
		for _, to := range x.successors(i) {
			if found := search(to); found != nil {
				return found
			}
		}
		stack, done[i] = stack[:len(stack)-1], true
		return nil
	}
	for i := from; i < len(x.nodes); i++ {
		if found := search(int32(i)); found != nil {
			return found
		}
	}
	return nil
}

// eventsAlong relies on a state's faults coming after its other events.
func (x *explorer) eventsAlong(nodes []int32) (path []int) {
	for i, to := range nodes[1:] {
		path = append(path, slices.Index(x.successors(nodes[i]), to))
	}
	return path
}

// walk takes random events, up to maxFaults of them faults, until nothing more can happen. It returns how many it took.
func walk(s *setup, random *rand.Rand, maxFaults int) (events int, found *counterexample) {
	// A run with no cycle is a small fraction of this.
	const endless = 5000
	v, w := moves{setup: s}, s.initial()
	var path []int
	for len(path) < endless {
		v.expand(w, maxFaults > 0)
		if v.violation != nil {
			return len(path), s.replay(path, nil)
		}
		if len(v.events) == 0 {
			return len(path), nil
		}
		ordinary := slices.IndexFunc(v.events, func(e event) bool { return e.certainty == fault })
		if ordinary < 0 {
			ordinary = len(v.events)
		}
		var via int
		if faults := len(v.events) - ordinary; faults > 0 && (ordinary == 0 || random.IntN(6) == 0) {
			via = ordinary + random.IntN(faults)
			maxFaults--
		} else {
			via = random.IntN(ordinary)
		}
		path, w = append(path, via), v.events[via].after.canonical()
	}
	return len(path), s.replay(path, &violation{converges, "the run does not end"})
}
