#!/usr/bin/env bash
# An agent in shell. It counts the words of each task, a line at a time, so that
# another agent can carry on from where it stopped. A sidecar writes its infra
# heartbeat:
#
#   heartbeat-writer --agents counter -- examples/shell/agent.sh counter
#
# With no steps or checkpoints to report, let `lubdub work` be the loop:
#
#   lubdub work counter -- wc -w
set -uo pipefail

agent=${1:?usage: agent.sh AGENT}
readonly failed=1 nothing_to_claim=3 claim_lost=4

# Runs progress, complete or fail on the task in hand.
report() {
	lubdub "$@" --token "$LUBDUB_TASK_TOKEN" -- "$LUBDUB_TASK_ID"
}

# Ending a task is safe to repeat, so this waits out a store that is away.
finish() {
	until report "$@"; do
		(($? == failed)) || return
		sleep 5
	done
}

count_words() {
	# A checkpoint is another program's text, and bash would evaluate it in arithmetic.
	if ! [[ ${LUBDUB_CHECKPOINT:-0 0} =~ ^([0-9]+)\ ([0-9]+)$ ]]; then
		finish fail --error "cannot read the checkpoint" --permanent
		return
	fi
	local counted=$((10#${BASH_REMATCH[1]})) words=$((10#${BASH_REMATCH[2]})) number=0 line

	while IFS= read -r line; do
		((++number > counted)) || continue
		case $line in
		'!busy') # rests the agent, and uses none of the task's attempts
			finish fail --error "too many requests" --reason rate_limit --retry-after 1m
			return
			;;
		'!refuse')
			finish fail --error "the model refused" --permanent
			return
			;;
		esac
		words=$((words + $(wc -w <<<"$line")))
		report progress --step "line $number" --checkpoint "$number $words"
		(($? != claim_lost)) || return
	done <<<"$LUBDUB_TASK_TEXT"
	finish complete --result "$words words"
}

# The claim id changes only after an answer, so a claim whose reply was lost is found again.
run="$HOSTNAME-$$-$(date +%s)" claims=0
while true; do
	task=$(lubdub claim "$agent" --claim-id "$run-$claims" --wait 30 --shell)
	case $? in
	0)
		((++claims))
		eval "$task" # sets the LUBDUB_ variables; --shell quotes their values
		count_words
		;;
	"$nothing_to_claim") ;;
	"$failed") sleep 5 ;;
	*) exit 1 ;;
	esac
done
