package agentapi

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"maps"
	"net/http"
	"os"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/lubdub-go/lubdub/internal/api/front"
	"github.com/lubdub-go/lubdub/internal/api/input"
	"github.com/lubdub-go/lubdub/internal/base/errs"
	"github.com/lubdub-go/lubdub/internal/base/human"
	"github.com/lubdub-go/lubdub/internal/rules/activity"
)

// Seconds is a duration in a request. The tag maximum narrows its range.
type Seconds float64

// Duration converts it.
func (s Seconds) Duration() time.Duration { return human.FromSeconds(float64(s)) }

// Key returns the name of a request's field, and whether it has to be given.
func Key(field reflect.StructField) (key string, required bool) {
	key, option, _ := strings.Cut(field.Tag.Get("json"), ",")
	return key, option == ""
}

// decode fills a request from a GET's query, or else from the body. A misspelt key must not be passed over in silence.
func decode(r *http.Request, into any) error {
	query := map[string]json.RawMessage{}
	for key, values := range r.URL.Query() {
		query[key] = json.RawMessage(values[0])
	}
	if r.Method != http.MethodPost {
		return fill("query", query, into)
	}
	if err := fill("query", query, &none{}); err != nil {
		return err
	}
	if _, takesNone := into.(*none); takesNone {
		return nil
	}
	body, err := readBody(r)
	if err != nil {
		return err
	}
	members := map[string]json.RawMessage{}
	if len(body) == 0 {
		if fill("body", members, into) != nil {
			return errs.Invalidf("request body is required")
		}
		return nil
	}
	if _, reports := into.(*activity.Batch); reports {
		err = input.ShapeOfReports(body) // a text that was cut in the middle of a character must not lose the batch
	} else if err = input.Shape(body); err == nil {
		err = input.Body(body, into)
	}
	if err != nil {
		return err
	}
	if err := json.Unmarshal(body, &members); err != nil {
		return errs.Invalidf("body: %s", describe(err))
	}
	return fill("body", members, into)
}

func readBody(r *http.Request) ([]byte, error) {
	if r.ContentLength > input.MaxBody {
		return nil, front.TooLarge()
	}
	body, err := io.ReadAll(io.LimitReader(r.Body, input.MaxBody+1))
	switch {
	case errors.Is(err, os.ErrDeadlineExceeded):
		return nil, front.TooSlow()
	case err != nil:
		return nil, errs.Invalidf("the body cannot be read: %w", err)
	case len(body) > input.MaxBody:
		return nil, front.TooLarge()
	}
	return body, nil
}

// fill sets the fields of a struct, by the exact keys in their json tags.
func fill(place string, members map[string]json.RawMessage, into any) error {
	request := reflect.ValueOf(into).Elem()
	var keys []string
	for _, field := range reflect.VisibleFields(request.Type()) {
		if field.Anonymous {
			continue
		}
		key, required := Key(field)
		keys = append(keys, key)
		given, found := members[key]
		delete(members, key)
		var err error
		switch value := request.FieldByIndex(field.Index); {
		case !found && required:
			err = errors.New("it is required")
		case !found:
		case place == "query" && value.Kind() == reflect.String:
			value.SetString(string(given))
		default:
			err = setField(value, field.Tag, given)
		}
		if err != nil {
			return errs.Invalidf("%s.%s: %s", place, key, describe(err))
		}
	}
	if len(members) > 0 {
		unknown := slices.Min(slices.Collect(maps.Keys(members)))
		return errs.Invalidf("%s.%.64s: there is no such key; the keys are [%s]", place, human.Line(unknown), human.Join(keys))
	}
	return nil
}

func setField(value reflect.Value, tag reflect.StructTag, given json.RawMessage) error {
	decoder := json.NewDecoder(bytes.NewReader(given))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(value.Addr().Interface()); err != nil {
		return err
	}
	if decoder.InputOffset() != int64(len(given)) {
		return errors.New("expected one value")
	}
	if seconds, ok := reflect.TypeAssert[Seconds](value); ok {
		most := limitIn(tag, "maximum", int(human.MaxDuration.Seconds()))
		if seconds < 0 || seconds > Seconds(most) {
			return errs.Errorf("expected a number from 0 to %d", most)
		}
	}
	if value.Kind() == reflect.Slice && value.Len() > limitIn(tag, "maxItems", value.Len()) {
		return errs.Errorf("expected at most %s items", tag.Get("maxItems"))
	}
	return nil
}

func limitIn(tag reflect.StructTag, name string, otherwise int) int {
	if limit, err := strconv.Atoi(tag.Get(name)); err == nil {
		return limit
	}
	return otherwise
}

// describe words a decoder's error without Go's types, and without echoing much of the request.
func describe(err error) string {
	const maxLength = 200
	mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err)
	if !ok {
		text := strings.TrimPrefix(err.Error(), "json: ")
		return text[:min(len(text), maxLength)]
	}
	wanted := map[reflect.Kind]string{
		reflect.String: "a string", reflect.Bool: "true or false", reflect.Slice: "a list", reflect.Float64: "a number",
		reflect.Int: "an integer", reflect.Int64: "an integer", reflect.Map: "an object", reflect.Struct: "an object",
	}
	return strings.TrimPrefix(mismatch.Field+": expected "+wanted[mismatch.Type.Kind()], ": ")
}
