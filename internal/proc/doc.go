// Package proc starts and watches operating-system processes.
//
//   - A [Child] is the program that the sidecar stands in front of. It should not
//     notice the sidecar. What it leaves behind when it exits by itself is left alone.
//   - A [Watched] is a process that someone else started.
//   - A [Cmd] is work done for this program. All of it ends with its context, and with
//     this program, however that dies.
//
// As PID 1 the package also reaps orphans, from the first Child or Cmd onwards.
//
// On Linux no descendant gets away, because orphans are adopted. macOS cannot adopt: there a process
// that has left its group and lost its parent is not found. Elsewhere Watch is refused, and
// the other two run a plain process with no tree and no forwarding of signals.
package proc
