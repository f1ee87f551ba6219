"""TREES: answering a few queries from k-d trees that the index keeps."""

from ...inputs.chunk import Chunk
from ...neighbors.forest import Forest
from ...neighbors.plan import prunes
from ...runtime.submit.launcher import Batch
from .plan import Pass
from .requests import Options
from .scans import Nearest, Scans


class Trees(Scans):
    def _forest(self, options: Options) -> Forest:
        forest = options.eligible.forest(self._metric)
        assert forest
        return forest

    def is_ready(self, step: Pass, queries: int, options: Options) -> bool:
        forest = self._forest(options)
        # A scan for a few queries takes about as long as one for the fewest that are tiled.
        forest.demand += forest.job.tuning.fewest_tiled(forest.job.rows.dim)
        return prunes(forest.job, queries, forest.demand, options.k) and forest.keeps_all()

    def _nearest(self, batch: Batch, step: Pass, queries: Chunk, options: Options) -> Nearest:
        forest = self._forest(options)
        lists = forest.nearest(batch, queries, forest.untried(queries.rows, options.k))
        return lists, options.eligible.rows().ids

    def _working_words(self, options: Options) -> int:
        return 2 * options.k

    def _note(self, options: Options, queries: int, unproven: int) -> None:
        self._forest(options).note(queries, unproven)
