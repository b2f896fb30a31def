"""Uses the report page in Chromium: with a mouse, by touch, by keyboard, on paper and under axe-core.

Usage: browser.py BITSHELF AXE_SCRIPT [SCREENSHOT_FOLDER]

The environment variable CHROMIUM names the browser if it is not `chromium` on the path.
"""

import csv
import io
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date, timedelta
from pathlib import Path
from typing import Literal

from playwright.sync_api import Browser, Page, expect, sync_playwright
from pypdf import PdfReader

SAMPLE = Path(__file__).parents[2] / "examples/events.csv"
FUNNEL = ["signup", "share", "upgrade"]
LONG_NAME = "Checkout Started From The Basket Of A Returning Customer"
FIRST_DAY, DAYS = date(2003, 1, 1), 8036

# Text that is cut off, runs off the page or lies on its neighbour.
ILLEGIBLE = """() => {
    const shown = (selector, root = document) =>
        [...root.querySelectorAll(selector)].filter((element) => element.offsetParent);
    const faults = shown("th, th span, td, h3, button").filter((element) =>
        element.clientWidth && element.scrollWidth > element.clientWidth + 1);
    faults.push(...shown(".card").filter((card) => card.scrollWidth > card.clientWidth));
    for (const axis of shown(".ticks")) {
        const boxes = shown("span", axis).map((label) => label.getBoundingClientRect());
        if (boxes.some((box, index) => index && box.left < boxes[index - 1].right + 2)) faults.push(axis);
    }
    if (document.documentElement.scrollWidth > innerWidth) faults.push(document.body);
    return faults.map((element) => element.textContent.slice(0, 60));
}"""


