import pytest

from koboldish.stories.sentences import sentence_ends


@pytest.mark.parametrize(
    "text",
    [
        "It was late.| She",
        "It was late.|\n",
        "It was late.\n\n|She",
        'He said, "Go."| Then',
        "*She nods.*| Well",
        "“Why?”| “",
        '"Unclosed\nA new line!| It',
        "夜が明けた。|彼",
        "「行こう。」|彼",
    ],
)
def test_a_sentence_ends(text):
    assert sentence_ends(*text.split("|"))


@pytest.mark.parametrize(
    "text",
    [
        "It was| Late",
        "It cost 3.|50",
        "It was late.|",
        "It was late.| ",
        "It was late.|..",
        "Ask Mr.| Quill",
        "Ask Mrs.| Quill",
        "Ask J.| R",
        '"Why?"| she',
        '"No.| I',
        "“No.| I",
        'He said, "Go.|"',
        "*She nods.| Then",
        "「行こう。|」",
        "| A",
    ],
)
def test_a_sentence_goes_on(text):
    assert not sentence_ends(*text.split("|"))
