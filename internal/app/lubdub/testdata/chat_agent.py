"""An agent on Chat Completions that knows nothing of lubdub. Its prompt is its argument, or else its input.

Like many scripts, it prints an error and exits 0, unless STRICT is set. It sits out a vendor's retry time.
"""

import json
import os
import subprocess
import sys
import time
import urllib.error
import urllib.request
from typing import Any

messages: list[dict[str, Any]] = [{"role": "user", "content": sys.argv[1] if sys.argv[1:] else sys.stdin.read()}]
while True:
    body = {"model": "fake", "messages": messages, "tools": [{"type": "function", "function": {"name": "shell"}}]}
    try:
        with urllib.request.urlopen(os.environ["OPENAI_BASE_URL"] + "/chat/completions", json.dumps(body).encode()) as reply:
            said = json.load(reply)["choices"][0]["message"]
    except urllib.error.HTTPError as error:
        if wait := error.headers["Retry-After"]:
            time.sleep(int(wait))
            continue
        if os.getenv("STRICT"):
            sys.exit("it went wrong")
        print(json.load(error)["error"]["message"])
        break
    if "tool_calls" not in said:
        print(said["content"])
        break
    call = said["tool_calls"][0]
    result = subprocess.getoutput(json.loads(call["function"]["arguments"])["command"])
    messages += [said, {"role": "tool", "tool_call_id": call["id"], "content": result}]
