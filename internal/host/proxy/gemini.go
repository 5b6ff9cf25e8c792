package proxy

import (
	"net/http"
	"path"
	"strings"

	"github.com/lubdub-go/lubdub/pkg/fleet"
)

// gemini is Google's generateContent. Its calls need no ids: the results then come in their order.
var gemini = api{
	history: "contents", settings: geminiSettings, message: geminiMessage,
	whole: geminiReply, event: geminiReply, errorBody: geminiError,
}

// geminiModel returns the model that a path calls, if it calls one.
func geminiModel(rest string) string {
	model, verb, _ := strings.Cut(strings.ReplaceAll(path.Base(rest), "%3A", ":"), ":")
	if verb != "generateContent" && verb != "streamGenerateContent" {
		return ""
	}
	return model
}

// either reads a key in both of the spellings that Google accepts.
func either(v value, camel, snake string) value { return v.get(camel).or(v.get(snake)) }

func geminiSettings(r *request) {
	config := either(r.fields["toolConfig"].or(r.fields["tool_config"]), "functionCallingConfig", "function_calling_config")
	if !config.get("mode").equals("ANY") {
		return
	}
	declared := either(only(r.fields["tools"]), "functionDeclarations", "function_declarations")
	r.forced = only(either(config, "allowedFunctionNames", "allowed_function_names")).or(only(declared).get("name")).string()
}

func geminiMessage(v value) message {
	m, parts := message{fromModel: v.get("role").equals("model")}, v.get("parts")
	for part := range parts.items() {
		if answer := either(part, "functionResponse", "function_response"); answer.exists() {
			response := answer.get("response")
			m.results = append(m.results, result{answer.get("id").string(), response, response.get("error").exists()})
		} else if call := either(part, "functionCall", "function_call"); call.exists() {
			m.called = append(m.called, call.get("name").string())
		} else {
			m.said = parts
		}
	}
	return m
}

func geminiReply(r *reply, v value) {
	for chunk := range v.items() { // a stream that is not one of events is an array
		if chunk.is('{') {
			geminiReply(r, chunk)
		}
	}
	r.problem = v.get("error").or(r.problem)
	for part := range v.get("candidates").first().get("content", "parts").items() {
		r.say(part.get("text"))
		r.produce(part.get("inlineData", "mimeType"))
		if call := part.get("functionCall"); call.exists() {
			r.call(newCall, call.get("id"), call.get("name"), call.get("args"))
		}
	}
	if usage := v.get("usageMetadata"); usage.exists() {
		cached := usage.get("cachedContentTokenCount").count()
		r.usage = fleet.Usage{
			Input:  max(usage.get("promptTokenCount").count()-cached, 0) + usage.get("toolUsePromptTokenCount").count(),
			Cached: cached, Output: usage.get("candidatesTokenCount").count() + usage.get("thoughtsTokenCount").count(),
		}
	}
}

func geminiError(status int, text string) []byte {
	kind := "UNAVAILABLE"
	if status == http.StatusBadRequest {
		kind = "FAILED_PRECONDITION"
	}
	return encode(object{"error": object{"code": status, "message": text, "status": kind}})
}
