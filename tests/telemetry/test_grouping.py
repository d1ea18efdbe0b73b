from rollcast.telemetry.grouping import group_runs


def test_seeds_form_one_group_whose_label_has_only_the_settings_that_differ():
    def run(name, seed, gamma):
        return name, {"seed": seed, "shards": 4, "algorithm": {"ppo": {"gamma": gamma}}}

    runs = [run("a", 0, 0.9), run("a", 0, 0.99), run("a", 1, 0.9), run("b", 0, 0.5)]
    assert group_runs(runs) == {"a ppo.gamma=0.9": [0, 2], "a ppo.gamma=0.99": [1], "b": [3]}
