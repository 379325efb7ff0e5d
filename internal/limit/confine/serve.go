package confine

import (
	"bufio"
	"encoding/json"
	"errors"
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"time"
)

// jobFlag, with a job's name after it, is a child's only argument.
const jobFlag = "--confined-job="

// reply is what a child writes for each line of JSON that it reads.
type reply struct {
	Output  json.RawMessage `json:",omitempty"`
	Failure *WorkError      `json:",omitempty"`
}

// serve is the life of a child. It exits when its parent closes the pipe or dies, or when a run passes a limit.
func serve(work func(input []byte) (any, error)) {
	// One thread works while the other watches it.
	runtime.GOMAXPROCS(2)
	// The collector's time counts against the work, so it runs seldom, but always before garbage could pass for memory in use.
	debug.SetGCPercent(400)
	debug.SetMemoryLimit(mostMemory * 3 / 4)
	if capMemory() != nil {
		os.Exit(1)
	}

	requests, replies := bufio.NewReader(os.Stdin), os.Stdout
	os.Stdout = os.Stderr // What a library prints must not pass for a reply.
	for {
		request, err := requests.ReadBytes('\n')
		if err != nil {
			os.Exit(0)
		}
		finished := make(chan struct{})
		go watch(finished, processorTime())
		encoded := answer(work, request)
		// The channel has no buffer, so that the watcher cannot end the process after the reply has gone.
		finished <- struct{}{}
		if len(encoded) > mostOutput {
			os.Exit(exitOutput)
		}
		if _, err := replies.Write(encoded); err != nil {
			os.Exit(0)
		}
	}
}

// answer returns the encoded reply to one request.
func answer(work func([]byte) (any, error), request []byte) []byte {
	var result reply
	output, err := withoutPanic(work, request)
	if err == nil {
		result.Output, err = json.Marshal(output)
	}
	if err != nil {
		result.Failure = &WorkError{err.Error()}
	}
	encoded, _ := json.Marshal(result) // It holds only a string, or JSON that has just been made.
	return encoded
}

func withoutPanic(work func([]byte) (any, error), request []byte) (output any, err error) {
	defer func() {
		if recover() != nil {
			// A panic's value can quote the input.
			err = errors.New("the code that evaluates it panics")
		}
	}()
	return work(request)
}

// watch ends the process if the work passes a limit before it has finished.
func watch(finished <-chan struct{}, began time.Duration) {
	ticker := time.NewTicker(2 * time.Millisecond)
	defer ticker.Stop()
	memory := []metrics.Sample{{Name: "/memory/classes/total:bytes"}, {Name: "/memory/classes/heap/released:bytes"}}
	for {
		select {
		case <-finished:
			return
		case <-ticker.C:
		}
		metrics.Read(memory)
		mapped, released := memory[0].Value.Uint64(), memory[1].Value.Uint64()
		if mapped-released > mostMemory {
			os.Exit(exitMemory)
		}
		if processorTime()-began > mostTime {
			os.Exit(exitTime)
		}
	}
}
