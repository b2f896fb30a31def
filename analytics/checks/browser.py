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
from decimal import Decimal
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
        amounts = ["--sum", "amount"] if log != SAMPLE else []
        self.run("import", str(log), "--segment", "platform", *amounts)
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
    """Day number n has n % 5 + 1 visitors, and some of them go on to an event with a long name.

    That event has small amounts, some of them negative. The log has no times.
    """
    lines = ["user,day,event,platform,amount"]
    for number in range(DAYS):
        day = FIRST_DAY + timedelta(number)
        for visitor in range(number % 5 + 1):
            user = number // 20 + visitor * (1 + number % 3)
            platform = ("web", "ios", "")[user % 3]
            lines.append(f"u{user},{day},visit,{platform},")
            if user % 4 == 0 and number < DAYS - 30:
                cents = number * 7 % 500 - 200
                lines.append(f"u{user},{day},{LONG_NAME},{platform},{cents / 100}")
    path.write_text("\n".join(lines))


@contextmanager
def opened(
    browser: Browser,
    address: str,
    width: int = 1200,
    scheme: Literal["light", "dark"] = "light",
    forced_colors: Literal["active", "none"] = "none",
) -> Iterator[Page]:
    """A page that must raise no error and fetch nothing. Narrow ones are touch screens."""
    context = browser.new_context(
        viewport={"width": width, "height": 900},
        has_touch=width < 1000,
        color_scheme=scheme,
        forced_colors=forced_colors,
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
        users.setdefault(row["segment"], []).append(int(row["users"]))
    assert len(users) > 1
    with opened(browser, sample.address) as page:
        expect(page.locator(".splits")).to_have_count(2)
        first = page.locator(".splits").first
        for platform, (entered, shared, upgraded) in users.items():
            card = first.locator(".card", has_text=f"platform: {platform}")
            rates = [shared / entered, upgraded / shared]
            expect(card.locator("td:last-child")).to_have_text(
                ["", *(f"{r:.1%}" for r in rates)]
            )
            worst = FUNNEL[1 + rates.index(min(rates))]
            expect(card.locator("tr", has_text="Worst step")).to_contain_text(worst)
        top = page.locator(".funnels").first
        expect(top.locator("td:nth-child(2)")).to_have_text(
            [f"{int(row['users']):,}" for row in sample.rows("funnel", *FUNNEL)]
        )
        expect(top).to_be_in_viewport()
        expect(top).to_contain_text("still open")
        trend = top.get_by_role("slider", name="Conversion")
        trend.press("Home")
        weeks = sample.rows("funnel", *FUNNEL, "--by", "week")
        for first_step, last_step in zip(weeks[::3], weeks[2::3], strict=True):
            spoken = trend.get_attribute("aria-valuetext") or ""
            assert f"{last_step['users']} of {first_step['users']} user" in spoken, (
                spoken
            )
            page.keyboard.press("ArrowRight")


def check_paths(browser: Browser, sample: Database) -> None:
    paths = sample.rows("paths", "login")
    times = sum(int(path["times"]) for path in paths)
    with opened(browser, f"{sample.address}#event=login") as page:
        picture = page.locator("article:visible .paths:not(.before)")
        boxes = picture.locator("> .branches > .branch > .node:not(.others)").all()
        assert len(boxes) > 1
        for box, path in zip(boxes, paths, strict=False):
            share = int(path["times"]) / times
            expect(box).to_have_text(f"{path['path']}{share:.1%}")
            assert abs(box.evaluate("box => box.offsetHeight / 330") - share) < 0.01


def check_cohort_sums(browser: Browser, long: Database) -> None:
    """Every cohort can be reached, and their totals add up to that of `total`."""
    (whole,) = long.rows("total", LONG_NAME, "--sum", "amount", "--by", "total")
    expected: dict[str, Decimal] = {}
    for row in long.rows("retention", LONG_NAME, "--sum", "amount", "--by", "month"):
        name = f"{date.fromisoformat(row['cohort']):%B %Y}"
        expected[name] = expected.get(name, Decimal()) + Decimal(row["total"])
    with opened(browser, long.address) as page:
        page.get_by_role("button", name=LONG_NAME).click()
        card = page.locator("article:visible .card", has_text="Total amount by cohort")
        card.locator("summary").click()
        rows = card.locator("tbody tr:visible").evaluate_all(
            "rows => rows.map((row) => [0, 2].map((at) => row.cells[at].textContent))"
        )
        shown = {name: Decimal(total.replace(",", "")) for name, total in rows}
        assert shown.pop("All users") == Decimal(whole["total"]) == sum(shown.values())
        assert shown == expected
        assert len(shown) > 2 * 36
        expect(card.locator(".negative").first).to_contain_text("-")
        expect(card.get_by_text("0.0", exact=True)).to_have_count(0)
        page.get_by_role("button", name="visit", exact=True).click()
        expect(page.locator("article:visible")).not_to_contain_text("Total amount")


def check_narrow_heat_map(browser: Browser, sample: Database) -> None:
    in_view = """cell => {
        const [box, edge, all] = [cell, cell.parentNode.cells[0], cell.closest(".scroll")]
            .map((it) => it.getBoundingClientRect());
        return box.left >= edge.right && box.right <= all.right + 1;
    }"""
    for width in (390, 600, 850):
        with opened(browser, sample.address, width) as page:
            card = page.locator(
                "article:visible .card", has=page.locator(".cohorts")
            ).first
            expect(card.get_by_text("Scroll sideways")).to_be_visible()
            expect(card.get_by_text("Unfinished, or cut")).to_be_visible()
            card.locator(".heat").first.focus()
            for key in ["End"] + ["ArrowLeft"] * 11:
                page.keyboard.press(key)
                assert page.locator(":focus").evaluate(in_view), (width, key)


def check_forced_colours(
    browser: Browser, sample: Database, shots: Path | None
) -> None:
    with opened(browser, sample.address, forced_colors="active") as page:
        if shots:
            page.screenshot(path=shots / "forced-colours.png", full_page=True)
        paper = page.locator(".card").first.evaluate(
            "it => getComputedStyle(it).backgroundColor"
        )
        for painted in (".track .main", "nav [aria-pressed=true]", ".h7"):
            expect(page.locator(painted).first).not_to_have_css(
                "background-color", paper
            )
        for hatched in (".plot .partial", ".heat.partial", ".legend .partial"):
            expect(page.locator(hatched).first).not_to_have_css(
                "background-image", "none"
            )


def check_keyboard(browser: Browser, sample: Database) -> None:
    with opened(browser, sample.address) as page:
        tip = page.locator("#tip")
        stops = []
        for _ in range(50):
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
        years = page.locator("article:visible .ticks").first.locator("span")
        assert years.count() > 2
        for label in years.all():
            place = label.evaluate("it => parseFloat(it.style.left)") / 100 * DAYS
            first_day = date(int(label.text_content() or 0), 1, 1)
            assert abs(place - (first_day - FIRST_DAY).days) < 2
        expect(page.locator(".funnels").first).to_contain_text("two readings")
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
        rows = page.locator(".card > .scroll tbody tr, .bars tr").evaluate_all(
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
            assert len(sheets) <= 2 * len(tabs) + 2, len(sheets)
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
        check_paths(browser, sample)
        check_cohort_sums(browser, long)
        check_narrow_heat_map(browser, sample)
        check_forced_colours(browser, sample, shots)
        check_keyboard(browser, sample)
        check_long_range(browser, long)
        print(f"the page works in Chromium {browser.version}")


if __name__ == "__main__":
    if len(sys.argv) not in (3, 4):
        sys.exit(__doc__)
    screenshots = Path(sys.argv[3]) if len(sys.argv) == 4 else None
    with tempfile.TemporaryDirectory() as directory:
        main(sys.argv[1], Path(sys.argv[2]), screenshots, Path(directory))
