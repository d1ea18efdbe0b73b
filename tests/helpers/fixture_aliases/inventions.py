"""The names under which a run in tests/storage/format-2 imports its network and its algorithm."""

from tests.helpers.custom_models import IrregularEncoder, StatefulAlgorithm

Awkward = IrregularEncoder


class Hoarder(StatefulAlgorithm):
    """Release 0.1.0 dropped a metric that had one of its own names."""

    def learn(self, batch):
        return super().learn(batch) | {"steps": -1}
