"""The 285 published divergences by `kl_student_t`, and by `quad` on the formula as it is printed."""

import numpy as np
from scipy import integrate
from scipy.special import beta, gammaln, psi

import bayesmix as bm

from .common import real_table, timed


def by_quad(d, nu, other):
    def log_k(v):
        return gammaln((v + d) / 2) - gammaln(v / 2) - d / 2 * np.log(np.pi * v)

    def integrand(q):
        return (q / nu) ** (d / 2 - 1) * (1 + q / nu) ** (-(nu + d) / 2) * np.log1p(q / other)

    cross = integrate.quad(integrand, 0, np.inf)[0] / (nu * beta(d / 2, nu / 2))
    entropy = (nu + d) / 2 * (psi((nu + d) / 2) - psi(nu / 2))
    return log_k(nu) - log_k(other) - entropy + (other + d) / 2 * cross


if __name__ == "__main__":
    published = real_table("kl_published")
    d, nu, other = (published[name].to_numpy() for name in ("dim", "nu", "nu_prime"))
    ways = {
        "kl_student_t": lambda: bm.kl_student_t(nu, other, d),
        "quad": lambda: list(map(by_quad, d, nu, other)),
    }
    for name, way in ways.items():
        seconds, found = timed(way, 9)
        print(
            f"{name}: {1000 * seconds:.1f} ms, largest relative error "
            f"{abs(found / published['kl'] - 1).max():.1e}"
        )
