package proxy

import "strings"

// api is what differs between the vendors' formats.
type api struct {
	// history is the key of a request's messages.
	history string
	// textPart is the type of a message's text parts.
	textPart string
	// settings reads what a request says outside its messages, beyond its model.
	settings func(*request)
	message  func(value) message

	// whole reads a reply that is not streamed, and event one event of a stream.
	whole, event func(*reply, value)

	// errorBody is an error as the vendor's clients expect one. It also serves as an event, under errorEvent.
	errorBody  func(status int, text string) []byte
	errorEvent string
}

// apiOf returns a route's format, and whether the route is a call of a model.
func apiOf(to route) (*api, bool) {
	switch {
	case strings.HasSuffix(to.rest, "/chat/completions"):
		return &chat, true
	case strings.HasSuffix(to.rest, "/responses"):
		return &responses, true
	case to.vendor == "anthropic":
		return &messages, strings.HasSuffix(to.rest, "/messages")
	case to.vendor == "gemini":
		return &gemini, geminiModel(to.rest) != ""
	default:
		return &chat, false
	}
}

// message is one entry of a request's history.
type message struct {
	fromModel bool
	called    []string // the tools that the model called
	results   []result
	// said is its content, unless that is only results.
	said value
}

// result is what a tool returned.
type result struct {
	id      string // of its call, where the API has ids
	content value
	failed  bool
}