class Database:
    """A log in bitshelf, and its page."""

    def __init__(self, program: str, folder: Path, log: Path, *page_flags: str) -> None:
        self.command = [program, "--db", str(folder / f"{log.stem}.db")]
        self.run("import", str(log), "--segment", "platform")
        page = folder / f"{log.stem}.html"
        self.run("report", "-o", str(page), "--split", "platform", *page_flags)
        self.address = page.as_uri()

    def run(self, *words: str) -> str:
        done = subprocess.run(
            [*self.command, *words], capture_output=True, text=True, check=False
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    def rows(self, *words: str) -> list[dict[str, str]]:
        return list(csv.DictReader(self.run(*words, "--format", "csv").splitlines()))


def write_long_log(path: Path) -> None:
    """Day number n has n % 5 + 1 visitors, and some of them go on to an event with a long name."""
    lines = ["user,day,event,platform"]
    for number in range(DAYS):
        day = FIRST_DAY + timedelta(number)
        for visitor in range(number % 5 + 1):
            user = number // 20 + visitor * (1 + number % 3)
            platform = ("web", "ios", "")[user % 3]
            lines.append(f"u{user},{day},visit,{platform}")
            if user % 4 == 0 and number < DAYS - 30:
                lines.append(f"u{user},{day},{LONG_NAME},{platform}")
    path.write_text("\n".join(lines))


@contextmanager
def opened(
    browser: Browser,
    address: str,
    width: int = 1200,
    scheme: Literal["light", "dark"] = "light",
) -> Iterator[Page]:
    """A page that must raise no error and fetch nothing. Narrow ones are touch screens."""
    context = browser.new_context(
        viewport={"width": width, "height": 900},
        has_touch=width < 1000,
        color_scheme=scheme,
    )
    page = context.new_page()
    faults: list[str] = []
    page.on("pageerror", lambda error: faults.append(error.message))
    page.on(
        "request", lambda r: None if r.url.startswith("file:") else faults.append(r.url)
    )
    page.goto(address)
    yield page
    context.close()
    assert not faults, faults


def check_tabs(browser: Browser, sample: Database) -> None:
    with opened(browser, sample.address) as page:
        pressed = page.locator("nav [aria-pressed=true]")
        expect(pressed).to_have_text("All events")
        days = sample.rows("active", "*")[-30:]
        month = sample.rows("active", "*", "--from", days[0]["period"], "--by", "total")
        share = sum(int(day["users"]) for day in days) / 30 / int(month[0]["users"])
        figure = page.locator("article:visible .card", has_text="Daily over monthly")
        expect(figure).to_contain_text(f"{share:.1%}")
        expect(page.locator("article:visible")).to_contain_text("Came back")

        page.get_by_role("button", name="signup").click()
        for card in ("Came back", "Retention", "Streaks"):
            expect(page.locator("article:visible")).not_to_contain_text(card)
        page.reload()
        expect(pressed).to_have_text("signup")
        link = page.url
        page.go_back()
        expect(pressed).to_have_text("All events")
    with opened(browser, link) as page:
        expect(page.locator("article:visible h2")).to_have_text("signup")


def check_funnels(browser: Browser, sample: Database) -> None:
    users: dict[str, list[int]] = {}
    for row in sample.rows("funnel", *FUNNEL, "--split", "platform"):
        users.setdefault(row["segment"], []).append(int(row["same_day_or_later"]))
    assert len(users) > 1
    with opened(browser, sample.address) as page:
        expect(page.locator(".funnels")).to_have_count(2)
        first = page.locator(".funnels").first
        for platform, (entered, shared, upgraded) in users.items():
            card = first.locator(".card", has_text=f"platform: {platform}")
            rates = [shared / entered, upgraded / shared]
            expect(card.locator("td:last-child")).to_have_text(
                ["", *(f"{r:.1%}" for r in rates)]
            )
            worst = FUNNEL[1 + rates.index(min(rates))]
            expect(card.locator("tr", has_text="Worst step")).to_contain_text(worst)
        still_open = sample.rows("funnel", *FUNNEL)[1]["open"]
        expect(first.locator(".card").first).to_contain_text(f"{still_open} still open")


def check_keyboard(browser: Browser, sample: Database) -> None:
    with opened(browser, sample.address) as page:
        tip = page.locator("#tip")
        stops = []
        for _ in range(40):
            page.keyboard.press("Tab")
            stops.append(
                page.evaluate("document.activeElement.getAttribute('aria-label')")
            )
        for chart in page.get_by_role("slider").all():
            assert chart.get_attribute("aria-label") in stops

        weekly = page.get_by_role("slider", name="Weekly active users")
        weekly.press("Home")
        for week in sample.rows("active", "*", "--by", "week"):
            spoken = weekly.get_attribute("aria-valuetext") or ""
            assert spoken.endswith(f": {int(week['users']):,} users"), spoken
            page.keyboard.press("ArrowRight")
        expect(tip).to_be_visible()
        page.keyboard.press("Escape")
        expect(tip).to_be_hidden()

        cell = sample.rows("retention", "*", "--by", "week")[2]
        assert (
            page.locator("article:visible .heat").first.get_attribute("aria-label")
            in stops
        )
        page.locator("article:visible .heat").first.press("ArrowDown")
        page.keyboard.press("ArrowRight")
        expect(tip).to_contain_text(f"{cell['users']} of {cell['size']} users")
        page.keyboard.press("Escape")
        expect(tip).to_be_hidden()


def check_long_range(browser: Browser, long: Database) -> None:
    with opened(browser, f"{long.address}#event=visit", 390) as page:
        daily = page.get_by_role("slider", name="Daily active users")
        expect(daily).to_have_attribute("aria-valuemax", str(DAYS))
        daily.tap(position={"x": 30, "y": 50})
        tapped = int(daily.get_attribute("aria-valuenow") or 0) - 1
        assert 0 < tapped < DAYS / 5
        for number in (tapped + 1, tapped + 2):
            page.get_by_role("button", name="Daily active users: later").tap()
            day = FIRST_DAY + timedelta(number)
            expected = f"{day:%a} {day.day} {day:%b %Y}: {number % 5 + 1} user"
            expect(page.locator("article:visible output").first).to_contain_text(
                expected
            )
        expect(page.locator(".funnel").first).to_contain_text(LONG_NAME)
        expect(page.locator(".funnel td.muted").first).to_be_visible()
        expect(page.locator("article:visible .bars").last).to_contain_text("(none)")


def check_looks(
    browser: Browser, database: Database, axe: Path, shots: Path | None
) -> None:
    views: list[tuple[int, Literal["light", "dark"]]]
    views = [(1200, "light"), (768, "dark"), (390, "light")]
    for width, scheme in views:
        with opened(browser, database.address, width, scheme) as page:
            if shots:
                name = f"{Path(database.address).stem}-{width}.png"
                page.screenshot(path=shots / name, full_page=True)
            page.add_script_tag(path=axe)
            found = page.evaluate("axe.run({ resultTypes: ['violations'] })")[
                "violations"
            ]
            assert not found, [
                (rule["id"], rule["nodes"][0]["html"][:200]) for rule in found
            ]
            for tab in page.locator("nav button").all():
                tab.click()
                faults = page.evaluate(ILLEGIBLE)
                assert not faults, (width, faults)


def check_print(browser: Browser, database: Database, shots: Path | None) -> None:
    with opened(browser, database.address) as page:
        tabs = page.locator("nav button").all_text_contents()
        names = tabs + page.locator(".funnels h2").all_text_contents()
        rows = page.locator(".cohorts tbody tr, .bars tr").evaluate_all(
            "rows => rows.map((row) => row.textContent)"
        )
        for paper in ("A4", "Letter"):
            pdf = page.pdf(format=paper)
            if shots:
                (shots / f"{Path(database.address).stem}-{paper}.pdf").write_bytes(pdf)
            sheets = [
                squeezed(sheet.extract_text())
                for sheet in PdfReader(io.BytesIO(pdf)).pages
            ]
            assert len(sheets) <= 1.5 * len(tabs) + 2, len(sheets)
            for sheet in sheets:
                assert any(f"·{squeezed(name)}" in sheet for name in names), sheet
            lost = [row for row in rows if squeezed(row) not in "".join(sheets)]
            assert not lost, lost


def squeezed(text: str) -> str:
    return "".join(text.split())


def main(program: str, axe: Path, shots: Path | None, scratch: Path) -> None:
    funnels = ["--funnel", ",".join(FUNNEL), "--funnel", "login,upgrade"]
    sample = Database(program, scratch, SAMPLE, *funnels)
    write_long_log(scratch / "years.csv")
    long = Database(
        program, scratch, scratch / "years.csv", "--funnel", f"visit,{LONG_NAME}"
    )
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=os.environ.get("CHROMIUM") or shutil.which("chromium")
        )
        for database in (sample, long):
            check_looks(browser, database, axe, shots)
            check_print(browser, database, shots)
        check_tabs(browser, sample)
        check_funnels(browser, sample)
        check_keyboard(browser, sample)
        check_long_range(browser, long)
        print(f"the page works in Chromium {browser.version}")


if __name__ == "__main__":
    if len(sys.argv) not in (3, 4):
        sys.exit(__doc__)
    screenshots = Path(sys.argv[3]) if len(sys.argv) == 4 else None
    with tempfile.TemporaryDirectory() as directory:
        main(sys.argv[1], Path(sys.argv[2]), screenshots, Path(directory))
