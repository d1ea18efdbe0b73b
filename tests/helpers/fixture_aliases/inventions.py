"""The names under which a run in tests/storage/format-2 imports its network and its algorithm."""

from tests.helpers.custom_models import IrregularEncoder, StatefulAlgorithm

Awkward = IrregularEncoder
Hoarder = StatefulAlgorithm
