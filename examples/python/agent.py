"""An agent in Python. It counts the words of each task, a line at a time, so that another agent can carry on from where it stopped.

python3 examples/python/agent.py http://127.0.0.1:8000 counter
"""

import os
import signal
import sys

from lubdub import Agent, Claim, Client, Error, Failure


def count_words(claim: Claim) -> str:
    done, words = map(int, (claim.checkpoint or "0 0").split())
    for number, line in enumerate(claim.description.split("\n")[done:], start=done + 1):
        words += ask_model(line)
        claim.progress(step=f"line {number}", checkpoint=f"{number} {words}")
    return f"{words} words"


def ask_model(line: str) -> int:
    """Stands for the slow call that a real agent makes. Two lines show how it can fail."""
    if line == "!busy":  # rests the agent, and uses none of the task's attempts
        raise Failure("too many requests", reason="rate_limit", retry_after_seconds=60)
    if line == "!refuse":
        raise Failure("the model refused", permanent=True)
    return len(line.split())


def main() -> None:
    if len(sys.argv) != 3:
        sys.exit("usage: agent.py MONITOR_URL AGENT")
    for stop in (signal.SIGTERM, signal.SIGINT):
        signal.signal(stop, lambda *_: sys.exit(0))  # leaves the `with`, which reports a planned exit
    try:
        with Agent(Client(sys.argv[1], os.environ.get("LUBDUB_TOKEN")), sys.argv[2]) as agent:
            agent.work(count_words)
    except (Error, ValueError) as error:
        sys.exit(f"agent.py: {error}")


if __name__ == "__main__":
    main()
