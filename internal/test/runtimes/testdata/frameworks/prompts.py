"""What the sample agents share: a tool, a structured answer, and the loop that reads their prompts."""

import subprocess
import sys
from collections.abc import Callable

from pydantic import BaseModel


class Verdict(BaseModel):
    passed: bool


def shell(command: str) -> str:
    """Runs a command."""
    return subprocess.run(command, shell=True, capture_output=True, text=True, check=False).stdout


def serve(answer: Callable[[str], object], judge: Callable[[str], Verdict]) -> None:
    """Prints one line for each line of the input. A prompt that starts with "Judge" asks for structured output."""
    for prompt in sys.stdin:
        try:
            said = f"passed: {judge(prompt).passed}".lower() if prompt.startswith("Judge") else answer(prompt)
        except Exception as error:  # noqa: BLE001 - each framework has its own
            said = f"error: {error}"
        print(*str(said).split(), flush=True)
