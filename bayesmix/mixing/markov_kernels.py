"""The forward-backward and Viterbi algorithms, for labels that form a Markov chain.

A `chain` is one vector: the logs of the first row's weights (K,), of a matrix (K, K), and of a persistence. Over a
distance d a row keeps the last one's label with probability persistence ** d, and otherwise moves by the matrix.
The log-likelihood's `gradient` in these logs is, but for its last entry, a vector of expected counts.
`likelihoods` are (K, n_rows), each row's in any scale of its own. `rows` and `distances` are those of `Links`.
The mixing's parameters are the log weights and then the chain; its statistics, the gradient and the total distance;
its options, K and the least step.
"""

import math

import numpy as np

from ..arrays import Array
from ..maximising import Held, Outcome, call_log_prior, call_maximise
from ..numerics.compiling import implements, kernel
from ..numerics.elementary import log
from ..numerics.flat import indices, next_matrix, vector
from ..numerics.vectors import add_up, overwrite
from .interface import Allocation, Tile, call_e_step
from .kernels import likeliest, normalise, write_log_shares

# The point methods add this many rows to each count, so that no probability is zero or undefined. It takes about
# as much off the log-likelihood for each probability that would have been zero.
PSEUDO_COUNT = 0.01


@kernel
def _probabilities(chain: Array, n_components: int) -> tuple[Array, Array]:
    values = np.exp(chain[:-1]).reshape((n_components + 1, n_components))
    return values[0], values[1:]


@kernel
def _kept(chain: Array, distances: Array) -> Array:
    """The chance (n_rows,) that each row keeps its label without a move."""
    kept, last, chance = np.empty(distances.size), -1.0, 0.0
    for t in range(distances.size):
        if distances[t] != last and distances[t] > 0.0:
            last, chance = distances[t], min(math.exp(distances[t] * chain[-1]), 1 - 1e-15)
        kept[t] = chance
    return kept


@kernel
def forward(
    likelihoods: Array, chain: Array, rows: Array, distances: Array, predicted: Array
) -> tuple[Array, Array]:
    """In sequence: each label's probability (n_rows, K) once its row is seen, and the row's likelihood (n_rows,).

    Its probability before that is written to `predicted` (K, n_rows), in the table's order, unless that is empty.
    """
    n_components, n = likelihoods.shape
    initial, matrix = _probabilities(chain, n_components)
    filtered, scales = np.empty((n, n_components)), np.empty(n)
    kept = _kept(chain, distances)
    for t in range(n):
        total, i = 0.0, np.uint64(rows[t])
        for k in range(n_components):
            if distances[t] > 0.0:
                moved, last = 0.0, np.uint64(t - 1)
                for j in range(n_components):
                    moved += filtered[last, j] * matrix[j, k]
                chance = kept[t] * filtered[last, k] + (1.0 - kept[t]) * moved
            else:
                chance = initial[k]
            filtered[t, k] = chance * likelihoods[k, i]
            if predicted.size:
                predicted[k, i] = chance
            total += chance * likelihoods[k, i]
        scales[t] = total
        for k in range(n_components):
            filtered[t, k] /= total
    return filtered, scales


@kernel
def smooth(links: Array, chain: Array, joint: Array, pointwise: Array, sums: Array, weights: Array) -> None:
    """Take the soft E-step of the log densities in `joint`, as `call_e_step` does. `links` are flattened.

    Unless `weights` (K, n_rows) is empty, it gets each row's weights given all the other rows. Those are scaled so
    that their sum with the row's densities is its likelihood given the rows before it.
    """
    (n_components, n), rows, distances = joint.shape, indices(links, 0), vector(links, 1)
    statistics = sums if sums.size else np.zeros(chain.size + 1)
    normalise(joint, np.zeros(n_components), pointwise)
    filtered, scales = forward(joint, chain, rows, distances, weights)
    matrix, kept = _probabilities(chain, n_components)[1], _kept(chain, distances)
    backward, onward = np.ones(n_components), np.empty(n_components)
    moves, of_persistence = np.zeros(matrix.shape), 0.0
    for back in range(n):
        t = np.uint64(n - 1 - back)
        i, inverse = np.uint64(rows[t]), 1.0 / scales[t]
        for k in range(n_components):
            onward[k], joint[k, i] = joint[k, i] * inverse * backward[k], filtered[t, k] * backward[k]
            if weights.size:
                weights[k, i] *= backward[k]
        for j in range(n_components):
            if distances[t] > 0.0:
                moved, before = 0.0, filtered[np.uint64(n - 2 - back), j]
                for k in range(n_components):
                    moved += matrix[j, k] * onward[k]
                    moves[j, k] += before * (1.0 - kept[t]) * onward[k]
                backward[j] = kept[t] * onward[j] + (1.0 - kept[t]) * moved
                of_persistence += distances[t] * kept[t] * before * (onward[j] - moved)
            else:
                statistics[j] += joint[j, i]
                backward[j] = 1.0
    for at in range(n):
        scales[at] = log(scales[at])
    for at in range(n):
        pointwise[rows[at]] += scales[at]
    for j in range(n_components):
        for k in range(n_components):
            statistics[(j + 1) * n_components + k] += moves[j, k] * matrix[j, k]
    statistics[chain.size - 1] += of_persistence
    statistics[chain.size] += add_up(distances)


