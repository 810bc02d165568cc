"""A stand-in for the writer of `evalkit draft`, on the help desk."""

import json
import re

from tests.support.model_servers import Say

REQUESTS = {
    "close": ["Case {} is fixed.", "We are done with {}.", "The caller of {} is happy now.", "Wrap up number {}."],
    "purge": ["Case {} is spam.", "Erase {} for good.", "Legal wants no trace of {}.", "I filed {} by accident."],
    "bump": ["Case {} is urgent.", "Escalate {}!", "The director is waiting on {}.", "Do {} before all others."],
    "park": ["Case {} must wait.", "Shelve {} until May.", "No parts yet for {}.", "Come back to {} later."],
    "peek": ["What is case {} about?", "Show me {}.", "Where do we stand on {}?", "Who reported number {}?"],
    None: ["Good morning!", "What does FAQ stand for?", "You were a great help.", "How long is a fortnight?"],
}


def as_writer(model):
    return [setting.replace("model", "writer", 1) for setting in model.settings[1:]]


def writes_requests(request):
    count, wanted = re.search(r"Write (\d+) requests (.*)", request.prompt).groups()
    tools = [tool for tool in REQUESTS if tool and tool in wanted] or [None]
    drafts = []
    for number in range(int(count)):
        tool, ticket = tools[number % len(tools)], sum(wanted.encode()) % 90 + number + 1
        prompt = REQUESTS[tool][number].format(ticket)
        drafts.append({"prompt": prompt, "tool": tool, "arguments": {"id": ticket} if tool else {}})
    return Say(json.dumps(drafts))
