package proxy

import (
	"bytes"
	"errors"
	"hash/maphash"
	"slices"
	"strings"

	"github.com/go-faster/jx"
)

const (
	// maxParts is how many messages, or fields, are read.
	maxParts = 100_000
	// mediaSize is what an image or a file counts as when usage is estimated, however long its encoding.
	mediaSize     = 6000
	bytesPerToken = 4
)

// finalTools are the tools by which frameworks take an answer, and which they never answer. Pydantic AI adds suffixes.
var finalTools = []string{
	"final_result", "final_answer", "json", "json_tool_call", "set_model_response", "StructuredOutput", "structured_output",
	"attempt_completion",
}

// contextKeys have a request's instructions, and the history that its vendor keeps.
var contextKeys = []string{"system", "instructions", "systemInstruction", "previous_response_id", "conversation"}

// request is a call of a model. Its values are slices of its body, so nothing may keep it once that has been sent.
// One that could not be read has no messages.
type request struct {
	api      *api
	body     []byte
	root     value
	fields   map[string]value // all but the history
	messages []jx.Decoder     // each stands before one, which is read only if it is needed

	// prefixes[i] stands for the messages up to i, and context for the instructions and the response that it names.
	// Instructions are kept apart because many change with each call.
	prefixes []uint64
	context  uint64
	media    int  // bytes that are no text
	signed   bool // its history has signed thinking

	model, previous string
	forced          string // the tool that the model has to call
	askUsage        *edit  // makes a stream name its usage, if it would not

	// These are of the message that is being hashed.
	sum  uint64
	role value
}

var seed = maphash.MakeSeed()

func readRequest(api *api, body []byte) *request {
	r := &request{api: api, body: body, root: bytes.TrimSpace(body), fields: map[string]value{}}
	d := jx.DecodeBytes(body)
	if err := d.ObjBytes(r.readField); err != nil || d.Next() != jx.Invalid || !bytes.HasSuffix(r.root, []byte("}")) {
		return &request{api: api, body: body}
	}
	r.model = r.fields["model"].string()
	api.settings(r)
	return r
}

var errTooMany = errors.New("too many parts to read")

func (r *request) readField(d *jx.Decoder, key []byte) (err error) {
	switch name := string(key); {
	case len(r.fields) > maxParts:
		return errTooMany
	case name == r.api.history && d.Next() == jx.Array:
		return d.Arr(r.readMessage)
	case name == r.api.history:
		return r.readMessage(d)
	case slices.Contains(contextKeys, name):
		before := *d
		r.fields[name], _ = next(&before) // the same error follows
		r.sum = 0
		err = r.hash(d)
		r.context += r.sum
	default:
		r.fields[name], err = next(d)
	}
	return err
}

// readMessage passes over a message once, since a long history is most of the time that a call spends here.
func (r *request) readMessage(d *jx.Decoder) error {
	index, before := len(r.messages), uint64(0)
	if index > maxParts {
		return errTooMany
	} else if index > 0 {
		before = r.prefixes[index-1]
	}
	r.messages, r.sum, r.role = append(r.messages, *d), 0, nil
	err := r.hash(d)
	if r.role.equals("system") || r.role.equals("developer") {
		r.context, r.sum = r.context+r.sum, 0
	}
	r.prefixes = append(r.prefixes, maphash.Comparable(seed, [3]uint64{before, r.sum, uint64(index)}))
	return err
}

// hash adds a value's strings and numbers to the sum. It leaves out keys, types and cache marks,
// so that a text equals a list of one text part, in every API.
func (r *request) hash(d *jx.Decoder) error {
	switch d.Next() {
	case jx.Object:
		return d.ObjBytes(r.hashMember)
	case jx.Array:
		return d.Arr(r.hash)
	}
	leaf, err := next(d)
	if leaf.exists() {
		r.sum += maphash.Bytes(seed, leaf)
	}
	return err
}

func (r *request) hashMember(d *jx.Decoder, key []byte) error {
	switch string(key) {
	case "cache_control":
		return d.Skip()
	case "type":
		kind, err := next(d)
		r.signed = r.signed || kind.equals("redacted_thinking")
		return err
	case "signature":
		r.signed = true
	case "role":
		role, err := next(d)
		r.role = r.role.or(role)
		return err
	case "data", "url", "image_url", "file_data":
		media, err := next(d)
		r.sum, r.media = r.sum+maphash.Bytes(seed, media), r.media+max(len(media)-mediaSize, 0)
		return err
	}
	return r.hash(d)
}

// whole stands for all that the request says, and is 0 if it could not be read.
func (r *request) whole() uint64 {
	if len(r.prefixes) == 0 {
		return 0
	}
	return r.prefixes[len(r.prefixes)-1] + r.context
}

func (r *request) message(index int) message {
	d := r.messages[index]
	v, _ := next(&d) // it has been read once already
	return r.api.message(v)
}

// since reads the messages from one on.
func (r *request) since(first int) (read []message) {
	for i := first; i < len(r.messages); i++ {
		read = append(read, r.message(i))
	}
	return read
}

// tail reads the messages that follow the model's last one, or else that one.
func (r *request) tail() (read []message) {
	for i := range slices.Backward(r.messages) {
		m := r.message(i)
		if !m.fromModel || read == nil {
			read = append(read, m)
		}
		if m.fromModel {
			break
		}
	}
	slices.Reverse(read)
	return read
}

// finalTool returns the tool that the request forces, unless the client has shown that it answers that one.
// An answer or two are only a framework's complaints about the format.
func (r *request) finalTool() string {
	const complaints = 2
	answered := 0
	for i := len(r.messages) - 1; i >= 0 && r.forced != ""; i-- {
		m := r.message(i)
		if !m.fromModel && m.said != nil {
			break
		}
		if slices.Contains(m.called, r.forced) {
			answered++
		}
		if answered > complaints {
			return ""
		}
	}
	return r.forced
}

func isFinal(tool string) bool {
	return slices.Contains(finalTools, tool) || strings.HasPrefix(tool, "final_result_")
}

// only returns the element of an array that has just one.
func only(list value) (one value) {
	for item := range list.items() {
		if one != nil {
			return nil
		}
		one = item
	}
	return one
}
