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
