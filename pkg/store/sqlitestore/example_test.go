package sqlitestore_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	"github.com/lubdub-go/lubdub/internal/test/example"
	"github.com/lubdub-go/lubdub/pkg/delegation"
	"github.com/lubdub-go/lubdub/pkg/store/sqlitestore"
)

func ExampleOpen() {
	folder := example.Must(os.MkdirTemp("", "lubdub-example-"))
	defer os.RemoveAll(folder)

	db := example.Must(sqlitestore.Open(filepath.Join(folder, "fleet.db")))
	defer db.Close()
	queued := example.Must(delegation.Enqueue(context.Background(), db,
		delegation.Request{Description: "the first write creates the file"}))
	fmt.Println(queued.Task.Status)
	// Output: pending
}
