package urlstore

import (
	"cmp"
	"regexp"
	"slices"
	"time"

	"github.com/lubdub-go/lubdub/internal/base/errs"
	"github.com/lubdub-go/lubdub/internal/store/driver"
)

// A driver trusts its caller: it writes the names of properties into its statements, and takes values by their types.
// So a call that came over the network is checked first. That also gives its lists of texts their type back.

// maxParts bounds the selects of a Load and the lists of names in each, which make up the text of a statement.
const maxParts = 200

var propertyName = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]{0,63}$`)

func checkSelects(selects []driver.Select) error {
	if len(selects) > maxParts {
		return errs.Invalidf("a load has more than %d selects", maxParts)
	}
	for _, sel := range selects {
		names := slices.Concat(sel.Omit, sel.Only, sel.Clip)
		if sel.OrderBy != "" {
			names = append(names, sel.OrderBy)
		}
		for i := range sel.Where {
			cond := &sel.Where[i]
			value, ok := storable(cond.Value)
			if !ok || cond.Op < driver.Equal || cond.Op > driver.Undated {
				return errs.Invalidf("the condition on %.64q is not one that a store knows", cond.Field)
			}
			cond.Value, names = value, append(names, cond.Field)
		}
		if err := cmp.Or(checkKind(sel.Kind), checkNames(names)); err != nil {
			return err
		}
	}
	return nil
}

func checkTake(take driver.Take) error { return cmp.Or(checkProps(take.Set), checkNames(take.Stamp)) }

func checkCommit(commit driver.Commit) error {
	for _, c := range commit.Changes {
		if err := cmp.Or(checkKind(c.Kind), checkProps(c.Facts), checkProps(c.Set), checkNames(c.Stamp)); err != nil {
			return err
		}
	}
	return nil
}

func checkKind(kind driver.Kind) error {
	if !slices.Contains(driver.Kinds(), kind) {
		return errs.Invalidf("%.64q is not a kind of record", kind).WithHint("Run one release of lubdub on both sides.")
	}
	return nil
}

func checkNames(names []string) error {
	if len(names) > maxParts {
		return errs.Invalidf("a call names more than %d properties", maxParts)
	}
	for _, name := range names {
		if !propertyName.MatchString(name) {
			return errs.Invalidf("%.64q is not the name of a property", name)
		}
	}
	return nil
}

func checkProps(props driver.Props) error {
	names := make([]string, 0, len(props))
	for name, value := range props {
		value, ok := storable(value)
		if !ok {
			return errs.Invalidf("the value of %.64q is not one that a store holds", name)
		}
		props[name], names = value, append(names, name)
	}
	return checkNames(names)
}

// storable returns a decoded value as a driver takes it.
func storable(value any) (_ any, ok bool) {
	switch value := value.(type) {
	case nil, string, int64, float64, bool, time.Time:
		return value, true
	case []any:
		texts := make([]string, len(value))
		for i, item := range value {
			if texts[i], ok = item.(string); !ok {
				return nil, false
			}
		}
		return texts, true
	}
	return nil, false
}

// countValues counts the items of CBOR without building them. Syntax is left to the decoder.
func countValues(data []byte) (count int64) {
	const bytesType, textType, oneByte, eightBytes = 2, 3, 24, 27 // of RFC 8949, section 3
	for ; len(data) > 0; count++ {
		kind, argument := data[0]>>5, uint64(data[0]&31)
		data = data[1:]
		if argument > eightBytes {
			continue // it has no length
		}
		if argument >= oneByte {
			size := min(1<<(argument-oneByte), len(data))
			argument = 0
			for _, b := range data[:size] {
				argument = argument<<8 | uint64(b)
			}
			data = data[size:]
		}
		if kind == bytesType || kind == textType {
			data = data[min(argument, uint64(len(data))):]
		}
	}
	return count
}
