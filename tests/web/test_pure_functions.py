"""The page's trickier functions, called in the browser."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.browser import Tab

IMPORT = """name => import(
    document.querySelector("script[type=module]").src.replace("main.js", name))"""


@pytest.fixture(scope="module")
def load(browser, server):
    with browser.new_context() as context:
        page = Tab(context.new_page(), server).visit().page
        yield lambda name: page.evaluate_handle(IMPORT, name)


@pytest.fixture(scope="module")
def retype(load):
    module = load("story/text-change.js")
    script = """({ difference, replaceAcross }, [texts, after]) => {
        const change = difference(texts.join(""), after);
        const changed = change ? replaceAcross(texts, change) : texts;
        return changed.map((text) => text.isWellFormed() ? text : null);
    }"""
    return lambda texts, after: module.evaluate(script, [texts, after])


@pytest.mark.parametrize(
    ("texts", "after", "expected"),
    [
        (["one ", "two ", "six"], "one too six", ["one ", "too ", "six"]),
        (["one ", "two"], "one more two", ["one more ", "two"]),
        (["one ", "two ", "six"], "onix", ["on", "", "ix"]),
        (["one", "", "two"], "Aonetwo", ["Aone", "", "two"]),
        (["one", "two"], "one!wo", ["one", "!wo"]),
        (["😀", "😁"], "😁", ["", "😁"]),
    ],
)
def test_typing_changes_only_the_passages_it_touches(retype, texts, after, expected):
    assert retype(texts, after) == expected


words = st.text("ab\n😀😁🈀", max_size=4)


@settings(max_examples=60, derandomize=True, deadline=None)
@given(texts=st.lists(words, min_size=1, max_size=4), data=st.data())
def test_any_replacement_leaves_whole_passages_that_join_to_the_new_text(retype, texts, data):
    before = "".join(texts)
    start, end = sorted(data.draw(st.tuples(*[st.integers(0, len(before))] * 2)))
    after = before[:start] + data.draw(words) + before[end:]
    assert "".join(retype(texts, after)) == after


@pytest.fixture(scope="module")
def render(load):
    module = load("lib/markdown.js")
    script = "({ markdown }, text) => markdown(text).map((block) => block.outerHTML).join('')"
    return lambda text: module.evaluate(script, text)


@pytest.mark.parametrize(
    ("text", "html"),
    [
        ("*nods* and **so**", "<p><em>nods</em> and <strong>so</strong></p>"),
        ("*a **b** c*", "<p><em>a <strong>b</strong> c</em></p>"),
        ("2*3*4 is snake_case_name", "<p>2*3*4 is snake_case_name</p>"),
        ("*not closed yet", "<p>*not closed yet</p>"),
        ("`*a*` \\*b\\*", "<p><code>*a*</code> *b*</p>"),
        ("a\r\nb\r\n\r\nc", "<p>a\nb</p><p>c</p>"),
        ("# Title\n* * *\n> said", "<h2>Title</h2><hr><blockquote><p>said</p></blockquote>"),
        (
            "3. a\n   - b\n\n4. c",
            '<ol start="3"><li><p>a</p><ul><li><p>b</p></li></ul></li><li><p>c</p></li></ol>',
        ),
        ("<img src=x onerror=alert(1)>", "<p>&lt;img src=x onerror=alert(1)&gt;</p>"),
        ("[go](javascript:void%200)", "<p>go</p>"),
    ],
)
def test_markdown(render, text, html):
    assert render(text) == html


def test_markdown_tables_and_unfinished_code(render):
    assert "<th>b</th></tr></thead><tbody><tr><td>1</td>" in render("a | b\n--|--\n1 | 2")
    assert "<code>if a &lt; b:\n  *c*</code>" in render("```py\nif a < b:\n  *c*")


@pytest.mark.parametrize("unit", ["*a ", "> ", "- ", "[", "`", "**a* ", "_a ", "| -\n"])
def test_markdown_survives_a_model_stuck_on_one_mark(render, unit):
    assert "end" in render(unit * 5000 + "end")


@pytest.mark.parametrize(
    ("text", "words"), [("", 0), ("“It’s late—go,” *she* said - twice.", 6), ("夜が OK", 3)]
)
def test_words_are_counted(load, text, words):
    assert load("lib/words.js").evaluate("({ wordsIn }, text) => wordsIn(text)", text) == words


def test_calls_that_never_pause_are_still_answered(load):
    script = """({ afterPause }) => new Promise((answered) => {
        setTimeout(answered, 30_000, false);
        setInterval(afterPause(60_000, () => answered(true), 50), 20);
    })"""
    assert load("lib/timing.js").evaluate(script)


@pytest.mark.parametrize(
    ("mode", "text", "shown"),
    [
        ("chat", "\"It's *'odd'*,\" I said, \"but—\" `'a'`", "“It’s ‘odd’,” I said, “but—” 'a'"),
        ("instruct", '{"a": 1}', '{"a": 1}'),
    ],
)
def test_quotation_marks_curl_in_fiction(load, mode, text, shown):
    script = "({ typeset }, [mode, text]) => typeset({ mode }, text)[0].textContent"
    assert load("story/typeset.js").evaluate(script, [mode, text]) == shown