@kernel
def best_path(log_density: Array, chain: Array, rows: Array, distances: Array) -> tuple[Array, Array]:
    """The likeliest labels (n_rows,), and each row's term of their joint log probability with the rows."""
    n_components, n = log_density.shape
    matrix, kept = _probabilities(chain, n_components)[1], _kept(chain, distances)
    best_to, came_from = np.empty((n, n_components)), np.zeros((n, n_components), np.int64)
    log_moves, last = np.empty(matrix.shape), -1.0
    for t in range(n):
        if kept[t] != last:
            last = kept[t]
            for j in range(n_components):
                for k in range(n_components):
                    log_moves[j, k] = math.log(last * (j == k) + (1.0 - last) * matrix[j, k])
        for k in range(n_components):
            best = -np.inf if distances[t] > 0.0 else chain[k]
            for j in range(n_components if distances[t] > 0.0 else 0):
                if best_to[t - 1, j] + log_moves[j, k] > best:
                    best, came_from[t, k] = best_to[t - 1, j] + log_moves[j, k], j
            best_to[t, k] = best + log_density[k, rows[t]]
    labels, terms, label = np.empty(n, np.int64), np.empty(n), 0
    for t in range(n - 1, -1, -1):
        if t == n - 1 or distances[t + 1] == 0.0:
            label = int(best_to[t].argmax())
        labels[rows[t]], terms[rows[t]] = label, best_to[t, label]
        label = came_from[t, label]
        if distances[t] > 0.0:
            terms[rows[t]] -= best_to[t - 1, label]
    return labels, terms


@kernel
def _deal(n_paths: int, chances: Array, rng: np.random.Generator, dealt: Array) -> None:
    """Write a multinomial draw to `dealt`. The `chances` need not add up to one."""
    for k in range(chances.size):
        share = chances[k] / add_up(chances[k:]) if chances[k] > 0.0 else 0.0
        if share >= 1.0 or n_paths == 0:
            dealt[k] = n_paths
        else:
            dealt[k] = rng.binomial(n_paths, share) if n_paths > 1 else rng.random() < share
        n_paths -= dealt[k]


@kernel
def draw_paths(
    likelihoods: Array, chain: Array, rows: Array, distances: Array, n_paths: int, rng: np.random.Generator
) -> tuple[Array, Array]:
    """Draw whole paths backwards: how many give each row each label (K, n_rows), and their mean gradient.

    Paths that have one label at a row are dealt out together, so many paths cost little more than one.
    """
    n_components, n = likelihoods.shape
    filtered, kept = (
        forward(likelihoods, chain, rows, distances, np.empty((0, 0)))[0],
        _kept(chain, distances),
    )
    matrix, gradient = _probabilities(chain, n_components)[1], np.zeros(chain.size)
    counts, dealt = np.zeros((n_components, n), np.int64), np.empty(n_components, np.int64)
    chances = np.empty(n_components)
    for t in range(n - 1, -1, -1):
        if t == n - 1 or distances[t + 1] == 0.0:
            _deal(n_paths, filtered[t], rng, dealt)
            for k in range(n_components):
                counts[k, rows[t]] = dealt[k]
        for k in range(n_components):
            if distances[t] == 0.0:
                gradient[k] += counts[k, rows[t]] / n_paths
            elif counts[k, rows[t]]:
                for j in range(n_components):
                    chances[j] = filtered[t - 1, j] * (kept[t] * (j == k) + (1.0 - kept[t]) * matrix[j, k])
                _deal(counts[k, rows[t]], chances, rng, dealt)
                for j in range(n_components):
                    counts[j, rows[t - 1]] += dealt[j]
                    moved = (1.0 - kept[t]) * matrix[j, k]
                    share = dealt[j] / n_paths / (kept[t] * (j == k) + moved)
                    gradient[(j + 1) * n_components + k] += share * moved
                    gradient[-1] += share * distances[t] * kept[t] * ((j == k) - matrix[j, k])
    return counts, gradient


