"""Readers and referrers are told when a signed response no longer holds, and whose signature is whose."""

import json

from mamip.apps.worklist.front_page import PageRequest
from mamip.apps.worklist.identity import Identity
from mamip.apps.worklist.rows import Query
from mamip.store.comparison import follow_scan
from tests.store.test_response import made, pdf_text, signed  # noqa: F401
from tests.support.tabs import ComparisonTab, Tab

BO = Identity("bo", "Bo Ek", is_verified=True)


def test_a_change_of_the_earlier_scan_shows_until_the_response_is_signed_again(signed):  # noqa: F811
    node, worklist, later, earlier = signed
    out = node.out / later / "follow-up" / earlier
    recip, text = json.loads((out / "comparison.json").read_bytes())["recip"], pdf_text(out)
    assert "report, with the response" in text and "Signed by Åsa Berg" in text
    assert "Scan's report: Anna Berg signed it on" in (out / "report.txt").read_text(encoding="utf-8")

    def is_marked():
        rows = worklist.front.table(PageRequest(query=Query(state="to_check")), BO, ())["rows"]
        return any(row["name"] == later and "the response has changed" in row["state_note"] for row in rows)

    assert not is_marked()
    (tab := Tab(worklist, earlier)).decide("rejected", 2)
    assert "The response that Åsa Berg signed rests on this scan" in tab.save()["message"]
    follow_scan(node.out / earlier)
    assert is_marked()
    comparison = ComparisonTab(worklist, (later, earlier), identity=BO).look().look()
    assert f"That report gave {f'the response {recip}' if recip else 'no response'} by RECIP" in pdf_text(out)
    comparison.sign(reason="Read again.")
    assert not is_marked()
