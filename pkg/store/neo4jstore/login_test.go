package neo4jstore

import (
	"testing"
	"time"

	"github.com/neo4j/neo4j-go-driver/v5/neo4j"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lubdub-go/lubdub/internal/store/driver"
	"github.com/lubdub-go/lubdub/internal/test/faketime"
)

var errUnauthorized = &neo4j.Neo4jError{Code: "Neo.ClientError.Security.Unauthorized"}

func TestAWrongPasswordBacksOffForMinutes(t *testing.T) {
	faketime.Test(t, func(t *testing.T) {
		l, start := newLogin("old", nil), time.Now()
		var tries []time.Duration
		for range 15 * 60 {
			err := l.do(t.Context(), func() error {
				tries = append(tries, time.Since(start)/time.Second)
				return errUnauthorized
			})
			require.ErrorIs(t, err, errUnauthorized)
			time.Sleep(time.Second)
		}
		assert.Equal(t, []time.Duration{0, 10, 70, 370, 670}, tries)
	})
}

func TestACallThatNeededANewConnectionWaitsForAnOpenOne(t *testing.T) {
	l, outcomes := newLogin("old", nil), []error{nil, errUnauthorized, nil, nil}
	var alone []bool
	for range 3 {
		require.NoError(t, l.do(t.Context(), func() error {
			alone = append(alone, len(l.alone) > 0)
			return outcomes[len(alone)-1]
		}))
	}
	assert.Equal(t, []bool{false, false, true, true}, alone)
}

func TestALockedUserIsNoFaultOfTheSettings(t *testing.T) {
	db, err := Open(Config{URI: "bolt://127.0.0.1:1"})
	require.NoError(t, err)
	defer func() { _ = db.Close() }()
	err = driver.HandleOf(db).Store().(*store).explain(t.Context(), &neo4j.Neo4jError{Code: rateLimited})
	assert.ErrorIs(t, err, driver.ErrUnavailable)
}
