"""An agent in Python. It counts the words of each task a line at a time, so that another can carry on where it stopped.

heartbeat-writer --agents counter -- python3 examples/python/agent.py counter
"""

import sys

import lubdub


def count_words(claim: lubdub.Claim) -> str:
    done, words = map(int, (claim.checkpoint or "0 0").split())
    for number, line in enumerate(claim.description.split("\n")[done:], start=done + 1):
        words += ask_model(line)
        claim.progress(step=f"line {number}", checkpoint=f"{number} {words}")
    return f"{words} words"


def ask_model(line: str) -> int:
    """Stands for the slow call that a real agent makes. Two lines show how it can fail."""
    if line == "!busy":  # rests the agent, and uses none of the task's attempts
        raise lubdub.Failure("too many requests", reason="rate_limit", retry_after=60)
    if line == "!refuse":
        raise lubdub.Failure("the model refused", permanent=True)
    return len(line.split())


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit("usage: agent.py AGENT")
    try:
        lubdub.work(sys.argv[1], count_words)
    except lubdub.Error as error:
        sys.exit(f"agent.py: {error}")
