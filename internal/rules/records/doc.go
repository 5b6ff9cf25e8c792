// Package records has the stored records and the transitions between their states.
//
// A transition is a pure function of records, the policy and the store's time.
// It changes the records that it is given and notes them in a Tx. A Tx commits
// only if every property that it changes, and every fact that it names, is
// still as it was read. Package storeio does the loading and committing.
//
// A record's stored tags are its property names, and the json tags of what it nests
// are the names inside them. They are the stored format: add to them, and never
// rename or retype one. Code names a property by the address of its field.
package records
