package errs

import (
	"fmt"
	"io"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestKindCauseAndHintSurviveWrapping(t *testing.T) {
	inner := Invalidf("cannot read %s: %w", "a\nb", io.EOF).WithHint("Save it as %s.", "UTF-8")
	err := fmt.Errorf("apply: %w", Errorf("line 3: %w", inner))

	assert.ErrorIs(t, err, ErrInvalid)
	assert.ErrorIs(t, err, io.EOF)
	assert.EqualError(t, err, "apply: line 3: cannot read a\nb: EOF")
	assert.Equal(t, "Save it as UTF-8.", Hint(err))
	assert.Equal(t, err.Error()+"\nSave it as UTF-8.", Text(err))
	assert.Equal(t, "Try later.", Hint(Errorf("%w", err).WithHint("Try later.")))
}

func TestALineBreakInAMessageIsNoHint(t *testing.T) {
	err := Errorf("panic\nat line 3")
	assert.Empty(t, Hint(err))
	assert.Equal(t, err.Error(), Text(err))
	assert.NotErrorIs(t, err, ErrInvalid)
}
