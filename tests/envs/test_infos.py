import numpy as np

from rollcast.envs.infos import MAX_NAMES, add_episode_info


def test_only_the_numbers_of_an_info_count_and_only_so_many():
    infos = {}
    not_numbers = {
        "text": "1",
        "nan": np.nan,
        "huge": 10**400,
        "list": [1],
        "array": np.ones(2),
        "_hidden": 1,
        "a\nb": 1,
    }
    add_episode_info(infos, {"won": True, "goal": {"distance": np.float32(0.5)}, 7: np.ones(1), **not_numbers})
    assert infos == {"won": [1], "goal/distance": [0.5], "7": [1]}
    add_episode_info(infos, {"won": False, **dict.fromkeys(range(100, 999), 1)})
    assert (len(infos), infos["won"]) == (MAX_NAMES, [1, 0])
