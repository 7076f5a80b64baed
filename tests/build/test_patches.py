import difflib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from buildtools.commands import BuildError
from buildtools.patches import apply_hunks, apply_patch

texts = st.lists(st.sampled_from(["a\n", "b\n", "\n", "-c\n", "+d\n", " e\n"]), max_size=30)


@settings(derandomize=True, deadline=None)
@given(texts, texts)
def test_a_diff_turns_the_old_text_into_the_new(old, new):
    assert apply_hunks("".join(old), "".join(difflib.unified_diff(old, new))) == "".join(new)


def test_a_patch_finds_moved_lines_but_not_changed_ones(tmp_path):
    patch, file = tmp_path / "a.patch", tmp_path / "x.c"
    patch.write_text("Why.\n\n--- a/x.c\n+++ b/x.c\n@@ -1,2 +1,2 @@\n one\n-two\n+2\n")
    file.write_text("zero\none\ntwo\n")
    apply_patch(patch, tmp_path)
    assert file.read_text() == "zero\none\n2\n"
    with pytest.raises(BuildError, match=r"does not fit x\.c"):
        apply_patch(patch, tmp_path)
