package records

import (
	"encoding/json"
	"fmt"
	"reflect"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/lubdub-go/lubdub/internal/store/driver"
)

// Record is a pointer to any stored record.
type Record interface {
	identity() (kind driver.Kind, key *string)
	origin() *stored
}

// stored is what a record looked like when it was read.
type stored struct {
	raw driver.Props
	err error
}

func (s *stored) origin() *stored { return s }

// Exists reports whether the record was in the store.
func (s *stored) Exists() bool { return s.raw != nil }

// Unreadable returns why one of the record's properties could not be read, or nil.
func (s *stored) Unreadable() error { return s.err }

// property is a struct field that is stored.
type property struct {
	index    []int
	omitZero bool
}

// layout is the stored fields of one type of record.
type layout struct {
	properties map[string]property
	names      map[place]string
}

// place is where a field lies in its record.
type place struct {
	offset uintptr
	holds  reflect.Type
}

var layouts sync.Map

func layoutOf(t reflect.Type) *layout {
	if known, ok := layouts.Load(t); ok {
		return known.(*layout)
	}
	l, sample := &layout{map[string]property{}, map[place]string{}}, reflect.New(t)
	for _, field := range reflect.VisibleFields(t) {
		if name, options, _ := strings.Cut(field.Tag.Get("stored"), ","); name != "" {
			offset := sample.Elem().FieldByIndex(field.Index).Addr().Pointer() - sample.Pointer()
			l.properties[name], l.names[place{offset, field.Type}] = property{field.Index, options != ""}, name
		}
	}
	layouts.Store(t, l)
	return l
}

// Field is the address of one of a record's stored fields, such as &task.Token. Unlike a name, it cannot be misspelt.
type Field any

// nameOf returns the property that holds a field of r. Anything else is a bug, which would turn a guard off.
func nameOf(r Record, field Field) string {
	record, address := reflect.ValueOf(r), reflect.ValueOf(field)
	name, ok := layoutOf(record.Type().Elem()).names[place{address.Pointer() - record.Pointer(), address.Type().Elem()}]
	if !ok {
		panic(fmt.Sprintf("records: this %T is no stored field of that %T", field, r))
	}
	return name
}

func namesOf(r Record, fields ...Field) []string {
	names := make([]string, len(fields))
	for i, field := range fields {
		names[i] = nameOf(r, field)
	}
	return names
}

// decode fills in what it can. Properties that it does not know stay in raw, untouched.
func decode(into Record, from driver.Record) {
	target := reflect.ValueOf(into).Elem()
	properties := layoutOf(target.Type()).properties
	origin := into.origin()
	origin.raw = from.Props
	failed := ""
	for name, value := range from.Props {
		p, known := properties[name]
		if !known || value == nil {
			continue
		}
		// The first name in order wins, so that the report does not change from one read to the next.
		if err := decodeValue(target.FieldByIndex(p.index), value); err != nil && (failed == "" || name < failed) {
			failed, origin.err = name, fmt.Errorf("%s: %w", name, err)
		}
	}
	_, key := into.identity()
	*key = from.Key
}

var timeType = reflect.TypeFor[time.Time]()

func decodeValue(field reflect.Value, value any) error {
	if field.Type() == timeType {
		t, err := driver.ParseStamp(value)
		*field.Addr().Interface().(*time.Time) = t
		return err
	}
	switch field.Kind() {
	case reflect.String:
		field.SetString(asText(value))
	case reflect.Bool:
		field.SetBool(value == true)
	case reflect.Int, reflect.Int64:
		whole, ok := value.(int64)
		if !ok {
			number, err := asNumber(value)
			field.SetInt(int64(number))
			return err
		}
		field.SetInt(whole)
	case reflect.Float64:
		number, err := asNumber(value)
		field.SetFloat(number)
		return err
	case reflect.Interface:
		field.Set(reflect.ValueOf(value))
	default:
		if list, ok := field.Addr().Interface().(*[]string); ok {
			*list = asList(value)
			return nil
		}
		return json.Unmarshal([]byte(asText(value)), field.Addr().Interface())
	}
	return nil
}

func asText(value any) string {
	if text, ok := value.(string); ok {
		return text
	}
	return fmt.Sprint(value)
}

func asNumber(value any) (float64, error) {
	number, err := strconv.ParseFloat(strings.TrimSpace(asText(value)), 64)
	if err != nil || number-number != 0 { // NaN and the infinities too
		return 0, fmt.Errorf("%.40q is not a number", asText(value))
	}
	return number, nil
}

func asList(value any) []string {
	switch list := value.(type) {
	case []string:
		return list
	case []any:
		texts := make([]string, len(list))
		for i, item := range list {
			texts[i] = asText(item)
		}
		return texts
	}
	return []string{asText(value)}
}

// encodeValue returns a field as a store holds it, or nil for none.
// Neo4j has no nested properties, so maps and lists of structs become JSON text.
func encodeValue(field reflect.Value, omitZero bool) any {
	kind := field.Kind()
	if omitZero && (field.IsZero() || (kind == reflect.Slice || kind == reflect.Map) && field.Len() == 0) {
		return nil
	}
	switch value := field.Interface().(type) {
	case time.Time:
		return value.UTC()
	case []string:
		return value
	}
	switch kind {
	case reflect.String:
		return validText(field.String())
	case reflect.Int, reflect.Int64:
		return field.Int()
	case reflect.Bool, reflect.Float64, reflect.Interface:
		return field.Interface()
	default:
		text, _ := json.Marshal(field.Interface()) // plain data, which cannot fail
		return string(text)
	}
}

// validText mends bytes that are not UTF-8, so that both stores keep the same text.
func validText(text string) string { return strings.ToValidUTF8(text, "\uFFFD") }

// changedProps returns the properties in which r differs from what was read.
func changedProps(r Record) driver.Props {
	after := reflect.ValueOf(r).Elem()
	before := reflect.New(after.Type())
	_, key := r.identity()
	raw := r.origin().raw
	decode(before.Interface().(Record), driver.Record{Key: *key, Props: raw})

	changed := driver.Props{}
	for name, p := range layoutOf(after.Type()).properties {
		value := encodeValue(after.FieldByIndex(p.index), p.omitZero)
		if raw == nil && value != nil || !reflect.DeepEqual(value, encodeValue(before.Elem().FieldByIndex(p.index), p.omitZero)) {
			changed[name] = value
		}
	}
	return changed
}
