// Package succession lets a new process close the instances that were killed before it, on proof that they are gone.
//
// A name is no proof, because replicas share host names. So each instance has a file, locked by its processes, in a folder
// that outlives a restart. The kernel drops the lock with the last of them, whichever container they were in.
//
// An instance is gone if nobody holds its lock, and its process, where that can be seen, has ended. These prove nothing, and
// leave the instance to the monitor's clocks: a missing or unreadable file, a copy of the file, and a file from another boot,
// which may be a clone of a machine that still runs.
package succession
