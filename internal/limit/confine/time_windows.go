package confine

import (
	"syscall"
	"time"
)

// processorTime returns what this process has used so far.
func processorTime() time.Duration {
	var created, exited, kernel, user syscall.Filetime
	// Neither call can fail for the process's own handle.
	process, _ := syscall.GetCurrentProcess()
	_ = syscall.GetProcessTimes(process, &created, &exited, &kernel, &user)
	return duration(kernel) + duration(user)
}

func duration(span syscall.Filetime) time.Duration {
	const tick = 100 * time.Nanosecond
	return time.Duration(int64(span.HighDateTime)<<32|int64(span.LowDateTime)) * tick
}
