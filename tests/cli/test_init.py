def skill(folder, body="Check first."):
    folder.mkdir(parents=True)
    (folder / "SKILL.md").write_text(f"---\nname: {folder.name}\ndescription: When refunding.\n---\n{body}")
    return folder


def test_init_loads_skills_at_any_depth_and_names_what_it_cannot_use(tmp_path, cli):
    theirs = tmp_path / "theirs"
    deep = skill(theirs / "billing/refunds")
    skill(theirs / "long", "Check it. " * 2000), skill(theirs / ".drafts/idea"), skill(deep / "inner")
    (deep / ".env").write_text("private")
    (deep / "link.md").symlink_to(deep / ".env")
    (theirs / "billing/circle").symlink_to(theirs)
    (theirs / "README.md").touch(), (theirs / "returns.md").write_text("Ask for the receipt.")

    made = cli("init", tmp_path / "home", "--skills", theirs, "--json").json

    assert (made["skills"], len(made["notes"])) == (2, 6)
    for name in (".drafts", ".env", "link.md", "inner/SKILL.md", "returns/SKILL.md", "it is read with recall"):
        assert any(name in note for note in made["notes"])
    assert (tmp_path / "home/.nightschool/.gitignore").read_text() == "*\n"


def test_two_skills_of_one_name_are_refused(tmp_path, cli):
    skill(tmp_path / "theirs/a/refunds"), skill(tmp_path / "theirs/b/refunds")
    result = cli("init", tmp_path / "home", "--skills", tmp_path / "theirs")
    assert (result.code, "both named refunds" in result.err) == (2, True)
