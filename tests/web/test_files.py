import gzip
import re

from tests.support.server import ROOT

BUDGET = 100_000
STATIC = ROOT / "webui" / "static"


def addresses(page):
    return set(re.findall(r'(?:href|src)="(?!#|noscript)([^"]*)"', page))


def test_everything_the_page_loads_is_ours_and_fits_the_budget(server):
    named = addresses(server.get("/").text)
    folder = next(iter(named)).split("/")[1]
    files = [path.relative_to(STATIC).as_posix() for path in STATIC.rglob("*.*")]
    on_demand = {f"static/{folder}/{name}" for name in files} - named
    assert {address.split("/")[3] for address in on_demand} == {"models"}
    total = 0
    for address in ["", *named, *on_demand]:
        response = server.get(f"/{address}", {"Accept-Encoding": "gzip"})
        assert response.status == 200, address
        assert gzip.decompress(response.body) == server.get(f"/{address}").body
        total += len(response.body)
    assert total <= BUDGET


def test_only_the_pages_own_files_are_served(server):
    folder = next(iter(addresses(server.get("/").text))).split("/")[1]
    assert (
        server.get(f"/static/{folder}/js/main.js").headers.get_content_type() == "text/javascript"
    )
    for name in ["../templates/index.html", "%2e%2e/templates/index.html", "js"]:
        assert server.get(f"/static/{folder}/{name}").status == 404


def test_the_policy_allows_nothing_foreign_or_inline(server):
    policy = dict(
        directive.split(maxsplit=1)
        for directive in server.get("/").headers["Content-Security-Policy"].split(";")
    )
    assert policy["default-src"] == policy["trusted-types"] == policy["frame-ancestors"] == "'none'"
    assert policy.pop("require-trusted-types-for") == "'script'"
    assert set(" ".join(policy.values()).split()) == {"'none'", "'self'", "blob:"}
