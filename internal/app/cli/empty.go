package cli

import (
	"slices"
	"strings"

	"github.com/spf13/pflag"
)

const mayBeEmpty = "may-be-empty"

// AllowEmpty exempts from RefuseEmpty the flags that only describe, and select nothing.
func AllowEmpty(flags *pflag.FlagSet, names ...string) {
	for _, name := range names {
		_ = flags.SetAnnotation(name, mayBeEmpty, nil) // it fails only for a flag that does not exist
	}
}

// RefuseEmpty refuses any flag that is given with no value. It would read as left
// out, so an unset shell variable would widen a filter, drop a result or pass a gate.
func RefuseEmpty(program string, flags *pflag.FlagSet) (err error) {
	flags.Visit(func(flag *pflag.Flag) {
		values := []string{flag.Value.String()}
		if list, isList := flag.Value.(pflag.SliceValue); isList {
			values = list.GetSlice()
		}
		_, exempt := flag.Annotations[mayBeEmpty]
		if err == nil && !exempt && (len(values) == 0 || slices.ContainsFunc(values, IsBlank)) {
			err = Usagef(program, "--%s is empty; give it a value, or leave it out", flag.Name)
		}
	})
	return err
}

// IsBlank reports whether a value has nothing but spaces.
func IsBlank(value string) bool { return strings.TrimSpace(value) == "" }
