"""What a person does on a page, and what every page must satisfy."""

from axe_playwright_python.sync_playwright import Axe

HTML = {"accept": "text/html"}


def press(page, button, within=None):
    """Send a form, and wait for the page that answers."""
    with page.expect_navigation():
        (within or page).get_by_role("button", name=button, exact=True).click()


def follow(page, link):
    with page.expect_navigation():
        page.get_by_role("link", name=link, exact=True).first.click()


def sign_in(page, url, token):
    page.goto(url)
    page.get_by_label("Token").fill(token)
    press(page, "Sign in")


def audit(page):
    """On a phone, nothing overflows and axe finds nothing serious."""
    size = page.viewport_size
    page.set_viewport_size({"width": 390, "height": 800})
    clipped = page.evaluate(
        """[document.documentElement, ...document.querySelectorAll(".scroll")]
            .filter(box => box.scrollWidth > box.clientWidth).map(box => box.tagName)"""
    )
    found = Axe().run(page).response["violations"]
    page.set_viewport_size(size)
    assert clipped == [], page.url
    serious = [each for each in found if each["impact"] in ("serious", "critical")]
    assert [(each["id"], each["nodes"][0]["html"]) for each in serious] == [], page.url
