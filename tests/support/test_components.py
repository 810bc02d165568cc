"""Classes from the user's own files."""

from evalkit.support.components import load_target


def test_each_project_gets_its_own_module_of_a_shared_name(tmp_path):
    for name in ("first", "second"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "shared_name.py").write_text(f"OWNER = {name!r}")
    visits = ["first", "second", "second", "first"]
    assert [load_target("shared_name.OWNER", tmp_path / name) for name in visits] == visits
