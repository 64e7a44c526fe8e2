"""`jobtop themes`."""

from tests.servers import jobtop


def test_themes_lists_the_users_own_and_names_a_broken_ones_file_and_key(config_folder):
    (config_folder / "themes" / "Mine.TOML").write_bytes(b'\xef\xbb\xbfPrimary = "#FF0000"\r\n')
    (config_folder / "themes" / "broken.toml").write_text('[variables]\nexchange-slow = "sluggish"')
    done = jobtop("themes")
    assert done.stdout.split() == ["ansi", "colorblind", "dark", "high-contrast", "light", "mine"]
    assert "broken.toml: variables.exchange-slow: expected a colour" in done.stderr
