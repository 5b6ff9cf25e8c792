package lubdub_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/lubdub-go/lubdub/internal/test/programtest"
	"github.com/lubdub-go/lubdub/internal/test/storetest"
)

func TestDelegatingAKnownIDSaysSoAndPassesOffNoOldResult(t *testing.T) {
	sh := programtest.New(t, storetest.SQLite(t).Env()...)
	sh.OK(lubdub("delegate --id job first")...)
	sh.OK(lubdub("claim main")...)
	sh.OK(lubdub("complete job --token 1 --result old-answer")...)

	assert.Regexp(t, `(?s)exists already and is completed.*old-answer`, sh.OK(lubdub("delegate --id job --wait 5 first")...))
	assert.Contains(t, sh.OK(lubdub("delegate --id job second")...), "exists already, with other text")
	waited := sh.Run(lubdub("delegate --id job --wait 5 second")...)
	assert.NotZero(t, waited.Status)
	assert.NotContains(t, waited.Stdout, "old-answer")
}
