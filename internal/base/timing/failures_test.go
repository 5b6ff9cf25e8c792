package timing_test

import (
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/lubdub-go/lubdub/internal/base/timing"
	"github.com/lubdub-go/lubdub/internal/test/faketime"
)

func TestAFailureLogTellsEachCauseOnce(t *testing.T) {
	faketime.Test(t, func(t *testing.T) {
		var out strings.Builder
		log := timing.NewFailureLog(slog.New(slog.NewTextHandler(&out, nil)), "failed", "recovered")
		says := func(err error) bool {
			out.Reset()
			log.Note(t.Context(), err)
			return out.Len() > 0
		}
		away, refused := errors.New("reset by port 40001"), errors.New("the login was refused")
		assert.True(t, says(away))
		assert.False(t, says(errors.New("reset by port 512")))
		assert.True(t, says(refused), "a change of cause")
		assert.False(t, says(away), "causes that alternate")
		time.Sleep(5 * time.Minute)
		assert.True(t, says(refused), "a reminder")
		assert.True(t, says(nil))
		assert.True(t, says(refused), "a new spell")

		out.Reset()
		for letter := 'a'; letter <= 'z'; letter++ {
			log.Note(t.Context(), fmt.Errorf("task %c", letter))
		}
		assert.Equal(t, 7, strings.Count(out.String(), "\n"), "causes that never repeat")
	})
}
