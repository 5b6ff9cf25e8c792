// Package proc starts and watches operating-system processes.
//
//   - A [Child] is the program that the sidecar stands in front of. It should not
//     notice the sidecar, and it is never killed from here.
//   - A [Watched] is a process that someone else started.
//   - A [Cmd] is work done for this program. It ends with its context, and with
//     this program, however that dies.
//
// As PID 1 the package also reaps orphans, from the first Child or Cmd onwards.
//
// All of it works on Linux and macOS. Elsewhere Watch is refused, and the other
// two run a plain process with no process group and no forwarding of signals.
package proc
