"""The user's folders are hidden while a library is imported."""

import sys

from rollcast import imports


def test_a_folder_that_another_thread_has_just_hidden_is_left_to_that_thread(monkeypatch):
    class ContestedPath(list):
        def remove(self, folder):
            if folder == "taken":
                super().remove(folder)  # The other thread gets there first.
            super().remove(folder)

    original = list(sys.path)
    monkeypatch.setattr(imports, "_folders", ["taken", "mine"])
    monkeypatch.setattr(sys, "path", ContestedPath(["mine", "taken", *original]))
    with imports.without_users_folders():
        assert sys.path == original
    assert sys.path == ["mine", *original]
