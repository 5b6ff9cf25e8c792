// Package shipped has only tests: of the files in deploy/, of the release
// script, and of installing the project from outside its checkout.
package shipped
