import pytest

import evalkit
from evalkit.analysis.searches import marked_texts
from evalkit.errors import EvalkitError
from evalkit.optimize.ablation import Ablation, sentences_in
from evalkit.optimize.settings import AblateSettings
from tests.optimize.worlds import NEEDED, SENTENCES, SimulatedSearch, desk

TEXT = " ".join(SENTENCES)


def needed_in(text):
    return sum(sentence in text for sentence in NEEDED)


@pytest.mark.suite
def test_three_planted_sentences_of_twenty_are_picked_and_confirmed(project, cli):
    with desk(project, lambda said, _: needed_in(said) >= 2, None, TEXT, "", tasks=24) as (settings, agent, _):
        command = ["ablate", *settings, "ablate.trials=120", "repeats=3", "study=cut"]
        status, said = cli(*command)
        assert status == 0, said
        requests = len(agent.requests)
        assert cli(*command) == (0, said) and len(agent.requests) == requests
    sentences = marked_texts(evalkit.load(study="cut"))["refund.description"]
    assert "".join(each.text for each in sentences) == TEXT
    assert [each.text.strip() for each in sentences if each.mark == "helps"] == NEEDED
    assert "Ship shortened-" in said and "Confirmed:" in said
    shipped = cli(*said.splitlines()[-1].split()[1:])[1].splitlines()[-1]
    assert needed_in(shipped) == 3 and len(shipped) < len(TEXT) / 3


def weighed(seed, chance, folder, text=TEXT):
    return Ablation(SimulatedSearch(seed, AblateSettings(), text, chance, folder)).weigh()


@pytest.mark.suite
@pytest.mark.parametrize(("size", "worlds"), [(20, 400), (60, 100)])
def test_the_same_trials_find_the_planted_sentences_among_more(tmp_path, size, worlds):
    text = " ".join([TEXT, *(f"Filler x{n} here." for n in range(size - 20))])
    exact = covered = 0
    for seed in range(worlds):
        found = weighed(seed, lambda said, ease: 0.1 + 0.2 * ease + 0.2 * needed_in(said), tmp_path, text)
        exact += [each.text.strip() for each in found if each.mark == "helps"] == NEEDED
        covered += all(each.low <= 0.2 * needed_in(each.text) <= each.high for each in found)
    print(f"{size} sentences: exactly the three in {exact / worlds:.1%}, all intervals hold in {covered / worlds:.1%}")
    assert exact / worlds >= 0.5 and covered / worlds >= 0.93


@pytest.mark.suite
def test_few_worlds_without_an_effect_get_a_sentence_marked(tmp_path):
    worlds = [weighed(seed, lambda _, ease: ease, tmp_path) for seed in range(400)]
    marked = sum(any(each.mark in ("helps", "hurts") for each in found) for found in worlds)
    print(f"a sentence is marked in {marked / 400:.1%}")
    assert marked <= 0.05 * 400


def test_sentences_that_only_work_together_are_kept(tmp_path):
    found = weighed(0, lambda said, _: needed_in(said) == 3, tmp_path)
    assert {each.text.strip() for each in found if each.kept} >= set(NEEDED)


def test_trials_that_all_pass_leave_some_doubt(tmp_path):
    assert all(each.low < 0 < each.high and not each.kept for each in weighed(0, lambda *_: 1, tmp_path))


def test_too_few_trials_are_refused_with_a_number_that_suffices(tmp_path):
    with pytest.raises(EvalkitError, match="at least 120"):
        Ablation(SimulatedSearch(0, AblateSettings(trials=30), TEXT, None, tmp_path))
    for tasks in (4, 40, 400):
        assert Ablation(SimulatedSearch(0, AblateSettings(trials=120), TEXT, None, tmp_path, tasks)).blocks


@pytest.mark.parametrize(
    "sentences",
    [
        ["Runs a cell, e.g. a query. ", "It waits 1.5 s!\n\n", "Uses:\n", "- files\n", "1. Tables"],
        ["A line that is\nwrapped. ", "Then:\n", "```\nx = 1. \ny\n```\n", '"Done." ', "调用。", "好"],
    ],
)
def test_a_text_is_split_into_sentences(sentences):
    assert sentences_in("".join(sentences)) == sentences
