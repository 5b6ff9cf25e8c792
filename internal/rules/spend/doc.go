// Package spend has the rules of money: amounts as people type them, prices, and budgets. It is pure.
//
// A host counts each model call once, prices it, and judges what has been spent against the limits that apply.
// The store adds up the counts of all hosts. So a budget is overrun by at most the calls that are in flight,
// and what other hosts have spent since they last reached the store.
package spend
