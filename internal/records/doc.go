// Package records has the stored records and the transitions between their states.
//
// A transition is a pure function of records, the policy and the store's time.
// It changes the records that it is given and notes them in a Tx. A Tx commits
// only if every property that it changes, and every fact that it names, is
// still as it was read. Store.Update loads, decides, commits and retries.
//
// A record's json tags are its stored property names. They are the stored
// format: add to them, and never rename or retype one.
package records
