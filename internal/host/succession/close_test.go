package succession

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestASuccessorExaminesAboutAsManyFilesInACrowd(t *testing.T) {
	for _, living := range []int{11, 50, 200} {
		examined := 0
		for waited := time.Duration(0); waited < 2*time.Minute; waited += pauseAfter(waited, living) {
			examined += living
		}
		assert.LessOrEqual(t, examined, 600, "among %d", living)
	}
	assert.Equal(t, 200*time.Millisecond, pauseAfter(0, 6), "a small host loses no time")
}
