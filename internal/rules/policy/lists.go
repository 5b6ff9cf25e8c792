package policy

import (
	"slices"
	"strings"
)

// list is a setting with several values. Left out, it is nil; empty, it is not.
func list(key string, field *[]string, parse func(any) ([]string, error)) Setting {
	return Setting{
		Key: key,
		Get: func() any { return nilIfUnset(*field) },
		Set: func(value any) (err error) {
			*field, err = parse(value)
			return err
		},
	}
}

func nilIfUnset(values []string) any {
	if values == nil {
		return nil
	}
	return values
}

func notes(key string, field *[]string) Setting { return list(key, field, parseTexts) }

func names(key string, field *[]string, check func(string) error) Setting {
	return list(key, field, func(value any) ([]string, error) { return parseNames(value, check) })
}

// pools has one nested key for each tier. A tier with no models is left out.
func pools(key string, field *map[string][]string) Setting {
	group := Setting{Key: key}
	for _, tier := range Tiers() {
		group.Nested = append(group.Nested, Setting{
			Key: tier,
			Get: func() any { return nilIfUnset((*field)[tier]) },
			Set: func(value any) error {
				models, err := parseNames(value, modelName)
				if len(models) == 0 {
					return err
				}
				if *field == nil {
					*field = map[string][]string{}
				}
				(*field)[tier] = models
				return nil
			},
		})
	}
	return group
}

// parseTexts takes a list or a single value, and drops blank items.
func parseTexts(value any) ([]string, error) {
	items, isList := value.([]any)
	if !isList {
		items = []any{value}
	}
	texts := make([]string, 0, len(items))
	for _, item := range items {
		if item == nil {
			continue
		}
		text, err := scalarText(item)
		if err != nil {
			return nil, err
		}
		if text != "" {
			texts = append(texts, text)
		}
	}
	return texts, nil
}

// parseNames also takes "a, b" for [a, b], and keeps the first of any repeats.
func parseNames(value any, check func(string) error) ([]string, error) {
	if text, ok := value.(string); ok {
		var items []any
		for item := range strings.SplitSeq(text, ",") {
			items = append(items, item)
		}
		value = items
	}
	names, err := parseTexts(value)
	if err != nil {
		return nil, err
	}
	for _, name := range names {
		if err := check(name); err != nil {
			return nil, err
		}
	}
	seen := make(map[string]bool, len(names))
	return slices.DeleteFunc(names, func(name string) bool {
		repeated := seen[name]
		seen[name] = true
		return repeated
	}), nil
}
