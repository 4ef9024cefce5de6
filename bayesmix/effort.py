"""The budgets of effort: how many starts, steps, draws and rows each task spends.

More of any buys a surer answer with time. None of them decides what the answer means.
"""

from typing import NamedTuple


class Starts(NamedTuple):
    """How many `independent` starts a search runs if the first disagree, and after how many without a gain it ends."""

    independent: int
    patience: int


# The search for optima.
FIRST_STARTS = 8  # which are enough if they all agree
USUAL_STARTS = Starts(48, 96)
START_BATCH = 16  # starts that are derived from the best optima at one time
MOST_STARTS = 400
KEPT_OPTIMA = 20  # for a posterior to start from
TREE_ROWS = 1000  # of a hierarchical start, which costs their square

# One run.
MOST_ITERATIONS, MOST_TEXTBOOK_ITERATIONS = 5_000, 100_000  # of a climb, with acceleration and without
MOST_REVISIONS = 12  # of what a run's components borrow
REFIT_STEPS = 5  # for the rival in a Bayes factor

# Large tables.
SUBSAMPLE = 20_000  # beyond twice this many rows, starts are explored on this many
CHOSEN_ROWS = 500  # the worst fitted of all the rows, which join the subsample
STRETCHES = 20  # of neighbouring rows, which make up a subsample of rows in sequence
PILOT_STARTS = 4  # that find which those are
PROBED_ROWS = 5000  # at which optima are compared

# Choosing a model.
FIRST_MOST_COMPONENTS, LAST_MOST_COMPONENTS = 5, 12  # when no numbers are given
SIZES_PAST_THE_BEST = 3  # of which none may come close to it, or the search goes on
NEIGHBOURING_SIZES = 2  # on each side of a given number, from which it is reached
CLIMBED_STRUCTURES = 4  # of those screened on a leader's partition
OTHER_STRUCTURES = 2  # of those screened on the best end that did not take the lead
CLIMBED_PROPOSALS = 3  # of a leader's splits, and of its joins
TRIAL_STEPS = 1  # by which those are chosen
CONTENDING = 30  # in the score: a model this near to the best could yet win, and gets more effort
REARRANGEMENTS = 12  # of each such leader
HOPELESS = 60  # in the score: a form that ends this far behind its leader is followed no further
WINNERS_STARTS = Starts(16, 24)  # which are enough if the search has tried as many models of its size
FULL_SEARCHES = 4  # of successive winners, after which their gains are no longer passed on to other models
CHECKING_STARTS = (
    2  # beside a leader that is not the winner. The second is the tree that exposes a chance winner.
)
WEIGHTINGS = 1000  # of the rows, over which the probabilities of the sizes are averaged
PREPARED_CELLS = 20_000_000  # in the copies of the rows that a search keeps for its models
CHOOSING_ROWS = 5000  # of a Dask collection, on which the contenders are found
SETTLED_MODELS = 3  # of those, and of their sizes, that are fitted to all the rows

# The posterior.
WARM_UP_DRAWS, FIRST_DRAWS, MOST_DRAWS = 200, 1000, 8000  # for each chain
MOST_MODES = 6  # at which chains start
BRIDGE_DRAWS = 1500  # for fitting a proposal, from the posterior, and from the proposal
IMPORTANCE_DRAWS = 200  # that check each mode of Laplace's approximation
ROUNDING_DRAWS = 100  # that are tested for a component narrower than the rounding
SUMMARY_DRAWS = 1000  # behind similarities and partitions
IMPUTING_DRAWS = 200  # over which a gap's mean is taken
PROFILE_DRAWS = 200
ARI_DRAWS = 400

# Reading and checking a table.
HEAD_ROWS = 100  # that show a file's format, and which of its columns are text
MOST_TITLES = 1000  # lines that are searched for a table's beginning, besides any comments
SURVEYED_ROWS = 20_000  # by which the columns are judged
SUMMARY_COLUMNS = 100  # the largest, in which rows are compared with the means and totals
TYPICAL_ROWS = 100_000  # that stand for a long or a weighted table
EXPANDED_CELLS = 2_000_000  # to which a table of frequencies is expanded

# Describing clusters.
SILHOUETTE_ROWS = 2000
PLOTTED_ROWS = 5000
STRATUM_ROWS = 50  # the fewest of a cluster in either subsample, if it has as many
DISCRIMINANT_DIRECTIONS = 200  # leading principal components, among which the discriminants are sought
ANIMATED_STEPS = 10_000
RELABELLING_SWEEPS = 100
# Starts times draws times rows, in the search for the least expected loss.
PARTITION_SEARCH_CELLS = 20_000_000

# Judging rows.
HELD_OUT_STEPS = 25  # of EM, when components are fitted again to other rows
TYPICALITY_FOLDS = 20  # in which the fitted rows are held out
CHECKED_NEW_ROWS = 200  # of those given to `predict`
TAIL_REPLICATES = (5, 20)  # the fewest and the most simulated tables that measure the estimates' error
TAIL_CELLS = 20_000_000  # in all of those. In a large table the error hardly varies between them
TOTALS_TO_AN_OCTAVE = 2  # at which counts are simulated; the rest are interpolated

# Profiles and studies.
PATH_REDRAWS = 200  # of a bootstrap's path that all but lacks a cluster
REDRAWS = 50  # of a simulated row that no value's power could give, under a model with no rows
PROFILE_ROWS = 4000  # that are simulated from a component
RATIO_PARTS = 400  # whose pairs are searched for a telling ratio
STARTS_BESIDE_EM = 24  # fresh ones, for a hard method that also begins from EM's optima
FURTHER_STARTS = 20  # of each method, with which a report checks the search
REPLICATES = (
    50,
    75,
    100,
    150,
    200,
)  # at which the bootstrap beside a posterior may stop. Without one it takes the last
FOLLOWED_DRAWS = 25  # of each chain, from which EM climbs
REPORTS_FOLLOWED_DRAWS = 32  # the same in a report, of all the chains together
FOLLOWED_OPTIMA = 12  # of each method, whose posterior mode is looked for

# Going through the draws.
BATCH_VALUES = 250_000  # in the arrays of one batch of draws
PIVOT_DRAWS = 400  # on which relabelling settles, if all the draws' memberships are too many to keep
CONVERGENCE_ROWS = 8  # whose log densities are checked by R-hat and ESS
RELABELLED_ROWS = 2000  # by which the draws of Laplace's approximation are relabelled
BASIN_ROWS = 200  # at which a peak is compared with the modes
