// Package compat has only tests. They hold each release to the interface and
// the stored formats of the earlier ones, and the packages to their layers.
package compat
