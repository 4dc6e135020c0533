"""Reading pages without a browser."""

import html
import re

from tests.server.clients import TEAMS, answer

PAGE = "/bandits/teams"


def text(response, status=200):
    assert response.status_code == status, response.text[-3000:]
    main = response.text.partition("<main>")[2]
    return " ".join(html.unescape(re.sub(r"<[^>]+>", " ", main)).split())


def link(response, words):
    found = re.search(rf'href="([^"]+)">{words}<', response.text)
    return found and html.unescape(found[1])


def batch(client, key, items):
    answer(client.post(f"{TEAMS}/batch/{key}", json={key: items}))


def standings(client):
    found = answer(client.get(f"{TEAMS}/decisions?all_segments=true"))["decisions"]
    return {case["id"]: (case["status"], case["outcome"]) for case in found}


def hidden_fields(page, action=""):
    """Those of the page's form for this action."""
    for found in re.findall(r'(?s)<form method="post".*?</form>', page.text):
        pairs = re.findall(r'type="hidden" name="([^"]+)" value="([^"]*)"', found)
        fields = {}
        for key, value in pairs:
            fields.setdefault(key, []).append(html.unescape(value))
        if "once" in fields and ("previewed" in fields or fields.get("action", [""]) == [action]):
            return {key: values if values[1:] else values[0] for key, values in fields.items()}
    raise AssertionError(f"{page.url} has no form {action!r}")


def confirmed(client, page):
    """What follows a preview, if this is one."""
    if 'name="previewed"' not in page.text:
        return page
    return client.post(page.url, data=hidden_fields(page), files={"none": ("", b"")})
