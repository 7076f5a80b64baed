import pytest

from koboldish.models.names import STARTER, HubName, choose_model, parse_hub_name
from koboldish.split_files import parts_of


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("starter", HubName(STARTER)),
        ("a/b-3.1-GGUF", HubName("a/b-3.1-GGUF")),
        ("a/b:q8_0", HubName("a/b", "q8_0")),
        ("hf.co/a/b:Q8_0", HubName("a/b", "Q8_0")),
        ("https://huggingface.co/a/b/tree/main", HubName("a/b")),
        (
            "https://huggingface.co/a/b/resolve/main/x/c%20d.gguf?download=true",
            HubName("a/b", "x/c d.gguf"),
        ),
        ("models/mistyped.gguf", None),
        ("../b", None),
        ("a/b/c", None),
        (r"C:\models\a", None),
        ("https://example.org/a/b", None),
    ],
)
def test_hub_names(typed, meant):
    assert parse_hub_name(typed) == meant


FILES = [
    "README.md",
    "mmproj-Q4_K_M.gguf",
    "m-BF16.gguf",
    "m-F16.gguf",
    "m-IQ4_XS.gguf",
    "m.q4_k_m.gguf",
    "m-Q6_K_L.gguf",
    "m-Q6_K.gguf",
    "m-UD-Q4_K_XL.gguf",
    "Q8_0/m-Q8_0-00002-of-00002.gguf",
    "Q8_0/m-Q8_0-00001-of-00002.gguf",
]


@pytest.mark.parametrize(
    ("wanted", "chosen"),
    [
        ("", "m.q4_k_m.gguf"),
        ("f16", "m-F16.gguf"),
        ("Q6_K", "m-Q6_K.gguf"),
        ("UD-Q4_K_XL", "m-UD-Q4_K_XL.gguf"),
        ("Q8_0", "Q8_0/m-Q8_0-00001-of-00002.gguf"),
        ("m-Q8_0-00002-of-00002.gguf", "Q8_0/m-Q8_0-00001-of-00002.gguf"),
        ("Q4_XS", None),
        ("Q4_K", None),
    ],
)
def test_choosing_a_file(wanted, chosen):
    assert choose_model(FILES, wanted) == chosen


def test_the_default_is_quantized_if_anything_is():
    assert choose_model(["m-F16.gguf", "m-IQ3_XXS.gguf"], "") == "m-IQ3_XXS.gguf"
    assert choose_model(["m-F16.gguf", "imatrix.gguf"], "") == "m-F16.gguf"


def test_any_part_names_all_parts():
    assert parts_of("m-00002-of-00002.gguf") == ["m-00001-of-00002.gguf", "m-00002-of-00002.gguf"]
    assert parts_of("m-00000-of-00000.gguf") == ["m-00000-of-00000.gguf"]
