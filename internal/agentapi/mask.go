package agentapi

import (
	"github.com/lubdub-go/lubdub/internal/base/limits"
	"github.com/lubdub-go/lubdub/internal/base/secret"
)

// These take the secrets that this process knows out of a request. A client calls them before it sends, and a host
// before it stores. A checkpoint is left alone: the next owner needs it as it is.

func (o Owner) masked() Owner {
	o.Output = limits.Tail(secret.Mask(o.Output), limits.MaxOutput)
	return o
}

// Masked returns the request without its secrets.
func (r ProgressRequest) Masked() ProgressRequest {
	r.Owner, r.Step, r.Doing, r.WaitingFor = r.masked(), secret.MaskData(r.Step), secret.Mask(r.Doing), secret.Mask(r.WaitingFor)
	return r
}

// Masked returns the request without its secrets.
func (r CompleteRequest) Masked() CompleteRequest {
	r.Owner, r.Result = r.masked(), secret.MaskData(r.Result)
	return r
}

// Masked returns the request without its secrets.
func (r FailRequest) Masked() FailRequest {
	r.Owner, r.Error = r.masked(), limits.Ends(secret.Mask(r.Error), limits.MaxText)
	return r
}

// Masked returns the request without its secrets.
func (r HandBackRequest) Masked() HandBackRequest {
	r.Owner = r.masked()
	return r
}
