import pytest

from stabilize.errors import InputError, OptionError, OutputError
from stabilize.pages.study import PAGE, create_study
from tests.pages.marked import write_marked


def test_nothing_given_to_participants_names_a_method_or_a_clip(study):
    for file in filter(lambda path: path.is_file(), (study / PAGE.parent).rglob("*")):
        content = file.name.encode() + file.read_bytes()
        assert not any(word in content for word in (b"-method", b"secret", b"onerror=document"))


def test_a_study_is_replaced_only_when_asked_and_never_with_votes(results, tmp_path):
    folder = tmp_path / "study"
    first = create_study(results[1:], folder)
    with pytest.raises(OutputError, match="exists"):
        create_study(results[1:], folder)
    (folder / ".study.0123.partial").touch()  # what a killed run leaves
    assert create_study(results[1:], folder, overwrite=True).study != first.study
    (folder / "votes" / "one.json").write_text("{}")
    with pytest.raises(OutputError, match=r"would lose .*one\.json"):
        create_study(results[1:], folder, overwrite=True)
    assert (folder / "votes" / "one.json").exists()


def test_a_study_is_not_replaced_while_a_link_leads_to_its_votes(results, tmp_path):
    create_study(results[1:], tmp_path / "study")
    (tmp_path / "study" / "votes").rename(tmp_path / "shared")
    (tmp_path / "study" / "votes").symlink_to(tmp_path / "shared")
    with pytest.raises(OutputError, match=r"would lose .*votes"):
        create_study(results[1:], tmp_path / "study", overwrite=True)


@pytest.mark.parametrize("role", ["method", "reference"])
def test_a_study_never_replaces_an_input(tmp_path, role):
    folders = [write_marked(tmp_path / name / "0.mkv", "red", frames=1).parent for name in "ab"]
    create_study(folders, tmp_path / "study")
    clips = tmp_path / "study" / "page" / "clips"
    before = (clips / "0.mp4").read_bytes()
    inputs = {"folders": [*folders, clips]} if role == "method" else {"folders": folders, "reference": clips}
    with pytest.raises(OutputError, match=r"0\.mp4 is the input"):
        create_study(output=tmp_path / "study", overwrite=True, **inputs)
    assert (clips / "0.mp4").read_bytes() == before


@pytest.mark.parametrize(
    ("files", "error", "message"),
    [
        (["a/x.mkv"], OptionError, "from 2 to 8 folders"),
        (["a/x.mkv", "b/y.mkv"], InputError, "no clip has the same name"),
        (["a/x.mkv", "b/x.mkv", "b/x_stabilized.mkv"], InputError, "both results for one clip"),
    ],
)
def test_folders_that_make_no_study_fail(tmp_path, files, error, message):
    folders = sorted({write_marked(tmp_path / name, "red", frames=1).parent for name in files})
    with pytest.raises(error, match=message):
        create_study(folders, tmp_path / "study")
    assert sorted(tmp_path.iterdir()) == folders
