"""The pages in a real browser, opened as local files."""

import shutil

import pytest
from playwright.sync_api import sync_playwright

from lidarloop.report import Run, headline, render
from lidarloop.report.review import Review
from tests.report.made_up import lifted_image, picture, results, run, scores, seeds

FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
MARKUP = "<script>alert('$x$')</script>\"><b id=stray>&amp;{{7*7}}</style></title>"
LONG = "a_name_with_no_spaces_" * 5


def experiment(name="auto"):
    own = [scores(ap, class_name=name, notes=[f"A note on {name}"]) for ap in (0.5, 0.7)]
    runs = [run(name, *own, route="lift", label_s=36), run("random-regions", *own)]
    return results(*runs, name=name, title=name, warnings=[name], settings={name: name})


def review(*names):
    own = Review()
    for name in names:
        own.add(lifted_image(name, [0.2, 0.7], category=name))
    return own.render()


PAGES = {
    "experiment": lambda: render(experiment(), [picture(0), picture(1)]),
    "long names": lambda: render(experiment(LONG), [picture(0, LONG)]),
    "nine strategies": lambda: render(
        results(*(own for name in "abcdefghi" for own in seeds(name, [0.5, 0.6], [4.0, 4.2])))
    ),
    "nothing learnt": lambda: render(results(run("auto", scores(0.0, None), scores(None, None)))),
    "nothing bought": lambda: render(results(run("auto", None, labels_a_round=0, route="lift"))),
    "no round": lambda: render(results(Run(strategy="auto", seed=0, route="draw"))),
    "review": lambda: review("000001", LONG),
    "empty review": review,
}


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if not chromium:
        pytest.skip("needs chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=FLAGS)


@pytest.fixture
def show(browser, tmp_path):
    """Opens HTML in a narrow window, unfolded. Any message, dialog or request fails the test."""
    page, file, events = browser.new_page(offline=True), tmp_path / "page.html", []
    page.set_viewport_size({"width": 360, "height": 800})
    for event in ("console", "pageerror", "request"):
        page.on(event, events.append)
    page.on("dialog", lambda dialog: (events.append(dialog), dialog.dismiss()))

    def open_(html):
        file.write_text(html, encoding="utf-8")
        page.goto(file.as_uri())
        page.locator("details").evaluate_all("all => all.forEach(one => one.open = true)")
        assert [getattr(event, "url", event) for event in events] == [file.as_uri()]
        return page

    yield open_
    page.close()


@pytest.mark.parametrize("name", PAGES)
def test_a_page_loads_cleanly_and_fits_any_window(show, name):
    page = show(PAGES[name]())
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
    assert not {"None", "nan", "inf"} & set(page.inner_text("body").split())
    for width in (360, 700, 1280):
        page.set_viewport_size({"width": width, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") <= width


def test_the_report_has_every_part_in_order(show):
    page = show(PAGES["experiment"]())
    assert page.locator("#headline p").all_inner_texts() == headline(experiment())
    sections = page.locator("section").evaluate_all("all => all.map(one => one.id)")
    assert sections == ["quality", "selection", "gallery", "cost", "warnings", "details", "terms"]
    counts = [page.locator(part).count() for part in (".chart", "#gallery img", "table")]
    assert counts == [4, 2, 4]
    assert page.locator("#warnings li").all_inner_texts() == ["auto", "A note on auto"]


def test_chart_text_is_readable_and_inside_its_panel_in_a_narrow_window(show):
    assert (
        show(PAGES["experiment"]())
        .locator(".chart text, .bar span")
        .evaluate_all(
            """all => all.length > 0 && all.every(one => {
            const text = one.getBoundingClientRect()
            const panel = one.closest(".panel").getBoundingClientRect()
            return text.height >= 11 && text.left >= panel.left && text.right <= panel.right
        })"""
        )
    )


@pytest.mark.parametrize(
    "html",
    [lambda: render(experiment(MARKUP), [picture(0, MARKUP)]), lambda: review(MARKUP)],
    ids=["report", "review"],
)
def test_users_text_stays_text(show, html):
    page = show(html())
    assert page.locator("script, #stray").count() == 0
    assert MARKUP in page.locator("figcaption").first.inner_text()


def test_the_policy_refuses_anything_outside_the_file(show, tmp_path):
    (tmp_path / "beside.svg").write_text('<svg xmlns="http://www.w3.org/2000/svg"/>')
    loaded = show(PAGES["no round"]()).evaluate(
        """() => new Promise(done => Object.assign(new Image(), {
            onload: () => done(true), onerror: () => done(false), src: "beside.svg"
        }))"""
    )
    assert not loaded


def test_a_long_gallery_is_cut_and_says_so(show):
    html = render(experiment(), [picture()] * 15)
    page = show(html)
    assert page.locator("#gallery img").count() == 12
    assert "Left out: 3 more pictures" in page.inner_text("#gallery")
    assert len(html) < 2_000_000
