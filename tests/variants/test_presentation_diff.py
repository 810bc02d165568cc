from hypothesis import given, settings
from hypothesis import strategies as st

from evalkit.variants.diff import Change, diff_presentations, digests_of
from evalkit.variants.presentation import Presentation
from tests.support.stores import presentation


def parts(before, after):
    return [(change.part, change.kind) for change in diff_presentations(before, after)]


def with_schema(**schema):
    return Presentation(None, [{"name": "t", "inputSchema": schema}])


def test_prose_is_compared_word_by_word():
    (change,) = diff_presentations(presentation("Run a cell now."), presentation("Run one cell now."))
    assert (change.part, change.kind, change.before_bytes, change.after_bytes) == ("send description", "prose", 15, 17)
    assert change.spans == [("same", "Run "), ("removed", "a "), ("added", "one "), ("same", "cell now.")]


def test_a_hidden_parameter_is_a_change_of_schema():
    before, after = presentation(), presentation(hide=["timeout_ms"])
    assert ("send.timeout_ms", "schema") in parts(before, after)
    usual, hidden, reworded = (digests_of(each, "console", "1") for each in (before, after, presentation("Other.")))
    assert [each.rewords(usual) for each in (usual, hidden, reworded)] == [False, False, True]
    assert not digests_of(presentation("Other."), "console", "2").rewords(usual)


def test_empty_and_absent_texts_differ():
    assert diff_presentations(Presentation("", []), Presentation(None, [])) == [
        Change("instructions", "prose", "", None)
    ]
    assert diff_presentations(presentation(), presentation()) == []


def test_nested_descriptions_are_prose():
    before, after = (
        with_schema(
            properties={"a": {"anyOf": [{"items": {"description": text}}]}}, **{"$defs": {"B": {"title": text}}}
        )
        for text in "xy"
    )
    assert parts(before, after) == [("t.a/anyOf/0/items description", "prose"), ("t/$defs/B title", "prose")]


def test_a_parameter_or_default_called_description_is_not_prose():
    before, after = (with_schema(properties={"description": {"default": {"description": text}}}) for text in "xy")
    assert parts(before, after) == [("t.description", "schema")]


def test_the_order_of_parameters_counts():
    before, after = (with_schema(properties=dict.fromkeys(names, True)) for names in ("ab", "ba"))
    assert parts(before, after) == [("t parameters", "schema")]


@settings(derandomize=True, max_examples=60, deadline=None, database=None)
@given(st.text("ab é\n.\t"), st.text("ab é\n.\t"))
def test_spans_spell_both_texts(before, after):
    spans = Change("part", "prose", before, after).spans
    assert "".join(text for change, text in spans if change != "added") == before
    assert "".join(text for change, text in spans if change != "removed") == after