@implements(call_e_step)
def e_step(rows: Array, params: Array, allocation: int, tile: Tile, statistics: Array) -> None:
    """Allocate whole sequences, by the forward-backward algorithm or along the best path."""
    _, _, log_density, pointwise, scores = tile
    chain, no_weights = params[len(log_density) :], np.empty((0, 0))
    if allocation == Allocation.SOFT:
        smooth(rows, chain, log_density, pointwise, statistics, no_weights)
        return
    if allocation == Allocation.HARD:
        labels, terms = best_path(log_density, chain, indices(rows, 0), vector(rows, 1))
        overwrite(scores, terms)
    else:
        labels = likeliest(log_density, np.zeros(len(log_density)), scores)
    smooth(rows, chain, log_density, pointwise, np.empty(0), no_weights)
    # Densities that allow only this path give its memberships and its counts.
    for k in range(len(log_density)):
        for i in range(labels.size):
            log_density[k, i] = 0.0 if labels[i] == k else -np.inf
    smooth(rows, chain, log_density, np.zeros(labels.size), statistics, no_weights)


@implements(call_e_step)
def held_out_e_step(rows: Array, params: Array, allocation: int, tile: Tile, statistics: Array) -> None:
    """Take the soft E-step, but give each row its log-likelihood given all the other rows, and not only the earlier."""
    log_density, pointwise = tile.joint, tile.pointwise
    given_others = np.empty(log_density.shape)
    smooth(rows, params[len(log_density) :], log_density, pointwise, statistics, given_others)
    for i in range(pointwise.size):
        total = 0.0
        for k in range(len(log_density)):
            total += given_others[k, i]
        pointwise[i] -= math.log(total)


@implements(call_maximise)
def maximise(
    options: Array, statistics: Array, sizes: Array, held: Held, bold: bool, params: Array, state: Array
) -> int:
    """Fit the chain to its expected counts. One that has no persistence is given none.

    The persistence is fitted by counting the moves that each distance would hold if it were cut into pieces of the
    least step. With equal steps that is the exact M-step, and otherwise it never lowers the objective.
    """
    n_components, least_step = sizes.size, options[1]
    write_log_shares(sizes, params)
    chain, counts = params[n_components:], next_matrix(statistics, n_components + 1, n_components)[0]
    persists = chain[-1] > -np.inf
    for j in range(n_components + 1):
        row = chain[j * n_components : (j + 1) * n_components]
        for k in range(n_components):
            row[k] = 0.0 if persists else counts[j, k] + PSEUDO_COUNT
            for source in range(n_components + 1 if persists else 0):  # every move draws by the same weights
                row[k] += counts[source, k]
        total = add_up(row)
        for k in range(n_components):
            row[k] = math.log(max(row[k] / total, 1e-100))
    if persists:
        derivative, length = statistics[chain.size - 1], statistics[chain.size]
        derivative += PSEUDO_COUNT * (1 + math.exp(chain[-1]) / math.expm1(chain[-1]))
        change = math.expm1(-least_step * chain[-1]) * derivative / (length + 2 * PSEUDO_COUNT)
        chain[-1] += math.log1p(change) / least_step
    return Outcome.SOLVED.value


@implements(call_log_prior)
def log_prior(options: Array, params: Array) -> float:
    """Return what the pseudo-counts add to the objective."""
    if params[-1] > -np.inf:
        return PSEUDO_COUNT * (params[-1] + math.log(-math.expm1(params[-1])))
    return PSEUDO_COUNT * add_up(params[int(options[0]) : -1])
